"""How kernels are compiled, and where the machine code is kept."""

import getpass
import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from threading import RLock
from typing import Any
lazy import fcntl

import numba

_CONFIGURING = RLock()


@cache
def _cache_folder() -> str | None:
    """Named for all kernel sources, since Numba would run old code after a change to a callee in another file."""
    sources = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py")))
    name = hashlib.sha256(sources + numba.__version__.encode()).hexdigest()[:16]
    homes: list[Callable[[], Path]] = [
        lambda: Path(os.environ["NUMBA_CACHE_DIR"], "treegauge"),
        lambda: Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "treegauge"),
        lambda: Path(tempfile.gettempdir(), f"treegauge-cache-{getpass.getuser()}"),
    ]
    for home in homes:
        with suppress(KeyError, OSError, RuntimeError):
            home().mkdir(mode=0o700, parents=True, exist_ok=True)
            # The cache is code, so a folder that another user made is not trusted.
            if os.name != "posix" or home().stat().st_uid == os.getuid():
                (home() / name).mkdir(exist_ok=True)
                tempfile.TemporaryFile(dir=home() / name).close()
                return str(home() / name)
    return None


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """For a function that Python calls. With nowhere to write, it is compiled in each process."""
    # Numba takes the folder only from its configuration, and only while it decorates the function.
    with _CONFIGURING:
        folder, before = _cache_folder(), numba.config.CACHE_DIR
        numba.config.CACHE_DIR = folder or before
        try:
            compiled: Any = numba.njit(nogil=True, cache=folder is not None, error_model="numpy", **options)(function)
        finally:
            numba.config.CACHE_DIR = before
    if folder is not None and os.name == "posix":
        compiled.compile = partial(_compile_in_turn, compiled.compile, Path(folder, function.__name__))
    return compiled


def _compile_in_turn(compile: Callable[[Any], Any], name: Path, signature: Any) -> Any:
    """While another process compiles the same code, wait for it, and then load that from the cache."""
    with ExitStack() as turn:
        with suppress(OSError):
            lock = name.with_suffix(f".{hashlib.sha256(str(signature).encode()).hexdigest()[:16]}.lock")
            fcntl.flock(turn.enter_context(lock.open("w")), fcntl.LOCK_EX)
        return compile(signature)


def awaits_compiling(compiled: Any) -> bool:
    """Whether a kernel has a cache, and nothing in it."""
    folder = compiled.stats.cache_path
    return folder is not None and not any(Path(folder).glob(f"*.{compiled.__name__}-*.nbi"))


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that works only in the arrays it is given, and so counts no references to them."""
    return kernel(function, _nrt=False, no_cfunc_wrapper=True)


_CALLED_BY_KERNELS = frozendict(
    {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
)


def step(function: Callable[..., Any]) -> Any:
    """For a function that only kernels call. It may not allocate, and so counts no references to its arrays."""
    return numba.njit(**_CALLED_BY_KERNELS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A step that is part of a hot loop."""
    return numba.njit(forceinline=True, **_CALLED_BY_KERNELS)(function)
