"""`SqlColumns` reads a table's raw columns as `predict` reads a file's. Encoders build on it."""

import math
import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.cells.text import normalize_number
from guagua_py.data.table.schema import Schema
from guagua_py.models.exports.sql import expressions
from guagua_py.models.exports.sql.dialects import SPACES
from guagua_py.models.exports.sql.expressions import case, literal
from guagua_py.models.exports.sql.query import SqlQuery

_NUMBER = "[-+]?[0-9]{1,15}([.][0-9]+)?(e[-+]?[0-9]{1,2})?"
"""A code is written like this in a file, or by an engine that casts a DOUBLE or a DECIMAL to text."""
_DAY_S = 86_400


class SqlColumns:
    """It is the `SqlBuilder` of one model, which may share its query with others."""

    literal = staticmethod(expressions.literal)
    case = staticmethod(expressions.case)
    clip = staticmethod(expressions.clip)
    steps = staticmethod(expressions.steps)
    interpolation = staticmethod(expressions.interpolation)

    def __init__(self, query: SqlQuery, schema: Schema, dtype: str) -> None:
        self.dtype = dtype
        self._query = query
        self._dialect = query.dialect
        self._schema = schema
        self._columns = {column.name: column for column in schema.columns}
        self._categories: dict[str, str] = {}

    def named(self, expression: str) -> str:
        return self._query.named(expression)

    def raw_number(self, name: str) -> str:
        """Return a number, or a date's days, in double precision and with NULL for a missing value."""
        double = self._dialect.double
        if self._columns[name].kind == "date":
            seconds = self._dialect.seconds_since_1970(self._query.column(name, "TIMESTAMP"))
            values = f"CAST({seconds} AS {double}) / {literal(_DAY_S)}"
        else:
            raw = self._query.column(name, double)
            # NaN fails this test, both where it compares with nothing and where it is the largest number.
            tests = [f"ABS({raw}) <= {literal(float(np.finfo(self.dtype).max))}"]
            tests += [f"{raw} <> {literal(code)}" for code in self._missing_codes]
            values = f"CASE WHEN {' AND '.join(tests)} THEN {raw} END"
        return self.named(f"COALESCE({values}, {literal(0)})" if self._schema.gaps == "zero" else values)

    def number(self, name: str) -> str:
        values = self.raw_number(name)
        if offset := self._columns[name].offset:
            values = f"{values} - {literal(offset)}"
        if self.dtype == "float32":
            values = f"CAST(CAST({values} AS {self._dialect.float32}) AS {self._dialect.double})"
        return self.named(values)

    def category(
        self, name: str, by_spelling: Mapping[str, int], by_value: Mapping[str, int], default: int
    ) -> str:
        if name not in self._categories:
            self._categories[name] = self.named(self._category(name, by_spelling, by_value, default))
        return self._categories[name]

    def table(self, numbers: str, values: Mapping[int, float], default: float) -> str:
        results = {number: literal(value) for number, value in values.items()}
        return expressions.lookup(numbers, results, literal(default))

    @property
    def _missing_codes(self) -> list[float]:
        """`input.missing` may list numbers."""
        numbers = map(float, filter(Notation(".", ()).is_number, self._schema.missing_words))
        return sorted(set(filter(math.isfinite, numbers)))

    def _category(
        self, name: str, by_spelling: Mapping[str, int], by_value: Mapping[str, int], default: int
    ) -> str:
        dialect = self._dialect
        cells = f"COALESCE({self._query.column(name, dialect.string)}, '')"
        text = self.named(f"LOWER(TRIM({dialect.with_single_spaces(cells)}))")
        codes = {value: n for value, n in by_value.items() if n != default and _is_number(value)}
        otherwise = str(default)
        if codes:
            value = self.named(
                f"CASE WHEN {dialect.matches(text, _NUMBER)} THEN CAST({text} AS {dialect.double}) END"
            )
            branches = [(f"{value} = {literal(float(code))}", str(n)) for code, n in codes.items()]
            otherwise = case(branches, otherwise)
        listed = [
            (f"{text} = {dialect.text(spelling)}", str(number))
            for spelling, number in _folded(by_spelling).items()
            if not _is_number(spelling) or codes.get(normalize_number(spelling)) != number
        ]
        return case(listed, otherwise)


def folded_in_sql(cell: str) -> str:
    return _with_single_spaces(cell).lower()


def _with_single_spaces(cell: str) -> str:
    return re.sub(SPACES, " ", cell).strip(" ")


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(_NUMBER, text))


def _folded(by_spelling: Mapping[str, int]) -> dict[str, int]:
    """Fold the spellings as the query does. Engines lower a final sigma and a dotted I in two ways."""
    spellings = list(map(_with_single_spaces, by_spelling))
    letter_by_letter = pc.utf8_lower(pa.array(spellings, pa.string())).to_pylist()
    folded = dict(zip(map(str.lower, spellings), by_spelling.values(), strict=True))
    for spelling, number in zip(letter_by_letter, by_spelling.values(), strict=True):
        folded.setdefault(spelling, number)
    return folded
