"""JSON Lines, or one JSON array of records."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Self

import pyarrow as pa

from treegauge.data.formats.cells.profile import Profile
from treegauge.data.formats.cells.spelling import BLANKS, cell_text, shown
from treegauge.data.formats.header import column_name, distinct_names
from treegauge.data.formats.splits import CannotSplit, Split
from treegauge.errors import UserError
from treegauge.settings.reading import Reading

_RECORDS_AT_ONCE = 10_000


@dataclass(frozen=True)
class JsonLines:
    reading: Reading
    names: list[str]
    """The keys of the first record, which set the order of the columns."""
    delimiter = ","

    @classmethod
    def sniffed(cls, start: str, reading: Reading) -> Self:
        try:
            first, _ = json.JSONDecoder().raw_decode(start, start.index("{"))
        except ValueError:
            first = {}
        return cls(reading, list(dict.fromkeys(map(column_name, first))))

    def read_file(self, lines: Iterable[str], file: str, profile: Profile) -> Iterator[pa.Table]:
        numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip(BLANKS))
        first = list(islice(numbered, 1))
        if first and _opens_array(first[0][1]):
            array = self._parsed("".join(line for _, line in chain(first, numbered)), None, file)
            return self._tables((self._record(item, None, file) for item in array), file)
        return self._tables(self._records(chain(first, numbered), file), file)

    def read_split(self, split: Split[str], file: str, profile: Profile) -> Iterator[pa.Table]:
        for number, text in enumerate(split.blocks):
            if number == 0 and split.opens_file and _opens_array(text):
                raise CannotSplit
            yield from self._tables(self._records(((None, line) for line in text.split("\n")), file), file)

    def _records(self, lines: Iterable[tuple[int | None, str]], file: str) -> Iterator[dict[str, Any]]:
        for number, line in lines:
            if line.strip(BLANKS):
                yield self._record(self._parsed(line, number, file), number, file)

    def _parsed(self, text: str, number: int | None, file: str) -> Any:
        try:
            return json.loads(
                text.strip(BLANKS), strict=False, object_pairs_hook=lambda pairs: self._keyed(pairs, file)
            )
        except json.JSONDecodeError as error:
            raise UserError(
                f"{_where(number, file)} is not valid JSON ({error.msg.removesuffix(' at')}): "
                f"{shown(error.doc[max(error.pos - 40, 0) :])}. Write one object to a line, or give --format."
            ) from None

    def _keyed(self, pairs: list[tuple[str, Any]], file: str) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) == len(pairs):
            return record
        names = distinct_names([key for key, _ in pairs], f"A record of {file}", self.reading)
        return dict(zip(names, (value for _, value in pairs), strict=True))

    def _record(self, value: Any, number: int | None, file: str) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise UserError(
                f"{_where(number, file)} holds {shown(json.dumps(value))} in place of a record. "
                'Write one object to a line, like {"name": value}.'
            )
        return value

    def _tables(self, records: Iterator[dict[str, Any]], file: str) -> Iterator[pa.Table]:
        while some := list(islice(records, _RECORDS_AT_ONCE)):
            keys = list(dict.fromkeys(chain.from_iterable(some)))
            columns = [[cell_text(record.get(key), self.reading) for record in some] for key in keys]
            names = distinct_names([column_name(key) for key in keys], file, self.reading)
            if keys:
                yield pa.table([pa.array(cells, pa.string()) for cells in columns], names)


def _opens_array(text: str) -> bool:
    return text.lstrip(BLANKS).startswith("[")


def _where(number: int | None, file: str) -> str:
    return f"Line {number:,} of {file}" if number else file
