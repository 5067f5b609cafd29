"""What a full tree would predict had it stopped at each of some node sizes."""

import numpy as np

from treegauge.kernels.compiled import lean_kernel
from treegauge.kernels.walk import add_value


@lean_kernel
def add_stopped(
    rows: np.ndarray,
    leaves: np.ndarray,
    parent: np.ndarray,
    tally: np.ndarray,
    value: np.ndarray,
    mixtures: np.ndarray,
    sizes: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Add each row's prediction to `sums` (rows × sizes × outputs), and its squared length to `squares`.

    The sizes ascend. A node is split only if its tally reaches the size. `outputs` is scratch.
    """
    for at in range(len(rows)):
        node, last, length = np.int64(leaves[at]), np.int64(-1), 0.0
        for place in range(len(sizes)):
            while node and tally[parent[node]] < sizes[place]:
                node = np.int64(parent[node])
            if node != last:
                outputs[:] = 0.0
                add_value(outputs, value[node], mixtures, 1.0)
                last, length = node, 0.0
                for output in outputs:
                    length += output * output
            own = sums[rows[at], place]
            for output in range(len(outputs)):
                own[output] += outputs[output]
            squares[rows[at], place] += length
