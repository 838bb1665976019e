"""A query is a stack of subqueries, each of which names values for those around it.

Only the innermost one sees the table's columns, and only the outermost gives the outputs their names. So no
name of a user's can collide with one of ours.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from guagua_py.models.exports.sql.dialects import SqlDialect

_TABLE_ALIAS = "t"
_NAME = re.compile(r"'[^']*'|\b(v[0-9]+)\b")
"""It passes over literals, which every dialect writes so that their quotes pair up."""


class _NamedValue(NamedTuple):
    expression: str
    needs: set[str]
    depth: int


class SqlQuery:
    def __init__(self, dialect: SqlDialect, table: str) -> None:
        self.dialect = dialect
        self._table = dialect.name(*table.split("."))
        self._values: dict[str, _NamedValue] = {}
        self._names: dict[str, str] = {}

    def column(self, name: str, cast_to: str = "") -> str:
        """Return our name for a column of the table."""
        column = self.dialect.name(_TABLE_ALIAS, name)
        return self._add(_NamedValue(f"CAST({column} AS {cast_to})" if cast_to else column, set(), 0))

    def named(self, expression: str) -> str:
        """Return a name for an expression of other names. Equal expressions are computed once."""
        if expression in self._values:
            return expression
        needs = _names_in(expression)
        depth = max((self._values[name].depth + 1 for name in needs), default=0)
        return self._add(_NamedValue(self.dialect.column_expression(expression), needs, depth))

    def select(self, outputs: Sequence[tuple[str, str]]) -> str:
        """Return the query for the outputs' names and expressions, without what they do not need."""
        wanted = {name for _, expression in outputs for name in _names_in(expression)}
        lists = [[f"{expression} AS {self.dialect.alias(name)}" for name, expression in outputs]]
        for depth in range(max(self._values[name].depth for name in wanted), -1, -1):
            passed_on = {name for name in wanted if self._values[name].depth < depth}
            own = {name: self._values[name] for name in _in_order(wanted - passed_on)}
            items = [f"{value.expression} AS {name}" for name, value in own.items()]
            lists.append([", ".join(_in_order(passed_on)), *items] if passed_on else items)
            wanted = passed_on.union(*(value.needs for value in own.values()))
        selects = "\nFROM (".join("SELECT\n  " + ",\n  ".join(items) for items in lists)
        ends = "".join(f") s{number}" for number in range(1, len(lists)))
        return f"{selects}\nFROM {self._table} {_TABLE_ALIAS}\n{ends}\n"

    def _add(self, value: _NamedValue) -> str:
        name = self._names.setdefault(value.expression, f"v{len(self._names) + 1}")
        self._values[name] = value
        return name


def _names_in(expression: str) -> set[str]:
    return set(_NAME.findall(expression)) - {""}


def _in_order(names: set[str]) -> list[str]:
    return sorted(names, key=lambda name: int(name[1:]))
