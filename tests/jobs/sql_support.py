"""Trees on an awkward table, and new rows for an engine to place as `score` does."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import treegauge
from tests.jobs.tree_support import grow, mixed

LEVELS = ["grade", "tenth", "cents", "code", "holiday", "shift", "launch"]


def awkward(rows, seed):
    """Every type that a column can have, as a number and as levels. NaN stands beside null."""
    data, random = mixed(rows, seed), np.random.default_rng(seed)
    table = pa.Table.from_pandas(data, preserve_index=False).replace_schema_metadata()

    def near(steps):
        values = np.clip((data.y + random.normal(size=rows)) / 5 + 0.5, 0, 0.999) * steps
        return pa.array(values.to_numpy().astype(int), mask=random.random(rows) < 0.4)

    def gapped(column):
        return pc.if_else(pa.array(random.random(rows) < 0.3), pa.scalar(np.nan, column.type), column)

    def chosen(values, kind=None):
        return pa.array(values, kind).take(near(len(values)))

    times = pd.date_range("2024-03-30", periods=6, freq="12h", unit="us")
    more = {
        "a.b": gapped(table["a.b"]),
        "grade": gapped(table["grade"]),
        'say "${so}"; --': gapped(chosen(np.arange(4140, 4160) / 100)),
        "small": gapped(chosen(np.arange(-20, 20) / 10, pa.float32())),
        "extreme": chosen([-np.inf, -1e300, 1e-300, 1, np.nextafter(1, 2), 2.0**60, np.inf]),
        "big": chosen(2**53 + np.arange(-4, 9)),
        "price": chosen(np.arange(40) / 8).cast(pa.decimal128(10, 3)),
        "fine": chosen([f"1.{n:018}" for n in range(0, 3000, 100)]).cast(pa.decimal128(38, 18)),
        "wall": chosen(times + pd.Timedelta(1, "us")),
        "tenth": gapped(chosen(np.arange(5) / 10, pa.float32())),
        "cents": chosen(["-0.50", "1.00", "1.25"]).cast(pa.decimal128(5, 2)),
        "code": chosen([-1, 7, 10]),
        "holiday": chosen(times[::2].date),
        "shift": chosen(times),
        "launch": chosen(times.tz_localize("Asia/Tokyo")),
        "select": chosen(["two\nlines", "*/ --", "", "NULL", "end\\", "%s"]),
    }
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | more)


@dataclass(frozen=True)
class Deployed:
    files: Path
    rows: Path
    nodes: list[str]
    """Where `score` puts each of the rows."""

    def sql(self, dialect):
        return (self.files / f"tree.{dialect}.sql").read_text()


def deployed(spark, folder, train, new, **options):
    for name, table in (("train", train), ("new", new)):
        pq.write_table(table, folder / f"{name}.parquet")
    train, new = (spark.read.parquet(str(folder / f"{name}.parquet")) for name in ("train", "new"))
    result = grow(train, response="y", id="row", no_validation=True, output=folder / "out", run_id="t", **options)
    scored = treegauge.score(new, model=result, id="row", quiet=True).to_pandas("predictions")
    return Deployed(folder / "out/files/t", folder / "new.parquet", scored.sort_values("row").terminal_node.tolist())


def awkward_tree(spark, folder):
    new = awkward(2_000, 1)
    unseen = pc.replace_substring(new["x`y"], "<script>", "never seen")
    new = new.set_column(new.column_names.index("x`y"), "x`y", unseen)
    found = deployed(spark, folder, awkward(2_000, 0), new, exclude="label", categorical=LEVELS, leaves=150)
    assert len(set(found.nodes)) > 100
    assert all(name.replace('"', '""') in found.sql("duckdb") for name in set(new.column_names) - {"y", "label", "row"})
    return found


def deep_tree(spark, folder):
    """With classes that alternate, the best split always takes one value off an end."""
    x = np.arange(1_200).repeat(3)
    table = pa.table({"x": x, "y": x % 2, "row": np.arange(len(x))})
    found = deployed(spark, folder, table, table, min_split=2)
    assert len(set(found.nodes)) == 1_200
    return found
