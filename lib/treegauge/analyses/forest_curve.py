"""A forest's accuracy by its number of trees."""

from collections.abc import Sequence

import numpy as np
lazy import pandas as pd

from treegauge.analyses.predictions import likeliest
from treegauge.inputs.staging.blocks import Rows


def curve_sizes(trees: int) -> list[int]:
    """Close together at first, where the curve bends."""
    sizes = np.concatenate([np.geomspace(1, trees, 12), np.linspace(1, trees, 21)[1:]])
    return np.unique(np.rint(sizes).astype(int)).tolist()


def curve_sums(outputs: np.ndarray, rows: Rows) -> tuple[float, float, float, float]:
    """Of the rows that have a prediction: their weight, their loss, their mean response and the squares about it."""
    met = ~np.isnan(outputs[:, 0])
    if not met.any():
        return 0.0, 0.0, 0.0, 0.0
    outputs, response, weight = outputs[met], rows.response[met], rows.weight[met]
    loss = (outputs[:, 0] - response) ** 2 if outputs.shape[1] == 1 else likeliest(outputs) != response
    mean = response[0] + (weight * (response - response[0])).sum() / weight.sum()
    return weight.sum(), (weight * loss).sum(), mean, (weight * (response - mean) ** 2).sum()


def forest_curve(sums: Sequence[np.ndarray], sizes: list[int], is_regression: bool) -> pd.DataFrame:
    """From each task's sizes × `curve_sums`."""
    weights, losses, means, spreads = np.transpose(sums)
    with np.errstate(invalid="ignore", divide="ignore"):
        weight, loss = weights.sum(axis=1), losses.sum(axis=1)
        means = means - means[np.arange(len(means)), weights.argmax(axis=1), None]
        apart = means - ((weights * means).sum(axis=1) / weight)[:, None]
        spread = (spreads + weights * apart**2).sum(axis=1)
        metrics = (
            {"r2": 1 - loss / spread, "mse": loss / weight}
            if is_regression
            else {"misclassification_rate": loss / weight}
        )
    return pd.concat(
        pd.DataFrame({"trees": sizes, "metric": name, "estimate": found}) for name, found in metrics.items()
    )
