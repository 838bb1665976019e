"""Finds the columns that a setting names, by number, name or glob."""

import fnmatch
import re
from collections.abc import Iterable, Sequence

from guagua_py.config.job import ColumnName
from guagua_py.data.columns.column import Column
from guagua_py.data.formats.first_rows import Sample
from guagua_py.errors import ConfigError, listing, quoted, suggestion


class ColumnLookup:
    def __init__(self, sample: Sample, columns: Sequence[Column]) -> None:
        self._sample = sample
        self._by_name = {column.name.lower(): column.name for column in columns}
        self._by_position = {
            column.position: column.name for column in columns if column.position is not None
        }

    def many(self, names: Iterable[ColumnName], key: str) -> set[str]:
        found = set()
        for name in names:
            is_glob = (
                isinstance(name, str) and re.search(r"[*?[]", name) and name.lower() not in self._by_name
            )
            matches = fnmatch.filter(self._by_name, str(name).lower()) if is_glob else []
            found |= {self._by_name[match] for match in matches} or {self.one(name, key)}
        return found

    def one(self, name: ColumnName, key: str) -> str:
        width, uri = len(self._by_position), self._sample.file.uri
        if isinstance(name, int) and -width <= name < width:
            return self._by_position[name % width]
        if str(name).lower() in self._by_name:
            return self._by_name[str(name).lower()]
        if isinstance(name, int):
            raise ConfigError(f"{key} is {name}, but {uri} has columns 0 to {width - 1}")
        if not self._sample.named:
            raise ConfigError(
                f"{key} names {quoted(name)}, but no header was found in {uri}; give the column's number "
                "from 0 (column_3 in input.where), or set input.header to true or to a header file"
            )
        names = self._by_name.values()
        advice = suggestion(name, names) or f"; it has {listing(map(quoted, names))}"
        raise ConfigError(f"{key}: {uri} has no column {quoted(name)}{advice}")
