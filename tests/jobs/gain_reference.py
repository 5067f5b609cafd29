"""Slow and plain: what each table of the gain job should hold."""

from contextlib import contextmanager
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import treegauge
from treegauge.metrics import sorting


@contextmanager
def in_many_buckets(per_bucket=60):
    """Send a small table the way of a huge one."""
    with pytest.MonkeyPatch.context() as patch:
        for name, size in {"ON_DRIVER": 0, "PER_BUCKET": per_bucket, "PER_PACKING": 8 * per_bucket}.items():
            patch.setattr(sorting, name, size)
        patch.setattr("treegauge.metrics.points.POINTS_ON_DRIVER", 300)
        yield


def gain(data, **options):
    data = pd.DataFrame(data) if isinstance(data, dict) else data
    with treegauge.gain(data, **{"response": "y", "quiet": True, **options}) as result:
        return tables_of(result)


def random_rows(seed, size=900):
    random = np.random.default_rng(seed)
    score = random.random(size)
    # A third tie coarsely, and a fifth share one score.
    score = np.select([random.random(size) < 0.2, random.random(size) < 0.4], [0.5, score.round(1)], score)
    return pd.DataFrame(
        {
            "y": (random.random(size) < score).astype(int),
            "p": score,
            "w": random.choice([0.1, 0.25, 3, 17.3], size),
            "shop": random.choice(["a", "O'Brien", None], size, p=[0.8, 0.15, 0.05]),
            "week": random.integers(3, size=size),
            "leaf": random.integers(12, size=size),
            "part": random.choice(["test", "train", None], size),
        }
    )


def tables_of(result):
    return {name: result.to_pandas(name).drop(columns="run_id") for name in result.tables if name != "runs"}


def assert_same_tables(found, expected):
    """In any order of rows."""
    assert sorted(found) == sorted(expected)
    for name, own in found.items():
        keys = list(own.select_dtypes(exclude="float"))
        both = (frame.sort_values(keys, ignore_index=True) for frame in (own, expected[name]))
        pd.testing.assert_frame_equal(*both, rtol=1e-9, atol=1e-9)


def rows_of(table, validation=None, event=None, segment=(None, None)):
    wanted = {"segment_column": segment[0], "segment_value": segment[1]}
    wanted |= {name: value for name, value in {"validation": validation, "event": event}.items() if value is not None}
    for name, value in wanted.items():
        table = table[table[name].isna() if value is None else table[name] == value]
    return table.sort_values([name for name in table if name.endswith("_number")])


def figures_of(tables, validation=None, event=None, segment=(None, None)):
    """The figures of an event, and those that belong to none."""
    rows = rows_of(tables["metrics"], validation, None, segment)
    rows = rows if event is None else rows[rows.event.isna() | (rows.event == event)]
    rows = rows.sort_values("event", na_position="first")
    return dict(zip(rows.metric, rows.estimate, strict=True))


def close(found, expected):
    np.testing.assert_allclose(np.asarray(found, float), np.asarray(expected, float), rtol=1e-9, atol=1e-10)


def delong(score, is_event):
    wins = (np.sign(score[is_event, None] - score[~is_event]) + 1) / 2
    if min(wins.shape) < 2:
        return np.nan, np.nan
    variance = wins.mean(axis=1).var(ddof=1) / wins.shape[0] + wins.mean(axis=0).var(ddof=1) / wins.shape[1]
    return np.clip(wins.mean() + np.array([-1, 1]) * 1.959963984540054 * np.sqrt(variance), 0, 1)


