import json
import sys
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pytest

from .support import DRIVE, family, started

pytestmark = pytest.mark.cluster

CAP_BYTES = 4 << 30
PAST_A_LIMIT = {
    "gain tall.parquet --response many --node few": "1,000",
    "forest tall.parquet --response some --task classification --predictors x": "100",
    "tree tall.parquet --response some --task classification --predictors x": "100",
    "gain tall.parquet --response y --score x --by many": "10,000",
    "gain tall.parquet --response y --node few --fold many": "1,000",
    "tree tall.parquet --response y --predictors x --fold many": "1,000",
    "tree tall.parquet --response y --folds 1001": "1000",
    "forest tall.parquet --response y --trees 100001": "100000",
    "forest tall.parquet --response y --predictors many": "65,535",
    "forest wide.parquet --response x0": "20,000",
    "forest wide.csv --response x0": "20,000",
}


def test_input_past_each_limit_is_refused_within_a_minute_and_4_gib(tmp_path):
    random, numbers = np.random.default_rng(0), np.arange(3_000_000)
    tall = {"y": numbers % 2, "x": random.random(len(numbers)), "few": numbers % 3, "some": numbers % 101}
    pd.DataFrame(tall | {"many": np.char.add("k", numbers.astype(str))}).to_parquet(tmp_path / "tall.parquet")
    wide = pd.DataFrame(random.random((20, 20_002)).round(2)).add_prefix("x")
    wide.to_parquet(tmp_path / "wide.parquet")
    wide.to_csv(tmp_path / "wide.csv", index=False)

    shared = ["--output", "out", "--quiet", "--conf", "spark.driver.memory=2g"]
    commands, peak = json.dumps([[*line.split(), *shared] for line in PAST_A_LIMIT]), 0
    with started([sys.executable, DRIVE, commands, "go_on"], tmp_path) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                members = [psutil.Process(process.pid), *family(process)]
                peak = max(peak, sum(member.memory_full_info().pss for member in members))
                assert peak < CAP_BYTES
            time.sleep(0.5)
        out, err = process.communicate()
    for (line, limit), ending, message in zip(PAST_A_LIMIT.items(), out.splitlines(), err.splitlines(), strict=True):
        status, seconds = json.loads(ending)
        assert status == 2 and seconds < 60 and limit in message, (line, seconds, message)
    assert peak and not (tmp_path / "out").exists()
