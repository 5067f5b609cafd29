"""Trees as Parquet: a table of splits and a table of the levels that they sort, with a row group for each tree."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from treegauge.kernels.flat import MISSING_LEFT, REVERSED, SUBSET, Tree
from treegauge.kernels.shares import packed_shares, spread_shares
from treegauge.models.manifest import Damaged, require
from treegauge.spark.storage import Place

_FLAGS = frozendict({"missing_left": MISSING_LEFT, "on_levels": SUBSET, "reversed": REVERSED})
_NUMBERS = ("tree", "split", "left_child", "predictor", "cut", "surrogate")
_LEVELS = pa.schema([pa.field(n, pa.int32(), False) for n in ("tree", "split", "level")]).append(
    pa.field("goes_left", pa.bool_(), False)
)


class Shape(NamedTuple):
    """What a tree's numbers must lie within."""

    codes: np.ndarray
    """For each predictor, how many edges or levels it has."""
    has_levels: np.ndarray
    outputs: int
    votes: int
    """The number of classes where a leaf holds a class's place, else 0."""


def _splits_schema(outputs: int) -> pa.Schema:
    fields = [(name, pa.int32()) for name in _NUMBERS] + [(name, pa.bool_()) for name in ("is_surrogate", *_FLAGS)]
    fields += [(f"value_{place}", pa.float64()) for place in range(outputs)]
    return pa.schema([pa.field(name, kind, nullable=False) for name, kind in fields])


def write_trees(trees: Iterable[Tree], first: int, outputs: int, splits: Place, levels: Place) -> None:
    schema = _splits_schema(outputs)
    rising = dict.fromkeys(("tree", "split"), "DELTA_BINARY_PACKED")
    options = {"compression": "zstd", "use_dictionary": False, "write_statistics": ["tree"], "column_encoding": rising}
    with (
        splits.create() as splits_file,
        levels.create() as levels_file,
        pq.ParquetWriter(splits_file, schema, **options) as splits_writer,
        pq.ParquetWriter(levels_file, _LEVELS, **options) as levels_writer,
    ):
        for number, tree in enumerate(trees, first):
            for writer, columns in zip((splits_writer, levels_writer), _columns(tree, number, outputs), strict=True):
                table = pa.table([columns[name] for name in writer.schema.names], schema=writer.schema)
                writer.write_table(table, row_group_size=max(len(table), 1))


def _columns(tree: Tree, number: int, outputs: int) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """What does not apply to a row, such as a leaf's predictor, is 0."""
    nodes, count = len(tree.left), len(tree.predictor)
    left = np.pad(tree.left, (0, count - nodes))
    is_surrogate = np.arange(count) >= nodes
    splits = (left > 0) | is_surrogate
    flags = tree.flags * splits
    on_levels = flags & SUBSET > 0
    numbers = (
        np.full(count, number),
        np.arange(count),
        left,
        tree.predictor * splits,
        tree.cut * (splits & ~on_levels),
        np.pad(tree.surrogate, (0, count - len(tree.surrogate))) * splits,
    )
    columns = {name: values.astype(np.int32) for name, values in zip(_NUMBERS, numbers, strict=True)}
    columns |= {"is_surrogate": is_surrogate} | {name: flags & bit > 0 for name, bit in _FLAGS.items()}
    for place, values in enumerate(spread_shares(tree, outputs).T):
        columns[f"value_{place}"] = np.pad(values, (0, count - nodes))

    starts = tree.cut[on_levels].astype(np.int64)
    sizes = tree.subsets[starts].astype(np.int64)
    entries = tree.subsets[np.repeat(starts + 1 - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())]
    return columns, {
        "tree": np.full(len(entries), number, np.int32),
        "split": np.repeat(columns["split"][on_levels], sizes),
        "level": (entries >> 1).astype(np.int32),
        "goes_left": entries & 1 == 0,
    }


def read_trees(splits: Place, levels: Place, count: int, shape: Shape) -> Iterator[Tree]:
    """The walk checks no bounds, so every number is checked here."""
    with splits.open() as splits_file, levels.open() as levels_file:
        yield from _trees(splits_file, levels_file, count, shape)


