"""`gain`, `gain_quantiles` and `metrics`, all read off one table of thresholds."""

import pickle
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from treegauge.analyses.measures.parcels import Thresholds
from treegauge.analyses.measures.points import Joining, Names, Points, gain_rows
from treegauge.analyses.measures.sorting import Ranking, is_small, sort_curves
from treegauge.analyses.measures.summaries import Parts, Summaries
from treegauge.errors import UserError
from treegauge.inputs.staging.scratch import fresh_name
from treegauge.kernels import ranking as kernels
from treegauge.results.schemas import SCHEMAS
from treegauge.session import spark_schema
from treegauge.settings import limits
from treegauge.storage import Place
from treegauge.tasks import generate
lazy from treegauge.analyses.job import Job, Tables
lazy from treegauge.inputs.cases import Cases
lazy from treegauge.settings.shared import Analysis

POINTS_ON_DRIVER = 1_000_000


class Piece(NamedTuple):
    """What a bucket tells the driver."""

    parts: Parts
    totals: np.ndarray
    sizes: np.ndarray
    """2 × parts: the thresholds, and those that thinning keeps."""
    tail: Points
    points: Points | Place


def check_size(cases: Cases, settings: Analysis, validations: int, events: int) -> None:
    curves = validations * events * (1 + sum(map(len, cases.segments.values())))
    if curves > limits.CURVES or curves * settings.quantiles > 10 * limits.CURVES:
        raise UserError(
            f"The classes and segments make {curves:,} curves of {settings.quantiles:,} quantiles. The limits are "
            f"{limits.CURVES:,} curves and {10 * limits.CURVES:,} quantiles in all. Name an --event, or use fewer."
        )


class Curves:
    def __init__(self, job: Job, cases: Cases, settings: Analysis, names: Names) -> None:
        self.job, self.cases, self.settings, self.names = job, cases, settings, names

    def tables(self, data: DataFrame | pa.Table, rows: int, ranking: Ranking) -> Tables:
        """Where the ranking has a tally, it is of `Mistakes`, which add their own metrics and `confusion`."""
        check_size(self.cases, self.settings, len(self.names.scopes.validations), len(self.names.events))
        most_points = self.settings.max_points or 2**52
        folder = None
        if not is_small(ranking, rows) and ranking.curves * most_points > POINTS_ON_DRIVER:
            folder = self.job.work() / fresh_name("curves")
            folder.make_folder()
        finish = partial(_piece, most_points=most_points, quantiles=self.settings.quantiles, folder=folder)
        pieces, mistakes = sort_curves(data, rows, ranking, finish)

        with np.errstate(all="ignore"):
            summaries = Summaries.of([piece.parts for piece in pieces], self.names)
            scopes, count = self.names.scopes, len(self.names.events)
            figures = {"cases": summaries.cases[::count], "unlabelled_cases": scopes.unlabelled(self.cases)}
            if count == len(self.cases.classes) > 2:
                figures["log_loss"] = summaries.log_loss_over_classes()
            by_event = summaries.figures(weighted=self.settings.weight is not None)
            metrics = [
                scopes.metrics(scopes.shown(figures), figures),
                scopes.metrics(scopes.shown(figures), by_event, self.names.events),
                *([] if mistakes is None else [mistakes.metrics(scopes)]),
            ]
            return {
                "gain": self._gain(pieces, most_points),
                "gain_quantiles": summaries.quantile_rows(),
                "metrics": pa.concat_tables(metrics),
                **({} if mistakes is None else {"confusion": mistakes.confusion(scopes, self.cases.classes)}),
            }

    def _gain(self, pieces: list[Piece], most_points: int) -> pa.Table | DataFrame:
        pieces, names = [piece for piece in pieces if len(piece.totals)], self.names
        thresholds = np.zeros(len(names.scopes) * len(names.events), np.int64)
        for piece in pieces:
            thresholds[piece.parts.curves] += piece.sizes[0]
        items, written, carried = [], np.zeros_like(thresholds), None
        for piece in pieces:
            curves = piece.parts.curves
            thinned = thresholds[curves] > most_points
            items.append((piece.points, Joining(curves, piece.totals, thinned, written[curves[0]], carried)))
            written[curves] += np.where(thinned, piece.sizes[1], piece.sizes[0])
            if not (thinned[-1] and len(piece.tail)):
                carried = None
            else:
                carried = piece.tail if carried is None or piece.sizes[1].any() else (carried + piece.tail).tail()

        def rows(item: tuple[Points | Place, Joining]) -> list[pa.RecordBatch]:
            points = pickle.loads(item[0].read_bytes()) if isinstance(item[0], Place) else item[0]
            return list(gain_rows(points, item[1], names).to_batches(max_chunksize=65_536))

        if written.sum() <= POINTS_ON_DRIVER or isinstance(items[0][0], Points):
            return pa.Table.from_batches([batch for item in items for batch in rows(item)], SCHEMAS["gain"])
        tasks = min(len(items), -(-int(written.sum()) // POINTS_ON_DRIVER))
        return generate(
            self.job.spark,
            lambda share: (batch for item in share for batch in rows(item)),
            [items[task::tasks] for task in range(tasks)],
            spark_schema(SCHEMAS["gain"]),
        )


def _piece(thresholds: Thresholds, most_points: int, quantiles: int, folder: Place | None) -> Piece:
    table, starts, totals = thresholds.table, thresholds.starts, thresholds.totals
    sums, kept = kernels.trace(table, starts, thresholds.above, totals, most_points)
    edges = np.outer(totals.sum(axis=1), np.arange(1, quantiles + 1) / quantiles)
    slices = kernels.slice_up(table, starts, thresholds.above.sum(axis=1), edges)[:3].transpose(1, 2, 0)
    sizes, lasts = np.diff(starts), starts[1:] - 1
    improper = (table[0, starts[:-1]] > 1) | (table[0, lasts] < 0)
    kept[lasts[~thresholds.below.any(axis=1)]] = True

    # A part that is short may belong to a curve that is short too, so all its thresholds stay for now.
    staying = kept | np.repeat(sizes <= most_points, sizes)
    staying[lasts] = True
    every = Points(np.repeat(thresholds.curves.astype(np.int32), sizes), table, kept, thresholds.nodes)
    points = every.merged(np.flatnonzero(staying))
    file = None
    if folder is not None:
        file = folder / fresh_name("points")
        file.write_bytes(pickle.dumps(points, 5))
    return Piece(
        Parts(thresholds.curves, thresholds.own, sums, slices, improper),
        totals,
        np.stack([sizes, np.diff(np.searchsorted(np.flatnonzero(kept), starts))]),
        points.tail(),
        points if file is None else file,
    )
