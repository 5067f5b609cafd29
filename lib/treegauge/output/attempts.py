"""Names for attempts at a run, which tell a later run whether their owner still lives."""

import hashlib
import os
import random
import re
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

import psutil

from treegauge.output.move import PLAN
from treegauge.spark.storage import WORK, Place

SECONDS_BETWEEN_RENEWALS = 5.0
SECONDS_UNTIL_STALE = 60.0

IN_USE = "in-use"
"""Marks the work folder of a run that has finished."""

_OWNER = re.compile(r"h([0-9a-f]{8})-p(\d{1,9})-[0-9a-f]{8}")
_NAME = re.compile(rf"{_OWNER.pattern}(\.lease)?|{WORK}[0-9a-f]{{8}}-{_OWNER.pattern}(-\w{{8}})?")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _host() -> str:
    # Containers may share a host name, and still not see each other's processes.
    with suppress(OSError):
        return digest(socket.gethostname() + os.readlink("/proc/self/ns/pid"))
    return digest(socket.gethostname())


def new_attempt() -> str:
    return f"h{_host()}-p{os.getpid()}-{secrets.token_hex(4)}"


def is_attempt(name: str) -> bool:
    return _OWNER.fullmatch(name) is not None


def is_alive(name: str) -> bool | None:
    """Whether the process behind a name still runs. None where it is on another machine."""
    owner = _OWNER.search(name)
    if owner is None or owner[1] != _host():
        return None
    try:
        return bool(psutil.Process(int(owner[2])).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def clear_attempts(folder: Place, prefix: str = "", *, beaten: bool = False) -> None:
    """Delete what dead attempts left. Once this run has `beaten` the others, also those on other machines."""
    with suppress(OSError):
        for child in folder.children():
            if child.name.startswith(prefix) and _NAME.fullmatch(child.name):
                with suppress(OSError):
                    alive = is_alive(child.name)
                    is_over = alive is False or (beaten and alive is None and not (child / IN_USE).exists())
                    # A move that is not settled holds the only copy of an earlier run.
                    if is_over and not (child / PLAN).exists():
                        child.delete()


def is_leased(folder: Place) -> bool:
    """Whether a run may be moving its files just now. This does not wait."""
    for other in folder.children():
        if other.name.endswith(".lease") and (alive := is_alive(other.name)) is not False:
            renewed = other.info().mtime
            if alive or (renewed is not None and time.time() - renewed.timestamp() < SECONDS_UNTIL_STALE):
                return True
    return False


@contextmanager
def lease(folder: Place, attempt: str) -> Iterator[None]:
    """A lock on the folder. Object stores have none, so each run writes a marker and then looks for others'."""
    marker = folder / f"{attempt}.lease"
    released = Event()

    def renew() -> None:
        while not released.wait(SECONDS_BETWEEN_RENEWALS):
            with suppress(OSError):
                marker.write_bytes(b"")

    renewer = Thread(target=renew, name="treegauge lease", daemon=True)
    try:
        marker.write_bytes(b"")
        while any(_holds(other, marker) for other in folder.children()):
            marker.delete()
            time.sleep(random.uniform(0.05, 0.5))
            folder.make_folder()
            marker.write_bytes(b"")
        renewer.start()
        yield
    finally:
        released.set()
        if renewer.is_alive():
            renewer.join()
        # A marker that stays goes stale.
        with suppress(OSError):
            marker.delete()


def _holds(other: Place, ours: Place) -> bool:
    if not other.name.endswith(".lease") or other.name == ours.name or is_alive(other.name) is False:
        return False
    # Both times are the store's, so the machines' clocks need not agree.
    theirs, now = other.info().mtime, ours.info().mtime
    return theirs is not None and (now is None or (now - theirs).total_seconds() < SECONDS_UNTIL_STALE)
