"""The tables that describe the chosen tree."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from treegauge.data.predictors import Predictor
from treegauge.kernels.growth.grower import Grown
from treegauge.kernels.pruning import parents
from treegauge.kernels.shape import sum_upward
from treegauge.metrics.moments import Moments
from treegauge.metrics.permutation import ranked
from treegauge.metrics.scopes import labelled_table
from treegauge.models.dialects import DIALECTS
from treegauge.models.ensemble import Ensemble
from treegauge.models.rules import conditions, preorder
from treegauge.models.tree_sql import TreeSql
from treegauge.output.schemas import result_table
lazy from treegauge.data.columns import Columns
lazy from treegauge.progress import Progress

# A rule repeats its parent's, so the rules of a large or deep tree can outgrow Spark's parser, and then the driver.
_LONGEST_FULL_RULE, _FULL_RULES, _ALL_RULES = 20_000, 8 << 20, 256 << 20
# The SQL of a larger tree takes megabytes, which is more than warehouses accept.
_MOST_SQL_LEAVES = 10_000


def node_rules(model: Ensemble, columns: Columns, is_plain: np.ndarray, progress: Progress) -> list[str | None]:
    """Each node's SQL rule. `is_plain` marks the predictors with no missing or unseen value in this table."""
    held, size = [columns.type(predictor.name) for predictor in model.predictors], len(next(model.trees()).left)

    def written(always_places: np.ndarray, longest: float, room: int) -> list[str | None]:
        rules: list[str | None] = [None] * size
        for node, rule in TreeSql(model, held, "spark").rules(always_places):
            if len(rule) > longest or (room := room - len(rule)) < 0:
                break
            rules[node] = rule
        return rules

    rules = written(np.zeros(len(held), bool), _LONGEST_FULL_RULE, _FULL_RULES)
    if None in rules:
        rules = written(is_plain, np.inf, _ALL_RULES)
        if is_plain.any():
            progress.note(
                "To keep them short, the nodes' rules provide for missing values only where this table has some. "
                "For other tables, use --save-model and score."
            )
        if lacking := rules.count(None):
            progress.note(f"The rules are too long to write them all: the {lacking:,} deepest nodes have none.")
    return rules


def sql_files(model: Ensemble, columns: Columns, leaves: int, progress: Progress) -> dict[str, Callable[[], str]]:
    """For each dialect's file name, a function that returns the tree as one SQL expression."""
    if leaves > _MOST_SQL_LEAVES:
        progress.note(f"A tree of over {_MOST_SQL_LEAVES:,} leaves gets no SQL files. Use --save-model and score.")
        return {}
    held = [columns.type(predictor.name) for predictor in model.predictors]
    return {f"tree.{dialect}.sql": TreeSql(model, held, dialect).case for dialect in DIALECTS}


def describe_nodes(model: Ensemble, sums: np.ndarray, rules: Sequence[str | None]) -> dict[str, pa.Table]:
    """`nodes`, and for classes `node_classes`. `sums` is as in `Predicted`, and `rules` is by node."""
    assert model.leaf_numbers is not None
    tree = next(model.trees())
    order, depth = preorder(tree.left)
    ids, parent, terminal = np.argsort(order) + 1, parents(tree.left)[order], model.leaf_numbers[order]
    labels = {
        "node_id": pa.array(ids[order]).cast(pa.string()),
        "parent_id": pa.array(ids[parent], mask=parent < 0).cast(pa.string()),
        "terminal_node": pa.array(terminal, mask=terminal == 0).cast(pa.string()),
        "condition": pa.array(conditions(model), pa.string()).take(order),
        "rule": pa.array([rules[node] for node in order.tolist()], pa.string()),
    }
    if model.leaf_classes is None:
        cases, spread = _spreads(tree.left, tree.value[:, 0], sums[0])
        figures = {"cases": cases, "prediction": tree.value[:, 0], "std_dev": np.sqrt(spread / cases), "depth": depth}
        return {"nodes": labelled_table("nodes", labels, {name: own[order] for name, own in figures.items()})}
    for side in sums:
        sum_upward(tree.left, side)
    labels["predicted_class"] = pa.array(model.classes).take(model.leaf_classes[order])
    counts = sums[: 1 + sums[1].any(), order]
    side, node, label = np.indices(counts.shape).reshape(3, -1)
    cells = {
        "validation": pa.array(["training", "test"]).take(side),
        "node_id": labels["node_id"].take(node),
        "class_label": pa.array(model.classes).take(label),
    }
    with np.errstate(invalid="ignore"):
        shares = counts / counts.sum(axis=2, keepdims=True)
    return {
        "nodes": labelled_table("nodes", labels, {"depth": depth[order], "cases": counts[0].sum(axis=1)}),
        "node_classes": labelled_table("node_classes", cells, {"cases": counts.ravel(), "probability": shares.ravel()}),
    }


def _spreads(left: np.ndarray, value: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's weight, and its squares about its mean."""
    weight, error, squares = sums.T
    shift = error / np.where(weight > 0, weight, 1)
    moments = np.array([weight, value - value[0] + shift, np.maximum(squares - error * shift, 0)])
    depth = preorder(left)[1]
    inner = np.flatnonzero(left)[np.argsort(-depth[left > 0], kind="stable")]
    for nodes in np.split(inner, np.flatnonzero(np.diff(depth[inner])) + 1):
        moments[:, nodes] = Moments(*moments[:, left[nodes]]).pooled(Moments(*moments[:, left[nodes] + 1]))
    return moments[0], moments[2]


def improvement(grown: Grown, predictors: Sequence[Predictor], weight: float) -> pa.Table:
    """What each predictor's splits and surrogates gain, for each unit of the training rows' weight."""
    gains = np.bincount(grown.tree.predictor, grown.gain, len(predictors)) / weight
    rows = ranked([predictor.name for predictor in predictors], gains, gains)
    return result_table("importance", rows.assign(validation="training", method="improvement"))