def expected_points(score, is_event, weight, nodes, most):
    rows = pd.DataFrame({"threshold": score, "cases": weight, "events": weight * is_event})
    points = rows.groupby("threshold").sum()[::-1].reset_index()
    if most and len(points) > most:
        exact = np.cumsum([Fraction(cases).limit_denominator(10**9) for cases in points.cases])
        steps = [min(reached * (most - 1) // exact[-1], most - 2) for reached in exact]
        kept = np.r_[True, np.diff(steps)[:-1] > 0, True]
        points = points.groupby(kept.cumsum() - kept).agg({"threshold": "min", "cases": "sum", "events": "sum"})
    cases, events = points.cases.sum(), points.events.sum()
    hits, alarms = points.events.cumsum(), (points.cases - points.events).cumsum()
    points = points.assign(
        point_number=np.arange(len(points)) + 1,
        true_positives=hits,
        false_negatives=events - hits,
        false_positives=alarms,
        true_negatives=cases - events - alarms,
        data_pct=100 * points.cases / cases,
        cum_data_pct=100 * (hits + alarms) / cases,
        gain_pct=100 * hits / events,
        false_positive_pct=100 * alarms / alarms.iloc[-1],
        lift=points.events / points.cases * cases / (events or np.nan),
        cum_lift=hits / (hits + alarms) * cases / (events or np.nan),
    )
    if nodes is None:
        return points, None
    covering = np.searchsorted(-points.threshold.to_numpy(), -score)
    return points, [",".join(map(str, sorted(set(nodes[covering == place])))) for place in range(len(points))]


def check_curve(tables, where, score, is_event, weight=None, *, nodes=None, most=0, proper=True, quantiles=10):
    score, is_event, weighted = np.asarray(score, float), np.asarray(is_event), weight is not None
    weight = np.asarray(weight, float) if weighted else np.ones(len(score))
    found = rows_of(tables["gain"], *where)
    points, labels = expected_points(score, is_event, weight, None if nodes is None else np.asarray(nodes), most)
    close(found[points.columns], points)
    assert found.nodes.isna().all() if labels is None else list(found.nodes) == labels
    assert (found.cum_data_pct.iloc[-1], found.false_negatives.iloc[-1], found.true_negatives.iloc[-1]) == (100, 0, 0)

    every, _ = expected_points(score, is_event, weight, None, 0)
    x, edges, cases, events = (
        [0, *every.cum_data_pct],
        np.linspace(0, 100, quantiles + 1),
        weight.sum(),
        weight @ is_event,
    )
    hits, scores = (np.interp(edges, x, [0, *s.cumsum()]) for s in (every.events, every.cases * every.threshold))
    found = rows_of(tables["gain_quantiles"], *where)
    close(found.threshold, every.threshold.to_numpy()[np.searchsorted(x[1:], edges[1:] - 1e-9)])
    close(found.events, np.diff(hits))
    close(found.cases, cases / quantiles)
    close(found.cum_data_pct, edges[1:])
    close(found.gain_pct, 100 * hits[1:] / (events or np.nan))
    close(found.lift, np.diff(hits) * quantiles / (events or np.nan))
    close(found.cum_lift, found.gain_pct / edges[1:])
    close(found.mean_probability, np.diff(scores) * quantiles / cases if proper else np.nan)

    expected = dict.fromkeys(["auc", "auc_lower", "auc_upper", "ks", "log_loss", "brier", "mean_probability"], np.nan)
    expected |= {"cases": cases, "events": events, "top_decile_lift": np.interp(10, x, [0, *every.gain_pct]) / 10}
    if 0 < is_event.sum() < len(is_event):
        fpr, tpr, _ = metrics.roc_curve(is_event, score, sample_weight=weight, drop_intermediate=False)
        close(every[["false_positive_pct", "gain_pct"]].T, [100 * fpr[1:], 100 * tpr[1:]])
        expected |= {"auc": metrics.roc_auc_score(is_event, score, sample_weight=weight), "ks": max(tpr - fpr)}
        if not weighted:
            expected["auc_lower"], expected["auc_upper"] = delong(score, is_event)
    if proper:
        likelihood = np.clip(np.where(is_event, score, 1 - score), 1e-15, 1 - 1e-15)
        expected["log_loss"] = np.average(-np.log(likelihood), weights=weight)
        expected["brier"] = metrics.brier_score_loss(is_event, score, sample_weight=weight, pos_label=True)
        expected["mean_probability"] = np.average(score, weights=weight)
    figures = figures_of(tables, *where)
    assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=1e-9, abs=1e-12, nan_ok=True)


def segments_of(rows, *columns):
    """Each segment's name and rows, with all cases first."""
    yield (None, None), rows
    for column in columns:
        for value, part in rows.groupby(column, dropna=False):
            yield (column, None if pd.isna(value) else str(value)), part
