"""Result tables of any size, made without Spark."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import roc_auc_score

from treegauge.output.schemas import FORMAT_VERSION, result_table


def run_tables(job, frames, *, run_id="r1", response="churn", day=0, settings=None, notes=(), **record):
    finished = datetime(2026, 3, 1, tzinfo=UTC) + timedelta(days=day)
    record = {
        "job": job,
        "source": "customers.csv",
        "response": response,
        "rows_read": 1010,
        "rows_used": 1000,
        "seed": 0,
        "settings": json.dumps(settings or {}),
        "tags": "{}",
        "notes": json.dumps(list(notes)),
        "started_at": finished - timedelta(seconds=75),
        "finished_at": finished,
        "version": "0.1.0",
        "spark_version": "4.0.0",
        "format_version": FORMAT_VERSION,
        **record,
    }
    tables = {"runs": result_table("runs", pd.DataFrame([record]))}
    tables |= {name: result_table(name, pd.DataFrame(rows)) for name, rows in frames.items()}
    return {
        name: table.add_column(0, "run_id", pa.repeat(pa.scalar(run_id), len(table))) for name, table in tables.items()
    }


def store(tables, output):
    run_id = next(iter(tables.values()))["run_id"][0].as_py()
    for name, table in tables.items():
        folder = output / name / f"run={run_id}"
        folder.mkdir(parents=True)
        pq.write_table(table, folder / "part.parquet", row_group_size=250)


def joined(*parts):
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: pd.concat([pd.DataFrame(part[name]) for part in parts if name in part]) for name in names}


def figures(validation="scored", event=None, scope=None, **estimates):
    scope = {"validation": validation, "event": event, **(scope or {})}
    return {"metrics": [{**scope, "metric": metric, "estimate": value} for metric, value in estimates.items()]}


def curve(thresholds, cases, events, *, event="yes", validation="scored", nodes=None, segment=(None, None)):
    """The gain, gain_quantiles and metrics rows of one curve, from its counts at descending thresholds."""
    scope = {"segment_column": segment[0], "segment_value": segment[1], "validation": validation, "event": event}
    thresholds, cases, events = (np.asarray(values, float) for values in (thresholds, cases, events))
    total, positives, hits, alarms = cases.sum(), events.sum(), events.cumsum(), (cases - events).cumsum()
    x, y = 100 * cases.cumsum() / total, 100 * hits / positives
    gain = {
        "point_number": np.arange(len(x)) + 1,
        "threshold": thresholds,
        "nodes": nodes,
        "cases": cases,
        "events": events,
        "true_positives": hits,
        "false_negatives": positives - hits,
        "false_positives": alarms,
        "true_negatives": alarms[-1] - alarms,
        "data_pct": 100 * cases / total,
        "cum_data_pct": x,
        "gain_pct": y,
        "false_positive_pct": 100 * alarms / alarms[-1],
        "lift": events / cases * total / positives,
        "cum_lift": y / x,
    }
    edges = np.arange(0, 101, 10.0)
    found, expected = (np.interp(edges, [0, *x], [0, *sums]) for sums in (y, (thresholds * cases).cumsum()))
    quantiles = {
        "quantile_number": range(1, 11),
        "threshold": thresholds[np.searchsorted(x, edges[1:] - 1e-9)],
        "cases": total / 10,
        "events": np.diff(found) * positives / 100,
        "cum_data_pct": edges[1:],
        "mean_probability": np.diff(expected) / (total / 10),
        "gain_pct": found[1:],
        "lift": np.diff(found) / 10,
        "cum_lift": found[1:] / edges[1:],
    }
    auc = roc_auc_score(np.repeat([1, 0], len(x)), np.tile(thresholds, 2), sample_weight=np.r_[events, cases - events])
    return {
        "gain": pd.DataFrame(scope | gain),
        "gain_quantiles": pd.DataFrame(scope | quantiles),
        **joined(
            figures(scope=scope | {"event": None}, cases=total),
            figures(scope=scope, auc=auc, auc_lower=auc - 0.02, auc_upper=auc + 0.02),
            figures(scope=scope, events=positives, top_decile_lift=found[1] / 10),
        ),
    }


def scored_curve(points, seed=0, power=3, **scope):
    thresholds = np.linspace(0.99, 0.01, points) ** power
    return curve(thresholds, np.ones(points), np.random.default_rng(seed).random(points) < thresholds, **scope)


def four_nodes(nodes=("4", "1", "3", "2"), **scope):
    cases, events = np.array([30, 67, 56, 36]), np.array([18, 25, 12, 4])
    return curve(events / cases, cases, events, nodes=list(nodes), **scope)


def importance(names, validation="oob"):
    raw = 8 * 0.7 ** np.arange(len(names))
    return {
        "importance": {
            "validation": validation,
            "method": "permutation",
            "predictor": names,
            "importance": raw,
            "relative_importance": 100 * raw / 8,
            "raw_importance": raw,
            "std_error": raw / 20 + 0.02,
            "importance_rank": np.arange(len(names)) + 1,
        }
    }


def regression_forest(names):
    sizes, shares = np.array([1, 2, 5, 10, 50, 100, 300]), np.array([1, 2, 2.5, 3, 4, 5, 7.5, 10, 15])
    return joined(
        figures("oob", cases=1000, r2=0.875, mse=4.0, rmse=2.0, mad=1.5),
        importance(names),
        {
            "forest_curve": {"validation": "oob", "trees": sizes, "metric": "r2", "estimate": 0.875 - 0.3 / sizes},
            "residuals": {"validation": "oob", "data_pct": shares, "cases": shares * 10}
            | {"mse_pct": 20 * shares**0.5, "mad_pct": 6 * shares**0.7},
            "dependence": [{"predictor": names[0], "predictor_value": x, "prediction": x**0.5} for x in range(30)]
            + [{"predictor": names[1], "predictor_level": name, "prediction": len(name)} for name in names[:30]],
        },
    )


def tree(leaves, *, chain=False, classes=("no", "yes"), predictor="age"):
    """A balanced tree, or a chain, with 20 cases in each leaf."""
    nodes, shares, waiting = [], [], [(None, 0, "all rows", 0, leaves)]
    while waiting:
        parent, depth, condition, first, end = waiting.pop()
        node_id, cases = str(len(nodes) + 1), 20 * (end - first)
        nodes.append(
            {"node_id": node_id, "parent_id": parent, "terminal_node": str(end) if end - first == 1 else None}
            | {"depth": depth, "condition": condition, "rule": f"`{predictor}` BETWEEN {first} AND {end}"}
            | {"cases": cases, "predicted_class": classes[0]}
        )
        rest = cases * (first + end) / (4 * leaves)
        for name, count in zip(classes, [cases - rest] + [rest / (len(classes) - 1)] * len(classes), strict=False):
            shares.append(
                {"validation": "training", "node_id": node_id, "class_label": name, "cases": count}
                | {"probability": count / cases}
            )
        if end - first > 1:
            cut = first + 1 if chain else (first + end) // 2
            waiting.append((node_id, depth + 1, f"{predictor} > {cut}", cut, end))
            waiting.append((node_id, depth + 1, f"{predictor} <= {cut}", first, cut))
    sizes = np.arange(1, 3 * leaves)
    pruning = {"leaves": sizes, "complexity": 1 / sizes**2, "training_cost": 0.5 / sizes**0.3, "std_error": 0.01}
    pruning |= {"validation_cost": 0.5 / sizes**0.3 + 0.03 * sizes / leaves, "chosen": sizes == leaves}
    return {"nodes": nodes, "node_classes": shares, "pruning": pruning}


def confusion(classes, validation="kfold"):
    return {
        "confusion": [
            {"validation": validation, "actual": actual, "predicted": predicted}
            | {"cases": 40 + row if row == column else (row + 2 * column) % 7}
            for row, actual in enumerate(classes)
            for column, predicted in enumerate(classes)
        ]
    }


def classification_tree(leaves, classes=("no", "yes"), predictor="age", **shape):
    return joined(
        tree(leaves, classes=classes, predictor=predictor, **shape),
        four_nodes(event=classes[1], validation="kfold"),
        four_nodes(event=classes[1], validation="training"),
        figures("kfold", leaves=leaves, misclassification_rate=0.25, relative_cost=0.8),
        confusion(classes),
        importance([predictor, "income"], "training"),
    )


def month(period, aucs, *, day, run_id=None, psi=None, error=0.01, **about):
    """A gain run with an AUC for each region. None stands for all cases."""
    parts = []
    for region, auc in aucs.items():
        scope = {"segment_column": region and "region", "segment_value": region}
        ends = {"auc_lower": auc - 1.96 * error, "auc_upper": auc + 1.96 * error} if error else {}
        drift = {"psi": psi} if psi else {}
        parts.append(figures("scored", "yes", scope, auc=auc, events=900, top_decile_lift=4 * auc, **ends, **drift))
        parts.append(figures("scored", None, scope, cases=5000))
    tags = json.dumps({"period": period} if run_id and period else {})
    return run_tables("gain", joined(*parts), run_id=run_id or period, day=day, tags=tags, **about)


def half_year(output):
    """Six months, of which April was run last. The west's score is noise from May."""
    runs = {}
    for day, number in enumerate([1, 2, 3, 5, 6, 4]):
        wobble, is_broken = 0.004 * (number % 3 - 1), number >= 5
        aucs = {None: 0.71 if is_broken else 0.8, "east": 0.79, "north": 0.81, "west": 0.5 if is_broken else 0.8}
        aucs = {region: auc + wobble for region, auc in aucs.items()}
        runs[number] = month(f"2026-{number:02}", aucs, day=day, psi=number > 1 and (0.2 if is_broken else 0.01))
        store(runs[number], output)
    return runs
