"""Trees in the work folder. Tasks write and read them one at a time, so a forest is never held whole."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from treegauge.inputs.staging.scratch import fresh_name
from treegauge.kernels.flat import Tree
from treegauge.storage import Place

_TYPES = Tree(np.uint32, np.float64, np.uint16, np.uint32, np.uint8, np.uint32, np.uint32)  # type: ignore[arg-type]


@dataclass(frozen=True)
class ScratchTrees:
    file: Place
    shapes: list[list[tuple[int, ...]]]

    @classmethod
    def write(cls, folder: Place, trees: Iterable[Tree]) -> "ScratchTrees":
        file, shapes = folder / fresh_name("trees"), []
        with file.create() as stream:
            for tree in trees:
                shapes.append([array.shape for array in tree])
                for array, kind in zip(tree, _TYPES, strict=True):
                    stream.write(np.ascontiguousarray(array, kind))
        return cls(file, shapes)

    @property
    def count(self) -> int:
        return len(self.shapes)

    def trees(self) -> Iterator[Tree]:
        with self.file.open() as stream:
            for shapes in self.shapes:
                tree = Tree(*map(np.empty, shapes, _TYPES))
                if any(stream.readinto(array) != array.nbytes for array in tree if array.size):
                    raise OSError(f"{self.file} is cut short")
                yield tree
