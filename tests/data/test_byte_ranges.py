"""However a local file is cut into byte ranges, each line is read once."""

import numpy as np
import pytest

from treegauge.data.formats import splits
from treegauge.data.formats.files import File
from treegauge.spark.storage import locate


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
@pytest.mark.parametrize("is_ended", [False, True])
def test_the_ranges_hold_every_line_once(tmp_path, ending, is_ended):
    lines = [b"x" * size for size in np.random.default_rng(0).integers(0, 12, 40)] + [b"last"]
    content = ending.join(lines) + ending * is_ended
    (path := tmp_path / "t.csv").write_bytes(content)
    file = File(str(path), len(content), locate(str(path)))
    for size in (1, 2, 3, 7, 50, len(content)):
        found = [own for at in range(0, len(content), size) if (own := splits._byte_range(file, at, at + size))]
        assert b"\n".join(block for own in found for block in own.blocks).split(b"\n") == lines
        assert [own.opens_file for own in found] == [own.closes_file for own in found][::-1]
        assert found[0].opens_file and sum(own.opens_file for own in found) == 1
