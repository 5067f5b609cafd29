"""Messages name the command's options. This words them for a Python caller."""

import re
from collections.abc import Iterable
from functools import cache

from treegauge.settings.fields import Takes, flag
from treegauge.settings.jobs import JOBS

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
_VALUE = rf"{_QUOTED}|\d+(?:\.\d+)?(?![\w-]|,\d)|[A-Za-z]+(?![\w=])"
_OPTION = rf"(?<![^\s(])(?P<flag>--[a-z]+(?:-[a-z]+)*)(?![\w/=-]|\.\w)(?: (?P<value>{_VALUE}))?"
_CHOICE = re.compile(r"(--[a-z-]+) ([a-z]+) or ([a-z]+)\b")


@cache
def _options() -> dict[str, Takes | None]:
    known = {flag(name): settings.takes(name) for settings in JOBS.values() for name in settings.model_fields}
    return known | {"--config": Takes("FILE")}


def as_keywords(message: str, given: Iterable[str] = ()) -> str:
    """What is in quotes is the user's own text, as is anything that they have `given`, and stays as it is."""
    if "--" not in message:
        return message
    message = _CHOICE.sub(_each_choice, message)
    own = sorted((text for text in given if "--" in text and text not in _options()), key=len, reverse=True)
    return re.sub("|".join([*map(re.escape, own), _QUOTED, _OPTION]), _as_keyword, message)


def _each_choice(found: re.Match[str]) -> str:
    """`--decimal point or comma` names the option twice, so that both become keywords."""
    takes = _options().get(found[1])
    return (
        f"{found[1]} {found[2]} or {found[1]} {found[3]}" if takes and found[3] in takes.word.split("|") else found[0]
    )


def _as_keyword(found: re.Match[str]) -> str:
    if found["flag"] not in _options():
        return found[0]
    name, takes, value = found["flag"][2:].replace("-", "_"), _options()[found["flag"]], found["value"]
    rest = f" {value}" if value else ""
    if takes is None:
        return f"{name}=True{rest}"
    if value and (not value[0].isalpha() or value == "COL"):
        return f"{name}={value}"
    return f"{name}={value!r}" if value in takes.word.split("|") else f"`{name}`{rest}"
