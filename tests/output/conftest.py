import shutil
from pathlib import Path

import pytest

from treegauge.cli import execute

RELEASED = Path(__file__).parents[1] / "released/format_1"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """The working folder is a copy of what the first release stored."""
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "here"))
    return tmp_path / "here"


@pytest.fixture
def snapshot():
    return lambda folder=".": {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def refusal(snapshot, capsys):
    """Runs a command that must be refused with nothing touched, and gives its message."""

    def refusal(line):
        before = snapshot()
        assert execute([*line.split(), "--quiet"]) == 2
        assert snapshot() == before
        return capsys.readouterr().err

    return refusal