def _trees(splits: pa.NativeFile, levels: pa.NativeFile, count: int, shape: Shape) -> Iterator[Tree]:
    try:
        files = [pq.ParquetFile(splits), pq.ParquetFile(levels)]
        for file, schema in zip(files, (_splits_schema(shape.outputs), _LEVELS), strict=True):
            require(file.schema_arrow == schema, "a file has other columns")
            require(file.num_row_groups == count, "a file has another number of trees")
        for group in range(count):
            tables = (file.read_row_group(group, file.schema_arrow.names[1:], use_threads=False) for file in files)
            rows, of_levels = ({name: table[name].to_numpy() for name in table.column_names} for table in tables)
            yield _tree(rows, of_levels, shape)
    except pa.ArrowException, OSError:
        raise Damaged("a file of trees is not sound Parquet") from None


def _tree(rows: dict[str, np.ndarray], levels: dict[str, np.ndarray], shape: Shape) -> Tree:
    place, count = rows["split"], len(rows["split"])
    nodes = count - int(rows["is_surrogate"].sum())
    in_order = np.array_equal(place, np.arange(count)) and not rows["is_surrogate"][:nodes].any()
    require(nodes > 0 and in_order, "a tree's splits are out of order")
    left, predictor, cut, surrogate = rows["left_child"][:nodes], rows["predictor"], rows["cut"], rows["surrogate"]
    inner = left != 0
    require((~inner | ((left > place[:nodes]) & (left < nodes - 1))).all(), "a node's children do not follow it")
    is_child = np.zeros(nodes, bool)
    is_child[left[inner]] = is_child[left[inner] + 1] = True
    require(is_child[1:].all() and nodes == 2 * np.count_nonzero(inner) + 1, "a node has no single parent")
    follows = (surrogate > place) & (surrogate >= nodes) & (surrogate < count)
    require(((surrogate == 0) | follows).all(), "a surrogate does not follow its split")
    require(not rows["reversed"][:nodes].any(), "a node's own split is reversed")
    require(0 <= predictor.min() <= predictor.max() < len(shape.codes), "a split names no predictor")

    splits, on_levels = np.pad(inner, (0, count - nodes), constant_values=True), rows["on_levels"]
    require((on_levels == (splits & shape.has_levels[predictor])).all(), "a split does not suit its predictor")
    ordered = splits & ~on_levels
    require(((cut >= 0) & (cut < np.where(ordered, shape.codes[predictor], 1))).all(), "a split names no threshold")
    value = np.column_stack([rows[f"value_{output}"][:nodes] for output in range(shape.outputs)])
    require(np.isfinite(value).all(), "a leaf's value is not finite")
    require(
        not shape.votes or ((value >= 0) & (value < shape.votes) & (value == np.rint(value))).all(),
        "a leaf names no class",
    )

    cut = cut.astype(np.uint32)
    cut[on_levels], subsets = _pool(levels, on_levels, shape.codes, predictor)
    flags = np.zeros(count, np.uint8)
    for name, bit in _FLAGS.items():
        flags |= rows[name] * np.uint8(bit)
    surrogate = surrogate.astype(np.uint32)[: count if count > nodes else 0]
    tree = Tree(left.astype(np.uint32), value, predictor.astype(np.uint16), cut, flags, surrogate, subsets)
    return packed_shares(tree, value) if shape.outputs > 2 else tree


def _pool(
    levels: dict[str, np.ndarray], on_levels: np.ndarray, codes: np.ndarray, predictor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    split, level = levels["split"].astype(np.int64), levels["level"]
    require(((split >= 0) & (split < len(on_levels))).all() and on_levels[split].all(), "a level has no split")
    require(((level >= 0) & (level < codes[predictor[split]])).all(), "a split names no level")
    require((np.diff((split << 32) + level) > 0).all(), "a split's levels are out of order")
    sizes = np.diff(np.searchsorted(split, np.append(np.flatnonzero(on_levels), len(on_levels))))
    return subset_pool(sizes, level, levels["goes_left"])


def subset_pool(sizes: np.ndarray, levels: np.ndarray, goes_left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each split's entry starts, and a tree's `subsets`, from the splits' ascending levels end to end."""
    before = np.cumsum(sizes) - sizes
    return before + np.arange(len(sizes)), np.insert(2 * levels + ~goes_left, before, sizes).astype(np.uint32)
