import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from tests.kernels import reference
from treegauge.kernels.growth.grower import Grower
from treegauge.kernels.growth.state import GINI, SQUARED, Rules

GROWING = """
import pickle, sys
from treegauge.kernels.growth.grower import Grower
*given, repeats = pickle.load(sys.stdin.buffer)
pickle.dump(Grower(*given).grow(repeats), sys.stdout.buffer)
"""


@pytest.mark.cluster
@pytest.mark.parametrize(("criterion", "classes"), [(SQUARED, 0), (GINI, 5)])
def test_the_plainest_processor_grows_the_same_tree(tmp_path, criterion, classes):
    random = np.random.default_rng(0)
    table, signal = reference.random_table(random, 3_000, missing=0.1, levels=(7, 40))
    rules = Rules(criterion, classes, 4, 1, 2**31, 2, False, 0)
    given = table, reference.classes_of(signal, classes), random.uniform(0.2, 3, 3_000), rules
    repeats = random.poisson(1, 3_000).astype(np.uint8)
    plainest = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    sent = pickle.dumps((*given, repeats))
    theirs = pickle.loads(subprocess.check_output([sys.executable, "-c", GROWING], input=sent, env=plainest))
    ours = Grower(*given).grow(repeats)
    assert len(ours.tree.left) > 500
    for own, twin in zip((*ours.tree, ours.gain, ours.risk), (*theirs.tree, theirs.gain, theirs.risk), strict=True):
        np.testing.assert_array_equal(own, twin)
