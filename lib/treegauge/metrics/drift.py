"""How far a run's scores and AUC have moved from those of its baseline."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from treegauge.metrics.buckets import Buckets, Entries
from treegauge.metrics.curves import Curves, Measured
from treegauge.metrics.scopes import CurveNames, labelled_table
lazy from treegauge.output.baseline import Baseline

_EMPTY_SHARE = 0.0001


@dataclass(frozen=True)
class Bins:
    """The baseline's bins for every curve, in order of curve and then of falling score. It is sent to executors."""

    names: CurveNames
    first: np.ndarray
    """Each curve's first bin, and at the end the number of bins. A curve that the baseline lacks has a single one."""
    floors: np.ndarray
    """Each bin's lowest score."""
    shares: np.ndarray
    aucs: np.ndarray
    """The baseline's, for each curve."""

    @classmethod
    def of(cls, baseline: Baseline, names: CurveNames) -> Bins:
        events = [baseline.event_like(event) for event in names.events]
        keys = [(*segment, event) for segment in names.scopes.segment_labels for event in events]
        keys *= len(names.scopes.validations)
        cuts = baseline.cuts(events, list(names.scopes.segments))
        floors, reached = zip(*(cuts.get(key, ((), ())) for key in keys), strict=True)
        return cls(
            names,
            np.cumsum([0, *(len(own) + 1 for own in floors)]),
            np.concatenate([[*own, -np.inf] for own in floors]),
            np.concatenate([np.diff([0, *own, 100]) / 100 for own in reached]),
            np.array([baseline.aucs.get(key) for key in keys], float),
        )

    def counting(self, curves: Curves) -> Curves:
        """The same curves, whose scan also counts the rows in each bin. Rows without a response count only there."""
        read, events = curves.ranking.read, len(self.names.events)
        # The bins serve as slots. Each ends just under the floor of the one before.
        tops = np.nextafter(np.roll(self.floors, 1), -np.inf)
        tops[self.first[:-1]] = np.inf
        slots = Buckets(curves.ranking.events[:events], self.first, tops, self.first[[0, -1]])

        def read_and_count(table: pa.Table) -> Entries:
            entries = read(table)
            codes, counts = slots.locate(entries._replace(scores=entries.scores[:events]))
            counts = counts if entries.weights is None else slots.sums(codes, entries.weights)
            entries.scopes[:, entries.classes < 0] = -1
            return entries._replace(tally=counts.reshape(-1, 4).sum(axis=1))

        return replace(curves, ranking=replace(curves.ranking, read=read_and_count))

    def with_drift(self, measured: Measured) -> Measured:
        """With the table `drift`, and the metrics `psi` and `auc_change`."""
        sizes = np.diff(self.first)
        curve, totals = np.repeat(np.arange(len(sizes)), sizes), np.add.reduceat(measured.tally, self.first[:-1])
        is_known = (sizes > 1) & (totals > 0)
        shares = measured.tally / np.where(is_known, totals, np.nan)[curve]
        now, then = (np.where(own == 0, _EMPTY_SHARE, own) for own in (shares, self.shares))
        terms = (now - then) * np.log(now / then)
        columns = {
            "bin_number": np.arange(len(curve)) - self.first[curve] + 1,
            "threshold": self.floors,
            "baseline_pct": 100 * self.shares,
            "data_pct": 100 * shares,
            "psi": terms,
        }
        drift = labelled_table("drift", self.names.of(curve), columns).filter(is_known[curve])
        figures = {"psi": np.add.reduceat(terms, self.first[:-1]), "auc_change": measured.summaries.auc - self.aucs}
        return measured._replace(tables=measured.tables | {"drift": drift}).with_figures(figures)
