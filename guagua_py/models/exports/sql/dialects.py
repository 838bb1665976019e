"""A dialect writes what engines spell differently. Above all, it keeps users' names and values text."""

import re
from abc import ABC, abstractmethod

from guagua_py.errors import ConfigError, listing, quoted

SPACES = r"[ \t\n\r\f]+"
"""Python and all the engines read this pattern alike."""

_LONGEST_COMPILED = 2000
"""Spark compiles many expressions into one method, which holds only 64 KB of JVM code."""


class SqlDialect(ABC):
    double: str
    float32: str
    string: str

    @abstractmethod
    def text(self, value: str) -> str:
        """Return the literal of any text."""

    @abstractmethod
    def name(self, *parts: str) -> str:
        """Return the identifier of a table or a column, after any that qualify it."""

    @abstractmethod
    def with_single_spaces(self, text: str) -> str: ...

    @abstractmethod
    def matches(self, text: str, pattern: str) -> str:
        """Return the condition that the whole text matches a regular expression without backslashes."""

    @abstractmethod
    def seconds_since_1970(self, timestamp: str) -> str:
        """The time on the clock counts as UTC, so that no session's time zone shifts a date."""

    def alias(self, name: str) -> str:
        return self.name(name)

    def column_expression(self, expression: str) -> str:
        """Return an expression of any length in the form that the engine computes best."""
        return expression


class StandardSql(SqlDialect):
    double = "DOUBLE PRECISION"
    float32 = "REAL"
    string = "VARCHAR"

    def text(self, value: str) -> str:
        pieces = re.split(r"([\x00-\x1f\x7f])", value.replace("'", "''"))
        parts = [f"CHR({ord(piece)})" if n % 2 else f"'{piece}'" for n, piece in enumerate(pieces)]
        return parts[0] if len(parts) == 1 else f"({' || '.join(parts)})"

    def name(self, *parts: str) -> str:
        return _delimited(parts, '"')

    def with_single_spaces(self, text: str) -> str:
        return f"REGEXP_REPLACE({text}, {self.text(SPACES)}, ' ', 'g')"

    def matches(self, text: str, pattern: str) -> str:
        return f"{text} SIMILAR TO {self.text(pattern)}"

    def seconds_since_1970(self, timestamp: str) -> str:
        return f"EXTRACT(EPOCH FROM {timestamp})"


class _HiveFamily(SqlDialect):
    """These engines replace `${name}` by a setting before they parse a query, even between quotes."""

    double = "DOUBLE"
    float32 = "FLOAT"
    string = "STRING"

    def text(self, value: str) -> str:
        # Their shells cut a script at semicolons, and follow quotes and comments only roughly.
        special = r"""[\x00-\x1f\x7f\\'"`;]|(?<=\$)\{|(?<=-)-|(?<=/)\*"""
        escaped = re.sub(special, lambda match: f"\\{ord(match[0]):03o}", value)
        return f"'{escaped}'"

    def with_single_spaces(self, text: str) -> str:
        return f"REGEXP_REPLACE({text}, {self.text(SPACES)}, ' ')"

    def matches(self, text: str, pattern: str) -> str:
        return f"{text} RLIKE {self.text(f'^{pattern}$')}"

    def seconds_since_1970(self, timestamp: str) -> str:
        parts = [
            f"DATEDIFF({timestamp}, DATE '1970-01-01') * 86400E0",
            f"HOUR({timestamp}) * 3600",
            f"MINUTE({timestamp}) * 60",
            f"EXTRACT(SECOND FROM {timestamp})",
        ]
        return f"({' + '.join(parts)})"


class HiveSql(_HiveFamily):
    def name(self, *parts: str) -> str:
        for part in parts:
            if "${" in part:
                raise ConfigError(
                    f"Hive would take the name {quoted(part)} for a variable, and has no way to escape that; "
                    "use --dialect spark, or a name without ${"
                )
        return _delimited(parts, "`")


class SparkSql(_HiveFamily):
    def name(self, *parts: str) -> str:
        name = _delimited(parts, "`")
        is_safe_in_a_script = not re.search(r"""[\x00-\x1f\\'";]|\$\{|--|/\*""", name)
        return name if is_safe_in_a_script else f"IDENTIFIER({self.text(name)})"

    def alias(self, name: str) -> str:
        """Only the newest versions take IDENTIFIER here, so it is kept for what has no other form."""
        return self.name(name) if "${" in name else _delimited((name,), "`")

    def column_expression(self, expression: str) -> str:
        """Spark interprets what stands in ZIP_WITH, where it would fail to compile a long expression."""
        if len(expression) <= _LONGEST_COMPILED:
            return expression
        return f"ZIP_WITH(ARRAY({expression}), ARRAY(0), (same, unused) -> same)[0]"


_DIALECTS: dict[str, type[SqlDialect]] = {"standard": StandardSql, "spark": SparkSql, "hive": HiveSql}


def dialect_named(name: str) -> SqlDialect:
    if name.lower() not in _DIALECTS:
        raise ConfigError(f"there is no SQL dialect {quoted(name)}; use {listing(_DIALECTS)}")
    return _DIALECTS[name.lower()]()


def _delimited(parts: tuple[str, ...], mark: str) -> str:
    if not all(parts) or any("\0" in part for part in parts):
        raise ConfigError(
            f"SQL cannot hold the name {quoted('.'.join(parts))}, as it has an empty part or a NUL character"
        )
    return ".".join(mark + part.replace(mark, mark * 2) + mark for part in parts)
