"""MLlib's trees in our format, so that the fast walk can permute them."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from treegauge.data.predictors import Predictor
from treegauge.kernels.flat import MISSING_LEFT, SUBSET, Tree
from treegauge.models.ensemble import Ensemble, InMemory, with_thresholds
from treegauge.models.foreign.mllib.pipeline import Pipeline
from treegauge.models.foreign.mllib.slots import Slot, Unsupported, slots_of
from treegauge.models.model import Model, Shuffle
from treegauge.models.tree_files import subset_pool
from treegauge.spark.storage import Place

_TREE_MODELS = re.compile(r"pyspark\.ml\.\w+\.(DecisionTree|RandomForest|GBT)(Classification|Regression)Model")


class Nodes(NamedTuple):
    """Those of all trees, as MLlib saves them: by tree, each in preorder."""

    tree: np.ndarray
    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    categories: np.ndarray
    """How many the feature has, or -1 where it is a number."""
    tests: pa.ListArray
    """A threshold, or the categories that go left."""
    value: np.ndarray


@dataclass(frozen=True)
class Boosted(Model):
    """Trees whose mean is half the log odds of the second class."""

    predictors: Sequence[Predictor]
    classes: Sequence[str] | None
    margins: Ensemble

    def predict(self, values: np.ndarray) -> np.ndarray:
        return _shares(self.margins.predict(values))

    def predict_shuffled(self, values: np.ndarray, shuffles: Sequence[Shuffle]) -> Iterator[np.ndarray]:
        return map(_shares, self.margins.predict_shuffled(values, shuffles))


def _shares(margins: np.ndarray) -> np.ndarray:
    second = np.exp(-np.logaddexp(0, -2 * margins))
    return np.hstack([1 - second, second])


def converted(pipeline: Pipeline, spread: list[list[Predictor]], work: Callable[[], Place]) -> Model | None:
    """None where we cannot be sure of the very predictions that `transform` gives."""
    final = pipeline.final
    if not (match := _TREE_MODELS.fullmatch(f"{type(final).__module__}.{type(final).__name__}")):
        return None
    is_boosted = match[1] == "GBT"
    by_shares = pipeline.classes is not None and not is_boosted
    try:
        predictors, slots = slots_of(pipeline, spread)
        if len(slots) != final.numFeatures:
            raise Unsupported
        nodes = _read_nodes(_saved_stage(pipeline, work) / "data", by_shares)
        if is_boosted:
            weights = np.array(final.treeWeights)
            nodes = nodes._replace(value=nodes.value * (len(weights) * weights)[nodes.tree, None])
        trees, edges = with_thresholds(*_flat_trees(nodes, predictors, slots), len(predictors))
    except Unsupported:
        return None
    if by_shares:
        return Ensemble(predictors, pipeline.classes, edges, "shares", [InMemory(trees)])
    means = Ensemble(predictors, None, edges, "mean", [InMemory(trees)])
    return means if pipeline.classes is None else Boosted(predictors, pipeline.classes, means)


def _saved_stage(pipeline: Pipeline, work: Callable[[], Place]) -> Place:
    """MLlib shows its trees only in its files."""
    final: Any = pipeline.final
    if pipeline.folder is not None:
        if (pipeline.folder / "data").is_folder():
            return pipeline.folder
        stages = [stage for stage in (pipeline.folder / "stages").children() if stage.name.endswith(f"_{final.uid}")]
        if len(stages) == 1:
            return stages[0]
    final.write().save((work() / "mllib").uri)
    return work() / "mllib"


def _read_nodes(folder: Place, by_shares: bool) -> Nodes:
    files = [file for file in folder.children() if file.name.endswith(".parquet")]
    if not files:
        raise Unsupported
    table = pa.concat_tables(pq.ParquetFile(pa.BufferReader(file.read_bytes())).read() for file in files)
    table = table.flatten().flatten()
    table = table.rename_columns([name.rpartition(".")[2] for name in table.column_names])
    if "treeID" not in table.column_names:
        table = table.append_column("treeID", pa.repeat(0, len(table)))
    table = table.sort_by([("treeID", "ascending"), ("id", "ascending")])
    value = table["prediction"].to_numpy()[:, None]
    if by_shares:
        counts = table["impurityStats"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
        if not counts.sum(axis=1).all():
            raise Unsupported
        value = counts / counts.sum(axis=1, keepdims=True)
    names = ("treeID", "leftChild", "rightChild", "featureIndex", "numCategories")
    tests = table["leftCategoriesOrThreshold"].combine_chunks()
    return Nodes(*(table[name].to_numpy() for name in names), tests, value)  # type: ignore[call-arg]


def _flat_trees(nodes: Nodes, predictors: list[Predictor], slots: list[Slot]) -> tuple[list[Tree], list[np.ndarray]]:
    inner = nodes.left >= 0
    thresholds = np.append(nodes.tests.values.to_numpy(), 0.0)[nodes.tests.offsets.to_numpy()[:-1]]
    sides: dict[int, np.ndarray] = {}
    for feature in np.unique(nodes.feature[inner]):
        at = np.flatnonzero(inner & (nodes.feature == feature))
        by_level = _values_by_level(slots[feature], nodes.categories[at], predictors, slots)
        if by_level is not None:
            sides.update(zip(at, _goes_left(nodes, at, by_level, thresholds[at]), strict=True))
    predictor = np.array([slot.predictor for slot in slots], np.uint16)[np.where(inner, nodes.feature, 0)]
    trees, cuts = [], []
    for own in np.split(np.arange(len(inner)), np.flatnonzero(np.diff(nodes.tree)) + 1):
        # The children of the k-th split go to 2k + 1 and 2k + 2.
        splits = own[inner[own]]
        children = np.column_stack([nodes.left[splits], nodes.right[splits]]).ravel()
        order = own[0] + np.append(0, children)
        left = np.where(inner[order], 2 * np.searchsorted(splits, order) + 1, 0).astype(np.uint32)
        cut, flags = np.zeros(len(order), np.uint32), np.zeros(len(order), np.uint8)
        subsets = np.empty(0, np.uint32)
        if sides and (places := [place for place, node in enumerate(order) if node in sides]):
            rows = [sides[order[place]] for place in places]
            flags[places] = [SUBSET | MISSING_LEFT * row[-1] for row in rows]
            sizes = np.array([len(row) - 1 for row in rows])
            levels = np.concatenate([np.arange(size) for size in sizes])
            cut[places], subsets = subset_pool(sizes, levels, np.concatenate([row[:-1] for row in rows]))
        trees.append(Tree(left, nodes.value[order], predictor[order], cut, flags, np.empty(0, np.uint32), subsets))
        cuts.append(thresholds[order])
    return trees, cuts


def _values_by_level(
    slot: Slot, categories: np.ndarray, predictors: list[Predictor], slots: list[Slot]
) -> np.ndarray | None:
    """A number that the trees take as a category's index becomes a predictor with levels."""
    if slot.by_level is not None or (categories < 0).all():
        return slot.by_level
    if len(set(categories)) > 1 or sum(other.predictor == slot.predictor for other in slots) > 1:
        raise Unsupported
    predictors[slot.predictor] = Predictor(
        predictors[slot.predictor].name, "level", tuple(map(str, range(categories[0])))
    )
    return np.arange(categories[0] + 1.0)


def _goes_left(nodes: Nodes, at: np.ndarray, by_level: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Splits × levels, and last for a missing or unseen one."""
    counts = nodes.categories[at]
    if (counts < 0).all():
        return by_level <= thresholds[:, None]
    if len(set(counts)) > 1:
        raise Unsupported
    tests = nodes.tests.take(at)
    listed = np.zeros((len(at), counts[0] + 1), bool)
    listed[tests.value_parent_indices().to_numpy(), tests.flatten().to_numpy().astype(int)] = True
    # MLlib keeps the shorter of the two sides, and sends any other value the other way.
    listed[:, -1] = listed.sum(axis=1) > counts // 2
    return listed[:, np.minimum(by_level, counts[0]).astype(int)]
