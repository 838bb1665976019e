"""Where one delimited file's rows start, and in which order it has the columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from guagua_py.data.cells.text import Notation
from guagua_py.data.columns.column import Column, column_names
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.lines import Place
from guagua_py.data.formats.delimited.dialect import (
    MAX_TITLE_LINES,
    Dialect,
    count_titles,
    first_lines,
    names_match,
)
from guagua_py.errors import DataError, listing, quoted


@dataclass(frozen=True)
class FileHeader:
    data_offset: int
    title_lines: int
    dialect: Dialect
    columns: Sequence[Column]


def read_header(file: InputFile, dialect: Dialect, columns: Sequence[Column]) -> FileHeader:
    if dialect.is_fixed:
        return FileHeader(0, 0, dialect, columns)
    lenient = Notation(".,", dialect.notation.missing_words)
    lines = []
    rows: list[list[str]] = []
    for line in islice(first_lines(file), MAX_TITLE_LINES * 4):
        if not any(cells := dialect.separator.cells(line.text)):
            continue
        if dialect.header_lines and names_match(cells, dialect.header or (), lenient):
            own = replace(dialect, width=len(cells), header=tuple(cells))
            return FileHeader(line.end, len(rows), own, _rearranged(columns, dialect, cells, line.place))
        lines.append(line)
        rows.append(cells)
        is_data = len(cells) == dialect.width < 2 * sum(map(bool, cells)) and any(
            map(lenient.is_number, cells)
        )
        if is_data or len(rows) == MAX_TITLE_LINES:
            break
    titles = count_titles(rows, dialect.width, lenient)
    return FileHeader(lines[titles - 1].end if titles else 0, titles, dialect, columns)


def _rearranged(columns: Sequence[Column], dialect: Dialect, header: list[str], place: Place) -> list[Column]:
    expected = column_names(dialect.header or ())
    names = [expected[column.position or 0] for column in columns]
    positions = {name.lower(): position for position, name in enumerate(column_names(header))}
    if absent := [quoted(name) for name in names if name.lower() not in positions]:
        raise DataError(
            f"{place}: this header lacks {listing(absent)}, which other files have; "
            "add the column, or leave it out with input.ignore"
        )
    return [
        replace(column, position=positions[name.lower()]) for column, name in zip(columns, names, strict=True)
    ]
