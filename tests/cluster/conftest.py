import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from .support import DRIVE, ROOT, every_job, run, write_data


@dataclass(frozen=True)
class Reference:
    data: Path
    out: Path
    log: str


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """Every job's undisturbed results on local Spark."""
    folder = tmp_path_factory.mktemp("reference")
    (folder / "data").mkdir()
    write_data(folder / "data")
    _, log = run([sys.executable, DRIVE, every_job(folder / "data", folder / "out")], folder)
    return Reference(folder / "data", folder / "out", log)


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The working tree's package, committed to a repository outside the checkout."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("lib", "jobs", "conf"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for file in (ROOT / "pyproject.toml", ROOT / "README.md", ROOT / "LICENSE", DRIVE):
        shutil.copy(file, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
        run([*git, *step], folder)
    return folder


@pytest.fixture(scope="session")
def own_mounts():
    """The start of a command whose mounts are its own."""
    command = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip("This machine does not allow mount namespaces.")
    return command
