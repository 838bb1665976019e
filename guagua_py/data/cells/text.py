"""This module turns cells into text, and normalizes it so that equal categories and keys compare equal."""

import math
import re
import unicodedata
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from guagua_py.data.cells.numbers_and_missing import format_number
from guagua_py.errors import DataError

_DECIMAL = re.compile(r"[-+]?[0-9]{1,15}([.,][0-9]+)?(e[-+][0-9]+)?")


def fold_text(cell: str) -> str:
    """Remove the differences of letter case, spacing and Unicode form."""
    cell = unicodedata.normalize("NFKC", cell).casefold()
    return " ".join(cell.split())


def normalize_text(cell: str) -> str:
    """Fold the text, and write a number in one way."""
    return normalize_number(fold_text(cell))


def normalize_number(cell: str) -> str:
    """Write a number in one way, and leave any other folded text as it is."""
    if cell.isascii() and cell.isdigit():
        return cell.lstrip("0") or "0"
    if _DECIMAL.fullmatch(cell):
        return format_number(float(cell.replace(",", ".")))
    return cell


def normalize_column(cells: pa.Array) -> pa.Array:
    """Apply `normalize_text` to every cell."""

    def normalize(distinct: pa.Array) -> pa.Array:
        return pa.array(map(normalize_text, distinct.to_pylist()), pa.string())

    return map_distinct(cells, normalize)


def as_text(cells: pa.Array) -> pa.Array:
    """Cast a column of any simple type to text. NaN becomes null."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:
        raise DataError(
            f"a column of type {cells.type} cannot be read; leave it out with input.ignore"
        ) from None


def sample_text(cells: pa.Array) -> list[str]:
    """Return cells as the trimmed text that their kind is inferred from, or none if they have no text."""
    if pa.types.is_floating(cells.type):
        # With its point, a float is taken for neither an id nor a date.
        return ["" if value is None or math.isnan(value) else repr(value) for value in cells.to_pylist()]
    try:
        return [(cell or "").strip() for cell in as_text(cells).to_pylist()]
    except (DataError, UnicodeError):
        return []


def is_text_type(arrow_type: pa.DataType) -> bool:
    """Return whether a type holds text. Some writers store their text as plain bytes."""
    if pa.types.is_dictionary(arrow_type):
        arrow_type = arrow_type.value_type
    text_types = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())
    return arrow_type in text_types


def map_distinct(cells: pa.Array, transform: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Transform a column, with the work done once for each distinct value."""
    encoded = pc.dictionary_encode(cells)
    return transform(encoded.dictionary).take(encoded.indices)
