"""Group spellings that differ only in letter case, spacing or typography."""

import re
import unicodedata
from collections import Counter, defaultdict

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TYPED_FORMS = _FULL_WIDTH | str.maketrans("‘’“”–—", "''\"\"--")


def _composed(label: str) -> str:
    return unicodedata.normalize("NFC", label)


def _folded(label: str) -> str:
    return re.sub(r"(?<=[^\W\d]{2})\.$", "", " ".join(_composed(label).translate(_TYPED_FORMS).lower().split()))


def same_labels(counts: Counter[str], exact: bool) -> list[list[str]]:
    """The spellings of each label, the commonest first. If no value repeats, they are IDs and stay apart."""
    key = _composed if exact or max(counts.values(), default=0) == 1 else _folded
    groups = defaultdict(list)
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        groups[key(spelling)].append(spelling)
    return [list(dict.fromkeys([_composed(group[0]), *group])) for group in groups.values()]


def visibly_different(spellings: list[str]) -> list[str]:
    return list(dict.fromkeys(map(_composed, spellings)))
