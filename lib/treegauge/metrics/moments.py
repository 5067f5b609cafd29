"""Weighted means and variances that can be pooled across parts of the rows."""

from typing import NamedTuple

import numpy as np


class Moments(NamedTuple):
    """Each field is a number, or an array with one for each group."""

    weight: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    """The sum of squared deviations from the mean, which keeps its precision when the mean is large."""

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> Moments:
        if not len(values):
            return cls(*np.zeros(3))
        # Centring on the first value gives a constant column a variance of exactly 0.
        mean = values[0] + (weights * (values - values[0])).sum() / weights.sum()
        return cls(weights.sum(), mean, (weights * (values - mean) ** 2).sum())

    def pooled(self, other: Moments) -> Moments:
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / np.where(weight > 0, weight, 1)
        return Moments(weight, self.mean + gap * share, self.squares + other.squares + gap**2 * self.weight * share)
