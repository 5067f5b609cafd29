"""Ctrl-C and SIGTERM, for the command."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread
from typing import NoReturn

_SECONDS_FOR_AN_ANSWER = 3.0
_SECONDS_BETWEEN_CANCELS = 0.5

requested = Event()
"""Whatever error follows is a stop: PySpark raises its own while it tidies."""

_cancel: Callable[[], None] | None = None


class Stopped(BaseException):
    """Not a KeyboardInterrupt, for which Py4J logs a traceback."""


def listen() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)


def on_stop(cancel: Callable[[], None]) -> None:
    """PySpark waits for a running job before it lets an error through, and a server goes on without its client."""
    global _cancel
    _cancel = cancel


def _stop(number: int, _: object) -> NoReturn:
    # A second signal ends the process at once, without tidying.
    signal.signal(number, signal.SIG_DFL)
    requested.set()
    if _cancel is not None:
        answered = Event()
        Thread(target=_keep_cancelling, args=(_cancel, answered), daemon=True).start()
        answered.wait(_SECONDS_FOR_AN_ANSWER)
    raise Stopped


def _keep_cancelling(cancel: Callable[[], None], answered: Event) -> None:
    """A query that is still being planned starts its jobs later."""
    while True:
        with suppress(Exception):
            cancel()
        answered.set()
        time.sleep(_SECONDS_BETWEEN_CANCELS)
