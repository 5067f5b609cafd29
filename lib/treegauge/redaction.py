"""Keeps credentials out of results, messages and logs."""

import re
from collections.abc import Mapping

HIDDEN = "***"

# In Azure's schemes the part before the @ is a container, not a user. After Hadoop's port it is part of a path.
_USER_INFO = re.compile(
    r"(?i)\b(?!(?:abfss?|wasbs?)://[^\s:@]+@|hdfs://[^\s/:@]+:\d+/)([a-z][a-z0-9+.-]*://)(?:[^\s/:@]*:\S*|[^\s/@]+)@"
)
_URI = re.compile(r"(?i)\b[a-z][a-z0-9+.-]*://[^\s'\"]*")
_STORE = re.compile(r"(?i)(file|s3[an]?|gc?s|abfss?|wasbs?|hdfs|viewfs|dbfs)://")
_SECRET = "secret|passw|pwd|token|credential|key|sas|auth|sig"
# In a store's paths ? is also a wildcard and = names a partition, so a parameter is told by its name or by an &.
_STORE_PARAMETERS = re.compile(
    rf"(?i)[?;](?=[\w.-]+=[^&]*&|[\w.-]*(?:{_SECRET}|region|scheme|endpoint|allow_|tls|retry|_size|user|location"
    r"|project|replication|kerb|defaults|background)[\w.-]*=)"
)
_PARAMETERS = re.compile(r"[?;](?=.*=)")
# Such a key says how secrets are used, and holds none.
_ABOUT_SECRETS = re.compile(r"(?i)(type|provider|enabled?|class|impl|mode|policy|algorithm|length|timeout|interval)$")


def split_parameters(uri: str) -> tuple[str, str]:
    """The URI without its parameters, and those with the mark before them."""
    found = (_STORE_PARAMETERS if _STORE.match(uri) else _PARAMETERS).search(uri)
    return (uri, "") if found is None or uri.startswith("file:") else (uri[: found.start()], uri[found.start() :])


def redact(text: str, conf: Mapping[str, str] | None = None) -> str:
    """The text without the user, password and parameters of any URI, or the value of any secret in `conf`."""
    for key, value in (conf or {}).items():
        if _is_secret(key, value):
            # A short one may be part of an innocent word.
            pattern = re.escape(value) if len(value) > 6 else rf"(?<![^\W_]){re.escape(value)}(?![^\W_])"
            text = re.sub(pattern, HIDDEN, text)
    return _URI.sub(_without_parameters, _USER_INFO.sub(rf"\1{HIDDEN}@", text))


def _is_secret(key: str, value: str) -> bool:
    is_plain = len(value) <= 3 or value.lower() in ("true", "false", "none", "null") or _ABOUT_SECRETS.search(key)
    return not is_plain and re.search(_SECRET, key, re.IGNORECASE) is not None


def _without_parameters(uri: re.Match[str]) -> str:
    address, parameters = split_parameters(uri[0])
    return f"{address}{parameters[0]}{HIDDEN}" if parameters else address
