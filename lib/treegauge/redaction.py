"""Keeps credentials out of results, messages and logs."""

import re
from collections.abc import Mapping

HIDDEN = "***"

# In Azure's schemes the part before the @ is a container, not a user.
_USER_INFO = re.compile(r"(?i)\b(?!(?:abfss?|wasbs?)://[^\s:@]+@)([a-z][a-z0-9+.-]*://)(?:[^\s/:@]*:\S*|[^\s/@]+)@")
_PARAMETERS = re.compile(r"(://[^\s?;]*[?;])[^\s'\"]*=[^\s'\"]*")
_SECRET_KEY = re.compile(r"(?i)secret|passw|pwd|token|credential|key|sas|auth|signature")


def redact(text: str, conf: Mapping[str, str] | None = None) -> str:
    """The text without the user, password and parameters of any URI, or the value of any secret in `conf`."""
    for key, value in (conf or {}).items():
        if _SECRET_KEY.search(key) and len(value) > 3:
            text = text.replace(value, HIDDEN)
    return _PARAMETERS.sub(rf"\1{HIDDEN}", _USER_INFO.sub(rf"\1{HIDDEN}@", text))
