"""Columns that name rows or customers rather than describe them."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treegauge.data.predictors import Predictor

_LEAST_ROWS = 100
_LEAST_KEYS, _MOST_ROWS_OF_A_KEY, _LEAST_PAIRS = 50, 200, 20
_NAMED_AS_KEY = re.compile(
    r"(?i:(?:^|[\W_])(?:id|key|uuid|guid)$|^(?:customer|cust|client|user|account|member|patient|subject|person|household)"
    r"[\W_]?(?:id|no|nr|num|number|code)?$)|[a-z](?:Id|ID)$"
)


def distinct_ranges(values: np.ndarray) -> dict[int, tuple[float, float]]:
    """Of predictors × rows: the least and greatest value of each predictor that holds distinct whole numbers."""
    whole = np.flatnonzero((values[:, :64] == np.rint(values[:, :64])).all(axis=1)).tolist()
    return {
        place: (values[place].min(), values[place].max())
        for place in whole
        if all(len(np.unique(some)) == len(some) for some in (values[place, :64], values[place]))
        and (values[place] == np.rint(values[place])).all()
    }


def row_numbers(ranges: Sequence[dict[int, tuple[float, float]]], rows_used: int, rows_read: int) -> list[int]:
    """From each block's `distinct_ranges`. Rows that were left out leave gaps among consecutive numbers."""
    return [
        place
        for place in ranges[0]
        if rows_read >= _LEAST_ROWS
        and all(place in own for own in ranges)
        and rows_used <= max(own[place][1] for own in ranges) - min(own[place][0] for own in ranges) + 1 <= rows_read
    ]


def customer_keys(
    predictors: Sequence[Predictor], values: np.ndarray, response: np.ndarray, texts: dict[str, pa.Array], rows: int
) -> list[str]:
    """The columns whose values each seem to mark a few rows of one customer, from a random sample of so many `rows`.

    Such a column is named like a key, or its rows share a response that chance would not give them. `texts` are the
    columns with too many levels to be predictors, for which codes of letters and digits are a sign too.
    """
    columns = {
        own.name: (column, False)
        for own, column in zip(predictors, values, strict=True)
        if own.kind == "level" or (own.kind == "number" and not (column[:64] > np.floor(column[:64])).any())
    }
    for name, text in texts.items():
        is_coded = pc.all(pc.match_substring_regex(text, r"^[\w-]*([A-Za-z][\w-]*\d|\d[\w-]*[A-Za-z])[\w-]*$")).as_py()
        columns[name] = pc.dictionary_encode(text).indices.cast(pa.float64()).to_numpy(False), bool(is_coded)
    shares = np.unique(response, return_counts=True)[1] / len(response)
    differing = 1 - shares @ shares
    found = []
    for name, (column, is_coded) in columns.items():
        counts = np.unique(column[~np.isnan(column)], return_counts=True)[1]
        # The other rows of the whole table that share a row's value.
        others = counts @ (counts - 1) / len(column) * rows / len(column)
        if len(counts) < _LEAST_KEYS or not 0.5 <= others <= _MOST_ROWS_OF_A_KEY:
            continue
        order = np.argsort(column, kind="stable")
        pairs = np.flatnonzero(column[order][1:] == column[order][:-1])
        differ = np.count_nonzero(response[order][pairs] != response[order][pairs + 1])
        shares_response = differing * len(pairs) >= _LEAST_PAIRS and differ <= 0.02 * differing * len(pairs)
        if is_coded or _NAMED_AS_KEY.search(name) or (shares_response and not _is_ordered(response[order])):
            found.append(name)
    return found


def _is_ordered(response: np.ndarray) -> bool:
    """Whether neighbouring values have like responses, as those of a measurement do and those of a key do not."""
    ranks = np.unique(response, return_inverse=True)[1]
    changes = np.flatnonzero(np.diff(ranks))
    return len(changes) < _LEAST_PAIRS or np.mean(np.diff(ranks)[changes] ** 2) < 0.5 * ranks.var()
