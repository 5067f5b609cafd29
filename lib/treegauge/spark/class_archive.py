"""Java's class-data archive, which spares a local Spark from parsing some 15,000 classes at every start.

The first command that succeeds lists the classes that it loaded, and leaves Java to archive them in the background.
Java ignores an archive that does not fit its version or its jars.
"""

import hashlib
import os
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pyspark

_ARCHIVES_KEPT = 3
_SECONDS_BETWEEN_TRIES = 24 * 3600
_DUMP = """
draft=$1 archive=$2 list=$3 tried=$4; shift 4
nice "$@" && mv -f "$draft" "$archive" && rm -f "$tried"
rm -f "$draft" "$list"
"""


def _archive() -> Path | None:
    """Named for this Java and this Spark. None where it is turned off, or there is no safe place for it."""
    if os.name != "posix" or os.environ.get("TREEGAUGE_CLASS_ARCHIVE") == "0":
        return None
    with suppress(OSError, RuntimeError):
        java = f"{home}/bin/java" if (home := os.environ.get("JAVA_HOME")) else shutil.which("java") or "java"
        jars = Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent, "jars")
        versions = [(path.resolve(), path.stat().st_mtime) for path in (Path(java), jars)]
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "treegauge", "java")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The archive is code, so a folder that another user made is not trusted.
        if folder.stat().st_uid == os.getuid() and os.access(folder, os.W_OK) and not set('"\\%') & set(str(folder)):
            return folder / f"{hashlib.sha256(repr(versions).encode()).hexdigest()[:16]}.jsa"
    return None


def _class_list(archive: Path) -> Path:
    return archive.with_suffix(f".{os.getpid()}.classes")


def java_options(may_record: bool) -> str:
    archive = _archive()
    if archive is None:
        return ""
    if archive.exists():
        return f'-Xshare:auto "-XX:SharedArchiveFile={archive}"'
    tried = archive.with_suffix(".tried")
    if not may_record or (tried.exists() and time.time() - tried.stat().st_mtime < _SECONDS_BETWEEN_TRIES):
        return ""
    return f'"-XX:DumpLoadedClassList={_class_list(archive)}"'


def finish_recording(jvm: psutil.Process, succeeded: bool, wait: bool) -> None:
    """A run that failed has loaded too few classes to be worth an archive."""
    archive = _archive()
    if archive is None or not (classes := _class_list(archive)).exists():
        return
    with suppress(OSError, ValueError, psutil.Error):
        if succeeded:
            _make_room(archive.parent)
            (tried := archive.with_suffix(".tried")).touch(exist_ok=False)
            command, draft = jvm.cmdline(), classes.with_suffix(".draft")
            # The JVM is still writing its list, and a half-written line would fail the dump.
            whole = classes.with_suffix(".list")
            whole.write_bytes(classes.read_bytes().rpartition(b"\n")[0] + b"\n")
            dump = [jvm.exe(), "-Xshare:dump", f"-XX:SharedClassListFile={whole}", f"-XX:SharedArchiveFile={draft}"]
            dump += ["-XX:+UseParallelGC", "-Xmx1g", "-cp", command[command.index("-cp") + 1]]
            silent = subprocess.DEVNULL
            dumping = subprocess.Popen(
                ["sh", "-c", _DUMP, "sh", draft, archive, whole, tried, *dump],
                stdin=silent,
                stdout=silent,
                stderr=silent,
                start_new_session=True,
            )
            if wait:
                dumping.wait()
    classes.unlink(missing_ok=True)


def _make_room(folder: Path) -> None:
    files = sorted(folder.iterdir(), key=lambda file: -file.stat().st_mtime)
    kept = [file for file in files if file.suffix == ".jsa"][: _ARCHIVES_KEPT - 1]
    for file in files:
        if file not in kept and (file.suffix == ".jsa" or time.time() - file.stat().st_mtime > _SECONDS_BETWEEN_TRIES):
            file.unlink()
