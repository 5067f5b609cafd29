"""A forest's accuracy by its number of trees."""

from functools import reduce

import numpy as np
lazy import pandas as pd

from treegauge.data.predictions import likeliest
from treegauge.data.staging.blocks import Rows
from treegauge.metrics.moments import Moments


def curve_sizes(trees: int) -> list[int]:
    """The numbers of trees at which to judge. They are denser at the start, where the curve bends."""
    sizes = np.concatenate([np.geomspace(1, trees, 12), np.linspace(1, trees, 21)[1:]])
    return np.unique(np.rint(sizes).astype(int)).tolist()


def curve_sums(outputs: np.ndarray, rows: Rows) -> np.ndarray:
    """Of the rows that have a prediction: their loss, and then the `Moments` of their response."""
    met = ~np.isnan(outputs[:, 0])
    outputs, response, weight = outputs[met], rows.response[met], rows.weight[met]
    loss = (outputs[:, 0] - response) ** 2 if outputs.shape[1] == 1 else likeliest(outputs) != response
    return np.array([(weight * loss).sum(), *Moments.of(response, weight)])


def forest_curve(sums: np.ndarray, sizes: list[int], is_regression: bool) -> pd.DataFrame:
    """From blocks × sizes × `curve_sums`."""
    loss = sums[..., 0].sum(axis=0)
    response = reduce(Moments.pooled, (Moments(*own[:, 1:].T) for own in sums))
    with np.errstate(invalid="ignore", divide="ignore"):
        if is_regression:
            metrics = {"r2": 1 - loss / response.squares, "mse": loss / response.weight}
        else:
            metrics = {"misclassification_rate": loss / response.weight}
    return pd.concat(
        pd.DataFrame({"trees": sizes, "metric": name, "estimate": found}) for name, found in metrics.items()
    )
