"""`input.where`: comparisons of columns with constants, as in SQL. It is parsed, and never run as code."""

import ast
import math
import re
from collections.abc import Callable
from functools import reduce
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from guagua_py.data.cells.dates import is_date, parse_date
from guagua_py.data.cells.text import fold
from guagua_py.errors import ConfigError, quoted

MAX_CHARACTERS = 100_000

Reading = Literal["number", "date", "text"]
Lookup = Callable[[str, Reading], pa.Array | None]
"""A column by its lower-case name, read as the constant beside it asks; None if it is not known."""

_TOKEN = re.compile(r"""'(?:[^']|'')*'|"[^"]*"|`[^`]*`|<>|[<>!=]=|=|\d[\w.]*|\w+|\s+|#""")
_WORDS = {
    "and": "and",
    "or": "or",
    "not": "not",
    "in": "in",
    "is": "is",
    "null": "None",
    "=": "==",
    "<>": "!=",
}
_WORDS |= {"true": "'true'", "false": "'false'", "#": "?"}
_COMPARISONS: dict[type, str] = {
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_UNKNOWN = pa.nulls(1, pa.bool_())[0]  # pa.scalar would import pandas


class Condition:
    def __init__(self, text: str) -> None:
        self.columns: list[str] = []
        try:
            if len(text) > MAX_CHARACTERS:
                raise ValueError(f"it is longer than {MAX_CHARACTERS:,} characters")
            self._tree = ast.parse(_TOKEN.sub(self._as_python, text).strip(), mode="eval").body
            self.holds(lambda *_: None)
        except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError) as error:
            cause = str(error) if isinstance(error, ValueError) else "it cannot be parsed"
            raise ConfigError(
                f"input.where is {quoted(text)}: {cause}; "
                "write it like amount > 0 and country in ('DE', 'FR') and dt >= '2026-01-01'"
            ) from None

    def holds(self, lookup: Lookup) -> pa.Array | pa.Scalar:
        """Null where a value is missing or a column is not known."""
        return self._truth(self._tree, lookup)

    def _as_python(self, match: re.Match[str]) -> str:
        token = match[0]
        if token[0] in "'\"":
            return repr(token[1:-1].replace("''", "'"))
        if token.lower() in _WORDS or token.isspace():
            return _WORDS.get(token.lower(), " ")
        if token[0].isdigit() or token[0] in "<>!=":
            return token
        self.columns.append(token.strip("`").lower())
        return f" c{len(self.columns) - 1} "

    def _truth(self, node: ast.expr, lookup: Lookup) -> Any:
        match node:
            case ast.BoolOp(operator, parts):
                join = pc.and_kleene if isinstance(operator, ast.And) else pc.or_kleene
                return reduce(join, [self._truth(part, lookup) for part in parts])
            case ast.UnaryOp(ast.Not(), part):
                return pc.invert(self._truth(part, lookup))
            case ast.Compare(ast.Name(name), [operator], [right]):
                return self._compare(self.columns[int(name[1:])], operator, right, lookup)
        raise ValueError("each test needs a column on the left and a constant on the right")

    def _compare(self, column: str, operator: ast.cmpop, right: ast.expr, lookup: Lookup) -> Any:
        if isinstance(operator, ast.Is | ast.IsNot):
            if not (isinstance(right, ast.Constant) and right.value is None):
                raise ValueError("`is` goes with null")
            values = lookup(column, "text")
            truth = _UNKNOWN if values is None else values.is_null()
        elif isinstance(operator, ast.In | ast.NotIn):
            readings, constants = zip(*map(_constant, getattr(right, "elts", None) or [right]), strict=True)
            if len(set(readings)) > 1:
                raise ValueError("a list mixes numbers, dates and text")
            values = lookup(column, readings[0])
            truth = (
                _UNKNOWN
                if values is None
                else pc.if_else(values.is_null(), None, pc.is_in(values, pa.array(constants)))
            )
        else:
            reading, constant = _constant(right)
            values = lookup(column, reading)
            truth = (
                _UNKNOWN
                if values is None
                else pc.call_function(_COMPARISONS[type(operator)], [values, constant])
            )
        return pc.invert(truth) if isinstance(operator, ast.IsNot | ast.NotIn) else truth


def _constant(node: ast.expr) -> tuple[Reading, float | str]:
    match node:
        case ast.Constant(int(number) | float(number)):
            return "number", float(number)
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
            return "number", -float(number)
        case ast.Constant(str(text)) if not math.isnan(days := parse_date(text)):
            return "date", days
        case ast.Constant(str(text)) if not is_date(text):
            return "text", fold(text)
    raise ValueError("text goes in quotes, and so do dates, year first")
