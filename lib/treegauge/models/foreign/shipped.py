"""A library's object on its way to executors."""

import hashlib
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from treegauge.errors import UserError
from treegauge.spark.session import is_own_worker

# A Python worker outlives its tasks. One of our own keeps the model that it used last.
_resident: dict[bytes, Any] = {}


class Shipped:
    """Travels as bytes, and is loaded at its first use."""

    def __init__(self, content: bytes, load: Callable[[bytes], Any]) -> None:
        self._content, self._load, self._key = content, load, hashlib.sha256(content).digest()
        self._loaded: dict[bytes, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loaded": {}}

    def get(self) -> Any:
        loaded = _resident if is_own_worker() else self._loaded
        if (found := loaded.get(self._key)) is None:
            loaded.clear()
            found = loaded[self._key] = self._load(self._content)
        return found


def library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise UserError(
            f"This model needs {name} on the driver and the executors ({error}). "
            f"Install it with: pip install 'treegauge[{name}]'"
        ) from None
