"""Where one file's rows start, and in which order it has the columns."""

from dataclasses import dataclass, replace
from itertools import islice

from guagua_py.data.cells import Notation
from guagua_py.data.dialect import MAX_TITLE_LINES, count_titles, first_lines, names_match
from guagua_py.data.files import InputFile
from guagua_py.data.layout import Column, Layout, column_names
from guagua_py.errors import DataError, listing, quoted


@dataclass(frozen=True)
class Heading:
    data_offset: int
    title_lines: int
    layout: Layout
    """The job's layout, with this file's width and positions."""


def read_heading(file: InputFile, layout: Layout) -> Heading:
    dialect = layout.dialect
    lenient = Notation(".,", dialect.notation.missing_words)
    lines = []
    rows: list[list[str]] = []
    for line in islice(first_lines(file), MAX_TITLE_LINES * 4):
        if not any(cells := dialect.separator.cells(line.text)):
            continue
        if dialect.header_lines and names_match(cells, dialect.header or (), lenient):
            return Heading(line.end, len(rows), _rearranged(layout, cells, str(line.place)))
        lines.append(line)
        rows.append(cells)
        is_data = len(cells) == dialect.width < 2 * sum(map(bool, cells)) and any(
            map(lenient.is_number, cells)
        )
        if is_data or len(rows) == MAX_TITLE_LINES:
            break
    titles = count_titles(rows, dialect.width, lenient)
    return Heading(lines[titles - 1].end if titles else 0, titles, layout)


def _rearranged(layout: Layout, header: list[str], place: str) -> Layout:
    expected = column_names(layout.dialect.header or ())
    positions = {name.lower(): position for position, name in enumerate(column_names(header))}
    used = [column for column in layout.columns if column.role != "ignored"]
    if absent := [
        expected[column.position] for column in used if expected[column.position].lower() not in positions
    ]:
        raise DataError(
            f"{place}: this header lacks {listing(map(quoted, absent))}, which other files have; "
            "add the column, or leave it out with input.ignore"
        )
    columns: list[Column] = [
        replace(column, position=positions[expected[column.position].lower()]) for column in used
    ]
    dialect = replace(layout.dialect, width=len(header), header=tuple(header))
    return replace(layout, dialect=dialect, columns=tuple(columns))
