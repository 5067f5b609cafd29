import numpy as np
import pytest

import treegauge
from tests.jobs.tree_support import mixed

_FOREST = {"trees": 6, "min_split": 10, "predictors_per_split": 3, "importance_rows": 100, "dependence": 0}
_TREE = {"leaves": 25, "no_validation": True}
_MODELS = {
    "forest of numbers": (treegauge.forest, {"response": "y", **_FOREST}),
    "forest of two classes": (treegauge.forest, {"response": "label", **_FOREST}),
    "forest of three classes": (treegauge.forest, {"response": "band", **_FOREST}),
    "forest of votes": (treegauge.forest, {"response": "band", "votes": True, **_FOREST}),
    "tree of two classes": (treegauge.tree, {"response": "label", "costs": {("yes", "no"): 3}, **_TREE}),
    "tree of three classes": (treegauge.tree, {"response": "band", **_TREE}),
}


@pytest.fixture(scope="session")
def training():
    return mixed(900).assign(band=lambda rows: np.array(["low", "mid", "top"])[np.digitize(rows.y, [-0.8, 0.3])])


@pytest.fixture(scope="session")
def grown(spark, training, tmp_path_factory):
    """By name, a result on every kind of predictor and the folder of its saved model. Each is grown once."""
    held, output = {}, tmp_path_factory.mktemp("grown")

    def named(name):
        if name not in held:
            (job, options), run_id = _MODELS[name], name.replace(" ", "-")
            common = {"predictors": list(training)[:7], "categorical": "grade", "quiet": True, "no_report": True}
            result = job(training, output=output, run_id=run_id, save_model=True, **common, **options)
            held[name] = result, output / "files" / run_id / "model"
        return held[name]

    yield named
    for result, _ in held.values():
        result.close()
