import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.cluster
def test_no_kernel_reaches_past_an_array(tmp_path):
    """Kernels are compiled without bounds checks, so a slip would otherwise corrupt memory in silence."""
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    folder = Path(__file__).parent
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", folder],
        env=checked,
        cwd=folder.parents[1],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
