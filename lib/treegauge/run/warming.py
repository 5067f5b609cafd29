"""Fills the caches, by running every kind of job on a small made-up table."""

from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from treegauge.run.life import run_job

_ROWS = 400


def fill_caches() -> None:
    """Numba compiles a kernel anew for each kind of response, and for levels and missing values."""
    x, z, noise = np.random.default_rng(0).normal(size=(3, _ROWS))
    table = pd.DataFrame({"x": x, "z": z, "gaps": np.where(z > 1, np.nan, x), "level": np.where(z > 0, "a", "b")})
    table = table.assign(number=x + z + noise, two=x + z + noise > 0, three=np.sign(np.round(x + noise)).astype(str))
    with TemporaryDirectory() as folder:
        table.to_parquet(path := f"{folder}/table.parquet")

        def run(job: str, output: str = "out", /, **options: Any) -> None:
            run_job(job, path, {"output": f"{folder}/{output}", "quiet": True, **options}, is_command=True).close()

        run("gain", response="two", score="x", versus="z", benefit=2, cost=1)
        run("gain", response="two", node="level")
        for response in ("number", "two", "three"):
            for predictors in (["x", "z"], ["x", "gaps", "level"]):
                name, shared = f"{response}-{len(predictors)}", {"response": response, "predictors": predictors}
                run("forest", trees=8, run_id=name, save_model=True, **shared)
                run("tree", folds=2, no_report=True, **shared)
        model = f"{folder}/out/files/{name}/model"
        run("importance", response="three", model=model, no_report=True)
        run("score", "scores", model=model, reasons=1)
