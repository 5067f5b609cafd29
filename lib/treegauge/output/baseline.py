"""The finished run that --baseline names."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treegauge.data.classes import matching_class
from treegauge.errors import UserError, listed, suggestion
from treegauge.output.reader import finished_runs, read_across_runs, read_in_parts, table_folder
from treegauge.output.schemas import FORMAT_VERSION, headline_validation
from treegauge.spark.storage import Place, locate
lazy from treegauge.settings.jobs import GainSettings

type Key = tuple[str | None, str | None, str | None]
_KEY = ["segment_column", "segment_value", "event"]
# A node's rate is computed again when rows are scored, perhaps as a float. Rounding must not move it to the next bin.
_NODES_SLACK = 1e-7


@dataclass(frozen=True)
class Baseline:
    """Its curves are known by (segment column, segment value, event)."""

    run_id: str
    events: list[str]
    """Empty for the gain of an amount."""
    aucs: dict[Key, float | None]
    unlabelled: float
    _gain: Place
    _validation: str
    """The validation whose curves give the baseline's distribution of scores."""
    _quantiles: int
    _slack: float

    @property
    def segment_columns(self) -> set[str | None]:
        return {column for column, _, _ in self.aucs}

    def event_like(self, event: str | None) -> str | None:
        """The event as this run spelt it."""
        return event and (matching_class(event, self.events) or event)

    def cuts(self, events: Sequence[str | None], columns: Sequence[str]) -> dict[Key, tuple[np.ndarray, np.ndarray]]:
        """For each curve, the `threshold` and `cum_data_pct` of the points that lie nearest the quantiles' edges."""
        where = (pc.field("validation") == self._validation) & (pc.field("cum_data_pct") < 100)
        for name, wanted in (("event", events), ("segment_column", [None, *columns])):
            where &= pc.field(name).isin(pa.array(wanted, pa.string()))
        points: dict[Key, set[tuple[float, float]]] = defaultdict(set)
        try:
            for rows in read_in_parts(self._gain, where, [*_KEY, "validation", "threshold", "cum_data_pct"]):
                # The table may be huge, and only the first and last point within each quantile can be nearest.
                quantile = np.floor(rows["cum_data_pct"].to_numpy() * self._quantiles / 100)
                extremes = [(name, end) for name in ("cum_data_pct", "threshold") for end in ("min", "max")]
                ends = rows.append_column("quantile", [quantile]).group_by([*_KEY, "quantile"]).aggregate(extremes)
                for end in ends.to_pylist():
                    points[_key(end)].add((end["cum_data_pct_min"], end["threshold_max"]))
                    points[_key(end)].add((end["cum_data_pct_max"], end["threshold_min"]))
        except (OSError, pa.ArrowException) as error:
            raise _damaged(self.run_id) from error
        return {key: self._nearest(*np.transpose(sorted(own))) for key, own in points.items()}

    def _nearest(self, reached: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The point nearest each quantile's edge. A tie within rounding goes to the later point."""
        edges = 100 * np.arange(1, self._quantiles) / self._quantiles + 1e-9
        chosen = np.unique(np.searchsorted((reached[:-1] + reached[1:]) / 2, edges))
        return thresholds[chosen] * (1 - self._slack), reached[chosen]


def open_baseline(settings: GainSettings) -> Baseline | None:
    """Refuses a run that these settings cannot be compared with."""
    if settings.baseline is None or settings.output is None:
        return None
    output, run_id, named = locate(settings.output), settings.baseline, f"--baseline {settings.baseline!r}"
    [records], [metrics] = (read_across_runs(output, table, [run_id]) for table in ("runs", "metrics"))
    if not records:
        if metrics:
            raise UserError(f"{named} has not finished in {output}. Wait for it, run it again, or name another run.")
        known = [record["run_id"] for record in reversed(finished_runs(output))]
        hint = suggestion(run_id, known) if known else "Give the --output that holds it."
        raise UserError(f"{named}: there is no finished run of that id in {output}. {hint}")
    record = records[0]
    if record["format_version"] > FORMAT_VERSION:
        raise UserError(f"{named} was written by treegauge {record['version']} in a newer format. Upgrade treegauge.")
    if record["response"].casefold() != settings.response.casefold():
        raise UserError(
            f"{named} is a run on the response {record['response']!r}, not {settings.response!r}. Name another run."
        )
    if not metrics:
        raise _damaged(run_id)

    validations = {row["validation"] for row in metrics}
    validation = headline_validation(validations)
    metrics = [row for row in metrics if row["validation"] == validation]
    aucs = {_key(row): row["estimate"] for row in metrics if row["metric"] == "auc"}
    overall = {row["metric"]: row["estimate"] for row in metrics if row["segment_column"] is None}
    if not aucs or not overall["cases"]:
        why = "had no labels yet" if aucs else "predicts numbers"
        raise UserError(f"{named} {why}, so it has no gain curve. Name a run of gain on labelled rows.")
    if not (gain := table_folder(output, "gain", run_id)).is_folder():
        raise _damaged(run_id)
    events = list(dict.fromkeys(event for _, _, event in aucs if event is not None))
    _check_outcome(settings, events, named)
    # A tree's folds have other scores than the tree itself gives.
    validation = "training" if validation == "kfold" and "training" in validations else validation
    options = json.loads(record["settings"])
    is_of_nodes = record["job"] == "tree" or (options.get("node") and not (options["score"] or options["probability"]))
    unlabelled, slack = overall.get("unlabelled_cases", 0), _NODES_SLACK if is_of_nodes else 0
    return Baseline(run_id, events, aucs, unlabelled, gain, validation, options["quantiles"], slack)


def _check_outcome(settings: GainSettings, events: list[str], named: str) -> None:
    wanted = list(settings.probability) if settings.event is None else [settings.event]
    if events and settings.task == "regression":
        raise UserError(f"{named} is a run on classes, not on an amount. Name another run.")
    if not events and (wanted or settings.task == "classification"):
        raise UserError(f"{named} is a run on an amount, not on classes. Name another run.")
    if wanted and not any(matching_class(event, events) for event in wanted):
        raise UserError(
            f"{named} has curves for {listed(events)}, not for {listed(wanted)}. Name another run or event."
        )


def _key(row: dict[str, str | None]) -> Key:
    return row["segment_column"], row["segment_value"], row["event"]


def _damaged(run_id: str) -> UserError:
    return UserError(f"The tables of --baseline {run_id!r} cannot be read. Run it again, or name another run.")
