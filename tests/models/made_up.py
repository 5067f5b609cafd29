"""A small table with numbers, categories and gaps, and helpers to score it."""

import numpy as np
import pandas as pd

import treegauge

INPUTS = ["size", "noise", "colour", "shop id"]


def made_up(rows=600, seed=0, gaps=True):
    random = np.random.default_rng(seed)
    colour = random.choice(["red", "O'Brien", "blue", "green"], rows)
    table = pd.DataFrame(
        {
            "row": np.arange(rows),
            "size": random.normal(size=rows),
            "noise": random.normal(size=rows),
            # Not in sorted order, so that a code is not its label's rank.
            "colour": pd.Categorical(colour, ["red", "blue", "O'Brien", "green"]),
            "shop id": pd.Categorical(random.choice([30, 10, 20], rows), [30, 10, 20]),
        }
    )
    table["amount"] = 3 * table["size"] + 2 * (colour == "blue") + (table["shop id"] == 10) + random.normal(size=rows)
    table["bought"] = (table.amount > 1).astype(int)
    table["band"] = np.digitize(table.amount, [-1, 2])
    table["answer"] = np.where(table.bought == 1, "sale", "walked")
    if gaps:
        table.loc[random.random(rows) < 0.1, "size"] = np.nan
        table.loc[random.random(rows) < 0.1, "colour"] = np.nan
    return table


def scored(data, model, **options):
    with treegauge.score(data, model=model, id="row", quiet=True, **options) as result:
        return result.to_pandas("predictions").sort_values("row", ignore_index=True)


def probabilities(predictions):
    return predictions.filter(like="probability_").to_numpy()


def importances(result):
    return result.to_pandas("importance").drop(columns="run_id").set_index("predictor")


def figure(result, name):
    (estimate,) = result.to_pandas("metrics").query("metric == @name").estimate
    return estimate
