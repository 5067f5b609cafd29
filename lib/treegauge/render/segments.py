"""The segments of one --by column, and which of many to show."""

from collections import defaultdict
from dataclasses import dataclass

from treegauge.render.run import Row, Run, in_headline_order
from treegauge.render.wording import natural_order


@dataclass(frozen=True)
class Segments:
    column: str
    event: str | None
    validation: str
    metric: str
    shown: dict[str | None, dict[str, float | None]]
    note: str

    def largest(self, most: int) -> list[str | None]:
        return sorted(
            sorted(self.shown, key=lambda value: -(self.shown[value].get("cases") or 0))[:most], key=natural_order
        )


def choose_segments(run: Run, column: str, event: str | None, most: int) -> Segments:
    """Each segment's figures. Of too many: the largest, and the weakest, since those are what one looks for."""
    rows: list[Row] = run.rows("metrics", segment_column=column, event=None)
    rows += run.rows("metrics", segment_column=column, event=event) if event is not None else []
    validation = next(iter(in_headline_order(rows)), run.validation)
    figures: dict[str | None, dict[str, float | None]] = defaultdict(dict)
    for row in rows:
        if row["validation"] == validation:
            figures[row["segment_value"]][row["metric"]] = row["estimate"]
    metric = "r2" if event is None else "auc"

    values, note = sorted(figures, key=natural_order), ""
    if len(values) > most:
        by_size = sorted(values, key=lambda value: -(figures[value].get("cases") or 0))
        largest, rest = by_size[: most - most // 3], by_size[most - most // 3 :]
        judged = [value for value in rest if figures[value].get(metric) is not None]
        weakest = sorted(judged, key=lambda value: figures[value][metric] or 0)[: most // 3]
        values = largest + weakest
        then = f", then the {len(weakest)} weakest of the rest" if weakest else ""
        note = f"Shows the {len(largest)} largest of {len(figures):,} segments{then}; the metrics table has them all."
    return Segments(column, event, validation, metric, {value: figures[value] for value in values}, note)
