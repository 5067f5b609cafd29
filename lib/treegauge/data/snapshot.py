"""One scan's rows, kept in the work folder, for a source that may change or is costly to scan again."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from treegauge.spark.session import is_local, tuned_scan
from treegauge.spark.storage import Place
from treegauge.spark.tasks import each_partition, even_ranges, gathered, generate, task_count

_FILE_BYTES, _TASK_BYTES = 32 << 20, 256 << 20
# Up to here the rows go into Spark's plan, which spares each later scan its Python workers.
_PLAN_BYTES = 1 << 20


@dataclass(frozen=True)
class Snapshot:
    origin: DataFrame
    folder: Place
    files: dict[str, int]
    """Those that finished tasks reported, with their sizes."""

    @classmethod
    def of(cls, rows: DataFrame, width: int, work: Place) -> Self:
        """`width` is the most values that a row holds."""
        folder = work / f"snapshot-{uuid.uuid4().hex}"
        folder.make_folder()

        def write(batches: Iterator[pa.RecordBatch]) -> dict[str, int]:
            sizes = {}
            for table in gathered(batches, size=_FILE_BYTES):
                name = uuid.uuid4().hex
                with (folder / name).create() as file, pa.ipc.new_file(file, table.schema) as writer:
                    writer.write_table(table)
                sizes[name] = table.nbytes
            return sizes

        with tuned_scan(rows.sparkSession, width):
            reports = each_partition(rows, write)
        return cls(rows, folder, {name: size for report in reports for name, size in report.items()})

    def frame(self, names: Sequence[str]) -> DataFrame:
        """Only these columns are read, since Spark cannot prune those of a Python task."""
        spark, folder, files, size = self.origin.sparkSession, self.folder, list(self.files), sum(self.files.values())
        places = [place for place, name in enumerate(self.origin.columns) if name in names]
        schema = StructType([self.origin.schema[place] for place in places])

        def read(some: Sequence[str]) -> Iterator[pa.RecordBatch]:
            for name in some:
                with (folder / name).open() as file:
                    options = pa.ipc.IpcReadOptions(included_fields=places, use_threads=False)
                    yield from pa.ipc.open_file(file, options=options).read_all().to_batches()

        # PySpark makes no frame from Arrow that holds a user-defined type, such as an MLlib vector.
        if files and size <= _PLAN_BYTES and is_local(spark) and '"type":"udt"' not in schema.json():
            return spark.createDataFrame(pa.Table.from_batches(read(files)).combine_chunks(), schema)
        runs = even_ranges(len(files), task_count(spark, size, _TASK_BYTES))
        return generate(spark, read, [files[run.start : run.stop] for run in runs], schema)
