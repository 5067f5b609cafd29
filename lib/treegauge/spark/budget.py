"""How much a task takes. A size that affects results is fixed, and never depends on the cluster."""

from dataclasses import dataclass

# These sizes affect the results.
BLOCK_ROWS, BLOCK_CELLS = 32_768, 4_000_000
"""Of a staged block, which is also the sample that copies, keys and leaks are judged on."""
BINNING_ROWS = 262_144
SHUFFLED_ROWS, SHUFFLED_CELLS = 65_536, 500 * 65_536
"""A predictor's values are permuted within about so many rows, or fewer in a wide table."""
PILOT_ROWS = 65_536
CORRELATION_ROWS, CORRELATION_CELLS = 20_000, 20_000_000
DEPENDENCE_ROWS = 1_000
SUMMED_CELLS = 16_000_000
"""The values per task in a sum that decides a split or a setting. It is fixed, so the rounding is too."""

DEFAULT_TASK_MEMORY = 2 << 30


@dataclass(frozen=True)
class Budget:
    """Shares of --task-memory. The rest is for Python, its libraries and passing copies."""

    task_memory: int = DEFAULT_TASK_MEMORY

    @property
    def growing_bytes(self) -> int:
        """For the rows that a tree is grown from, and later for the finished tree. It limits both."""
        return self.task_memory * 1_250_000_000 // DEFAULT_TASK_MEMORY

    @property
    def walking_bytes(self) -> int:
        """For rows that a forest streams past. Each such task reads the whole forest, so it takes many."""
        return self.task_memory // 4

    @property
    def batch_bytes(self) -> int:
        """For a batch that is copied a few times as it is converted, sorted or sent."""
        return self.task_memory * 5 // 64
