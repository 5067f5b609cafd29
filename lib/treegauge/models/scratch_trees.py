"""Trees in the work folder. Tasks write and read them one at a time, so a forest is never held whole."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from treegauge.data.staging.scratch import fresh_name
from treegauge.kernels.flat import Tree
from treegauge.spark.executor_cache import open_cached
from treegauge.spark.storage import Place

_TYPES = Tree(np.uint32, np.float64, np.uint16, np.uint32, np.uint8, np.uint32, np.uint32, np.float64)  # type: ignore[arg-type]


@dataclass(frozen=True)
class ScratchTrees:
    """Before each tree's arrays stand their lengths, and its number of outputs."""

    file: Place
    count: int

    @classmethod
    def write(cls, folder: Place, trees: Iterable[Tree]) -> ScratchTrees:
        file, count = folder / fresh_name("trees"), 0
        with file.create() as stream:
            for tree in trees:
                stream.write(np.array([*map(len, tree), tree.value.shape[1]], np.int64))
                for array, kind in zip(tree, _TYPES, strict=True):
                    stream.write(np.ascontiguousarray(array, kind))
                count += 1
        return cls(file, count)

    def trees(self) -> Iterator[Tree]:
        def read(shape: int | tuple[int, int], kind: Any) -> np.ndarray:
            array = np.empty(shape, kind)
            if array.size and stream.readinto(array) != array.nbytes:
                raise OSError(f"{self.file} is cut short")
            return array

        with open_cached(self.file) as stream:
            for _ in range(self.count):
                nodes, _, *others, outputs = read(len(_TYPES) + 1, np.int64)
                yield Tree(*map(read, (nodes, (nodes, outputs), *others), _TYPES, strict=True))
