"""Options that say how to read the input."""

from typing import Annotated, Literal

from treegauge.settings.fields import Label, Settings, Sql, Takes, option


class Reading(Settings):
    format: Literal["parquet", "orc", "csv", "tsv", "jsonl", "xlsx", "delta"] | None = option(
        None, "the input's format, where its name does not tell"
    )
    sheet: Annotated[Label | None, Takes("NAME")] = option(None, "the sheet of a workbook")
    where: Sql = option(None, "use only the rows that meet this Spark SQL condition")
    exact_labels: bool = option(False, "in a text file or workbook, keep apart labels that differ only in letter case")
