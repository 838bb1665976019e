"""This module finds the columns that a setting names, by number, name or glob."""

import fnmatch
import re
from collections.abc import Iterable, Sequence

from guagua_py.config.job import ColumnName
from guagua_py.data.columns.column import Column
from guagua_py.data.formats.sample import Sample
from guagua_py.errors import ConfigError, listing, quoted, suggestion


class ColumnLookup:
    """A lookup ignores letter case. Its messages name the setting as `key`."""

    def __init__(self, sample: Sample, columns: Sequence[Column]) -> None:
        self._sample = sample
        self._by_name = {column.name.lower(): column.name for column in columns}
        self._by_position = {
            column.position: column.name for column in columns if column.position is not None
        }

    def many(self, names: Iterable[ColumnName], key: str) -> set[str]:
        """Return the names of the columns that any of these numbers, names and globs match."""
        found = set()
        for name in names:
            if matches := self._glob(name):
                found.update(matches)
            else:
                found.add(self.one(name, key))
        return found

    def _glob(self, pattern: ColumnName) -> list[str]:
        """Match a glob. A name that a column has as it is written is never taken for one."""
        if isinstance(pattern, int) or not re.search(r"[*?[]", pattern) or pattern.lower() in self._by_name:
            return []
        return [self._by_name[match] for match in fnmatch.filter(self._by_name, pattern.lower())]

    def one(self, name: ColumnName, key: str) -> str:
        """Return the name of the column with this number or name. A negative number counts from the end."""
        width = len(self._by_position)
        source = self._sample.file_name
        if isinstance(name, int) and -width <= name < width:
            first_part_width = len(self._sample.first_rows.names)
            return self._by_position[name if name >= 0 else name % first_part_width]
        if str(name).lower() in self._by_name:
            return self._by_name[str(name).lower()]
        if isinstance(name, int):
            raise ConfigError(f"{key} is {name}, but {source} has columns 0 to {width - 1}")
        if not self._sample.first_rows.named:
            raise ConfigError(
                f"{key} names {quoted(name)}, but no header was found in {source}; give the column's number "
                "from 0 (column_3 in a filter), or set input.header to true or to a header file"
            )
        if all(part.strip().lower() in self._by_name for part in name.split(",")) and "," in name:
            raise ConfigError(f"{key}: {quoted(name, 80)} names several columns; name one")
        names = self._by_name.values()
        advice = suggestion(name, names) or f"; it has {listing(map(quoted, names))}"
        raise ConfigError(f"{key}: {source} has no column {quoted(name)}{advice}")
