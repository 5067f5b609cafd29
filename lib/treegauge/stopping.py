"""Ctrl-C and SIGTERM for the command, and an interrupt for a Python call."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread, current_thread, main_thread
from traceback import walk_stack
from types import FrameType
from typing import Any, NoReturn

_SECONDS_FOR_AN_ANSWER = 3.0
_SECONDS_BETWEEN_CANCELS = 0.5

requested = Event()
"""Set by a stop signal. Any later error is reported as a stop, since PySpark raises its own while it tidies."""

_cancel: Callable[[], None] | None = None


class Stopped(BaseException):
    """Not a KeyboardInterrupt, for which Py4J logs a traceback."""


def listen() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)


def on_stop(cancel: Callable[[], None]) -> None:
    """Say how a stop cancels the Spark jobs. Otherwise PySpark would wait for them, and a server would finish them."""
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


@contextmanager
def interruptible(cancel: Callable[[], object]) -> Iterator[None]:
    """One interrupt cancels the block's Spark jobs, and comes out of the block whatever error that causes."""
    previous = signal.getsignal(signal.SIGINT)
    if current_thread() is not main_thread() or not callable(previous):
        yield
        return
    interrupt = _Interrupt(cancel, previous)
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except BaseException:
        if interrupt.error is None:
            raise
    finally:
        interrupt.end()
        if signal.getsignal(signal.SIGINT) is interrupt:
            signal.signal(signal.SIGINT, previous)
    if interrupt.error is not None:
        raise interrupt.error from None


class _Interrupt:
    """A signal handler that holds its error back while Py4J waits for an answer.

    Py4J would log a traceback and drop its connection, and with it the thread's job group and active session.
    """

    def __init__(self, cancel: Callable[[], object], previous: Callable[..., Any]) -> None:
        # PySpark's own handler cancels everyone's jobs.
        is_sparks = getattr(previous, "__module__", "").startswith("pyspark.")
        self._cancel, self._previous = cancel, signal.default_int_handler if is_sparks else previous
        self.error: BaseException | None = None
        self._deadline, self._is_raised, self._ended = 0.0, False, Event()
        self._canceller = Thread(target=self._keep_cancelling, name="treegauge interrupt", daemon=True)
        self._reminder = Thread(target=self._keep_reminding, name="treegauge interrupt", daemon=True)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.error is None:
            try:
                self._previous(number, frame)
                return
            except BaseException as error:
                self.error, self._deadline = error, time.monotonic() + _SECONDS_FOR_AN_ANSWER
            if not self._ended.is_set():
                self._canceller.start()
                self._reminder.start()
        modules = (caller.f_globals.get("__name__", "") for caller, _ in walk_stack(frame))
        # An error that is on its way out is running clean-up code, which must not be cut short.
        is_busy = sys.exception() is not None or any(name.startswith("py4j.") for name in modules)
        if not self._ended.is_set() and (not is_busy or time.monotonic() > self._deadline):
            self._is_raised = True
            raise self.error

    def end(self) -> None:
        self._ended.set()
        for thread in (self._reminder, self._canceller):
            if thread.is_alive():
                thread.join(_SECONDS_FOR_AN_ANSWER)

    def _keep_cancelling(self) -> None:
        """A query that is still being planned starts its jobs later."""
        is_last = False
        while not is_last:
            is_last = self._ended.is_set()
            with suppress(Exception):
                self._cancel()
            self._ended.wait(_SECONDS_BETWEEN_CANCELS)

    def _keep_reminding(self) -> None:
        while not self._ended.wait(0.1) and not self._is_raised:
            if sys.platform == "win32":
                signal.raise_signal(signal.SIGINT)
            else:
                signal.pthread_kill(main_thread().ident or 0, signal.SIGINT)
