"""The headline figures of the finished runs of one job and response, over time."""

from dataclasses import dataclass
from datetime import datetime

import pyarrow.compute as pc

from treegauge.output.reader import finished_runs, read_across_runs
from treegauge.output.schemas import FORMAT_VERSION
from treegauge.render.charts.chart import Chart
from treegauge.render.charts.shapes import Line, Point, line_chart, metric_axis, time_axis
from treegauge.render.findings import event_name, headlines
from treegauge.render.run import Figures, Run, figures_of, in_headline_order, look_up
from treegauge.render.tables import Sheet
from treegauge.render.wording import METRIC_TERMS, VALIDATION_TERMS, label, left_out, metric_value, moment
from treegauge.spark.storage import Place

MOST_RUNS = 60
_MOST_ROWS = 12
_CHARTED = ("auc", "top_decile_lift", "r2", "rmse", "misclassification_rate", "log_loss")


@dataclass(frozen=True)
class PastRun:
    run_id: str
    finished_at: datetime
    validation: str
    figures: Figures


class History:
    def __init__(self, run: Run, output: Place) -> None:
        self.run = run
        others = [
            record
            for record in finished_runs(output)
            if (record["job"], record["response"]) == (run.job, run.response)
            and record["run_id"] != run.record["run_id"]
            and record["format_version"] <= FORMAT_VERSION
        ]
        self.total, others = len(others) + 1, others[1 - MOST_RUNS :]
        overall = pc.field("segment_column").is_null()
        metrics = read_across_runs(output, "metrics", [record["run_id"] for record in others], overall)
        self.runs = [
            PastRun(record["run_id"], record["finished_at"], in_headline_order(rows)[0], figures_of(rows))
            for record, rows in zip(others, metrics, strict=True)
            if rows
        ]
        self.this = PastRun(run.record["run_id"], run.record["finished_at"], run.validation, run.figures)
        self.runs = sorted([*self.runs, self.this], key=lambda past: past.finished_at)
        self.metrics = [headline.metric for headline in headlines(run)]

    def charts(self) -> list[Chart]:
        return [self._chart(metric) for metric in [metric for metric in _CHARTED if metric in self.metrics][:2]]

    def sheet(self) -> Sheet:
        rows = [
            [self._name(past), moment(past.finished_at), VALIDATION_TERMS[past.validation].name]
            + [metric_value(metric, self._figure(past, metric)) for metric in self.metrics]
            for past in reversed(self.runs[-_MOST_ROWS:])
        ]
        return Sheet(
            "Runs" + (f" ({event_name(self.run, self.run.lead_event)})" if self.run.lead_event is not None else ""),
            ["Run", "Finished", "Validation", *(METRIC_TERMS[metric].name for metric in self.metrics)],
            rows,
            left_out(len(rows), self.total, "the latest {} runs", "metrics"),
            wordy=(0, 1, 2),
        )

    def _name(self, past: PastRun) -> str:
        return label(past.run_id, 40) + (" (this run)" if past is self.this else "")

    def _figure(self, past: PastRun, metric: str) -> float | None:
        return look_up(past.figures, past.validation, self.run.lead_event, metric)

    def _chart(self, metric: str) -> Chart:
        name = METRIC_TERMS[metric].name
        points = [
            Point(
                1000 * past.finished_at.timestamp(),
                self._figure(past, metric),
                f"{self._name(past)}\n{moment(past.finished_at)}\n{VALIDATION_TERMS[past.validation].name}\n"
                f"{name}\t{metric_value(metric, self._figure(past, metric))}",
                *(self._figure(past, end) if metric == "auc" else None for end in ("auc_lower", "auc_upper")),
            )
            for past in self.runs
        ]
        x = time_axis("Finished (UTC)", (self.runs[-1].finished_at - self.runs[0].finished_at).total_seconds())
        y = metric_axis(metric)
        notes = [
            "The band is the 95% interval." if any(point.lower is not None for point in points) else "",
            "The runs were not all validated alike." if len({past.validation for past in self.runs}) > 1 else "",
            left_out(len(self.runs), self.total, "{} recent runs", "metrics"),
        ]
        return Chart(f"{name} over time", " ".join(filter(None, notes)), line_chart([Line("", points)], x, y, 190))
