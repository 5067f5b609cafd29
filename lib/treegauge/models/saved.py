"""A saved model: `model.json`, which lists every other file with its digest, and Parquet tables."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from treegauge.data.staging.scratch import fresh_name
from treegauge.errors import UserError
from treegauge.kernels.flat import Tree
from treegauge.models.ensemble import Ensemble, InMemory, Part
from treegauge.models.manifest import FILE, Damaged, Manifest, Stamp, require
from treegauge.models.model import Model
from treegauge.models.scratch_trees import ScratchTrees
from treegauge.models.tree_files import Shape, read_trees, write_trees
from treegauge.spark.sharing import task_output_folder
from treegauge.spark.storage import Place, for_each
from treegauge.spark.tasks import fan_out, gathered

# Up to this many bytes of Parquet, the trees are read on the driver and travel with the tasks.
_SMALL_BYTES = 4 << 20
_ROW_GROUP_BYTES = 16 << 20
_CUTS = pa.schema([("predictor", pa.int32(), False), ("cut", pa.int32(), False), ("threshold", pa.float64(), False)])
_LEAVES = pa.schema([(name, pa.int32(), False) for name in ("split", "terminal_node", "predicted_class")])


def is_ours(folder: Place) -> bool:
    return (folder / FILE).exists() or (folder / "splits").is_folder()


def save_model(spark: SparkSession, model: Model, folder: Place) -> None:
    if not isinstance(model, Ensemble):
        raise TypeError(f"Only treegauge's own models can be saved, not a {type(model).__name__}.")
    folder.make_folder()
    counts = [part.count for part in model.parts]
    items = list(zip(range(len(counts)), accumulate([0, *counts]), model.parts, strict=False))
    outputs = len(model.classes or ()) if model.output == "shares" else 1
    if all(isinstance(part, InMemory) for part in model.parts):
        files = _take(folder, [_write_part(folder, outputs, item) for item in items])
    else:
        with task_output_folder(spark, folder) as tried:
            files = _take(folder, fan_out(spark, partial(_write_part, tried, outputs), items))

    cuts = ([np.full(len(edges), place), np.arange(len(edges)), edges] for place, edges in enumerate(model.edges))
    files |= _write_table(folder, "cuts.parquet", _CUTS, cuts)
    if (numbers := model.leaf_numbers) is not None:
        at = np.flatnonzero(numbers)
        labels = np.zeros(len(at), int) if model.leaf_classes is None else model.leaf_classes[at]
        files |= _write_table(folder, "leaves.parquet", _LEAVES, [[at, numbers[at], labels]])
    manifest = Manifest(
        output=model.output,
        classes=model.classes,
        predictors=model.predictors,
        trees_by_part=counts,
        has_inner_values=model.has_inner_values,
        files=files,
    )
    (folder / FILE).write_bytes(manifest.to_bytes())


def _part_names(number: int) -> list[str]:
    return [f"{table}/part-{number:05}.parquet" for table in ("splits", "levels")]


def _write_part(folder: Place, outputs: int, item: tuple[int, int, Part]) -> dict[str, tuple[Place, Stamp]]:
    """Under fresh names, so that an abandoned task cannot overwrite the files of its retry."""
    number, first, part = item
    splits, levels = files = [folder / fresh_name("part") for _ in range(2)]
    write_trees(part.trees(), first, outputs, splits, levels)
    return {name: (file, _stamp(file)) for name, file in zip(_part_names(number), files, strict=True)}


def _take(folder: Place, reported: list[dict[str, tuple[Place, Stamp]]]) -> dict[str, Stamp]:
    written = {name: found for files in reported for name, found in files.items()}
    for_each(folder, lambda name: written[name][0].move_to(folder / name), list(written))
    return {name: stamp for name, (_, stamp) in written.items()}


def _write_table(folder: Place, name: str, schema: pa.Schema, pieces: Iterable[list[np.ndarray]]) -> dict[str, Stamp]:
    """Piece by piece, since the cuts of a wide table can be as large as the table."""
    with (folder / name).create() as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for table in gathered((pa.record_batch(columns, schema=schema) for columns in pieces), size=_ROW_GROUP_BYTES):
            writer.write_table(table)
    return {name: _stamp(folder / name)}


def _stamp(file: Place) -> Stamp:
    digest, size = hashlib.sha256(), 0
    with file.open() as stream:
        while piece := stream.read(8 << 20):
            digest.update(piece)
            size += len(piece)
    return Stamp(bytes=size, sha256=digest.hexdigest())


class Spread(NamedTuple):
    """What it takes for tasks to copy a large model to the work folder, in a form that is faster to stream."""

    spark: SparkSession
    work: Callable[[], Place]


def load_model(folder: Place, spread: Spread | None = None) -> Ensemble:
    """Every file and tree is checked first."""
    try:
        require((folder / FILE).exists(), f"{FILE} is missing")
        return _load(folder, Manifest.from_bytes((folder / FILE).read_bytes()), spread)
    except Damaged as fault:
        raise _damaged(folder, fault) from None


def _damaged(folder: Place, fault: Damaged) -> UserError:
    return UserError(f"The model in {folder} is damaged: {fault}. Copy the whole folder again, or save the model anew.")


def _load(folder: Place, manifest: Manifest, spread: Spread | None) -> Ensemble:
    predictors, classes = manifest.predictors, manifest.classes
    edges = _edges(_read_table(folder, manifest, "cuts.parquet", _CUTS), len(predictors))
    has_levels = np.array([predictor.kind == "level" for predictor in predictors])
    codes = np.where(has_levels, [len(predictor.levels) for predictor in predictors], [*map(len, edges)])
    counted = {output: len(classes or ()) if manifest.output == output else 0 for output in ("shares", "vote")}
    shape = Shape(codes, has_levels, counted["shares"] or 1, counted["vote"])
    items = [
        ({n: manifest.stamp(n) for n in _part_names(at)}, count) for at, count in enumerate(manifest.trees_by_part)
    ]
    parts: Sequence[Part]
    size = sum(stamp.bytes for stamps, _ in items for stamp in stamps.values())
    if spread is None or manifest.trees == 1 or size <= _SMALL_BYTES:
        parts = [InMemory([tree for item in items for tree in _read_part(folder, shape, *item)])]
    else:
        parts = fan_out(spread.spark, partial(_copy_part, folder, shape, spread.work()), items)
    numbers = labels = None
    if "leaves.parquet" in manifest.files:
        require(manifest.trees == 1, "only a single tree has terminal nodes")
        leaves = _read_table(folder, manifest, "leaves.parquet", _LEAVES)
        numbers, labels = _leaves(leaves, next(parts[0].trees()), len(classes or "0"))
    model = Ensemble(predictors, classes, edges, manifest.output, parts, numbers, labels if classes else None)
    return replace(model, has_inner_values=manifest.has_inner_values)


def for_tasks(model: Ensemble, work: Callable[[], Place]) -> Ensemble:
    """A large forest in memory goes to the work folder, so that no task holds it whole."""
    held = [tree for part in model.parts if isinstance(part, InMemory) for tree in part.held]
    if len(held) < 2 or sum(array.nbytes for tree in held for array in tree) <= 2 * _SMALL_BYTES:
        return model
    return replace(model, parts=[ScratchTrees.write(work(), model.trees())])


def _check_file(folder: Place, name: str, stamp: Stamp) -> Place:
    require((folder / name).exists(), f"{name} is missing")
    found = _stamp(folder / name)
    require(found.bytes >= stamp.bytes, f"{name} is cut short")
    require(found == stamp, f"{name} was altered")
    return folder / name


def _read_part(folder: Place, shape: Shape, stamps: dict[str, Stamp], count: int) -> Iterator[Tree]:
    splits, levels = (_check_file(folder, name, stamp) for name, stamp in stamps.items())
    return read_trees(splits, levels, count, shape)


def _copy_part(folder: Place, shape: Shape, work: Place, item: tuple[dict[str, Stamp], int]) -> ScratchTrees:
    if not folder.exists():
        raise UserError(f"Spark's executors cannot see the model in {folder}. Put it on storage that they share.")
    try:
        return ScratchTrees.write(work, _read_part(folder, shape, *item))
    except Damaged as fault:
        raise _damaged(folder, fault) from None


def _read_table(folder: Place, manifest: Manifest, name: str, schema: pa.Schema) -> list[np.ndarray]:
    with _check_file(folder, name, manifest.stamp(name)).open() as file:
        try:
            table = pq.ParquetFile(file).read()
        except pa.ArrowException, OSError:
            raise Damaged(f"{name} is not sound Parquet") from None
    require(table.schema == schema, f"{name} has other columns")
    return [column.to_numpy().copy() for column in table.columns]


def _edges(cuts: list[np.ndarray], width: int) -> list[np.ndarray]:
    predictor, _, threshold = cuts
    require((np.diff(predictor) >= 0).all(), "the thresholds are out of order")
    edges = np.split(threshold, np.searchsorted(predictor, np.arange(1, width)))
    require(all((own[1:] > own[:-1]).all() for own in edges), "the thresholds are out of order")
    return edges


def _leaves(leaves: list[np.ndarray], tree: Tree, classes: int) -> np.ndarray:
    at, _, labels = leaves
    require(np.array_equal(at, np.flatnonzero(tree.left == 0)), "the terminal nodes are not the tree's leaves")
    require(((labels >= 0) & (labels < classes)).all(), "a leaf names no class")
    by_node = np.zeros((2, len(tree.left)), np.int64)
    by_node[:, at] = leaves[1:]
    return by_node
