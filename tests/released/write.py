"""Writes a release's stored runs and models into the current folder. Run it once, with that release installed."""

from datetime import date, timedelta

import numpy as np
import pandas as pd

from treegauge.cli import execute

GROWN = "--id customer --predictors age calls plan joined --save-model --save-predictions"
RUNS = {
    "gain": "gain rows.parquet --response churned --score risk --by plan --max-points 40",
    "tree": f"tree rows.parquet --response churned --event yes --leaves 6 --folds 3 {GROWN}",
    "regression": f"forest rows.parquet --response spend --trees 6 --dependence 1 {GROWN}",
    "classification": f"forest rows.parquet --response churned --trees 7 --test-fraction 0.25 {GROWN}",
}


def customers(count, seed, plans):
    random = np.random.default_rng(seed)
    calls, days, plan = random.poisson(3, count), random.integers(0, 700, count), random.choice(plans, count)
    risk = 1 / (1 + np.exp(1.5 - 0.5 * calls + days / 400 - 1.5 * (plan == "basic")))
    return pd.DataFrame(
        {
            "customer": np.arange(count),
            "age": np.where(random.random(count) < 0.15, np.nan, random.integers(18, 80, count)),
            "calls": calls,
            "plan": np.where(random.random(count) < 0.1, None, plan),
            "joined": [None if day % 13 == 0 else date(2024, 1, 1) + timedelta(int(day)) for day in days],
            "risk": risk.round(3),
            "spend": (20 + 4 * calls + days / 50 + 9 * (plan == "größe") + random.normal(size=count)).round(2),
            "churned": np.where(random.random(count) < risk, "yes", "no"),
        }
    )


def run(line):
    assert execute([*line.split(), "--quiet"]) == 0


if __name__ == "__main__":
    plans = ["basic", "plus", "O'Brien", "größe"]
    customers(240, 0, plans).to_parquet("rows.parquet")
    customers(80, 1, [*plans, "unseen"]).to_parquet("new_rows.parquet")
    for name, line in RUNS.items():
        run(f"{line} --output runs --run-id {name}")
        if name != "gain":
            run(f"score new_rows.parquet --model runs/files/{name}/model --id customer --output scores/{name}")
