"""A library's object on its way to executors."""

import hashlib
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from treegauge.errors import UserError

# A Python worker outlives its tasks, so it keeps the model that it used last.
_resident: dict[bytes, Any] = {}


class Shipped:
    """Travels as bytes, and is loaded once in each process."""

    def __init__(self, content: bytes, load: Callable[[bytes], Any]) -> None:
        self._content, self._load, self._key = content, load, hashlib.sha256(content).digest()

    def get(self) -> Any:
        if (found := _resident.get(self._key)) is None:
            _resident.clear()
            found = _resident[self._key] = self._load(self._content)
        return found


def library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise UserError(
            f"This model needs {name} on the driver and the executors ({error}). "
            f"Install it with: pip install 'treegauge[{name}]'"
        ) from None
