"""This module finds the header of delimited text, and the title lines above it.

The master looks for a header in the first rows, or in a header file. Each worker then finds where the rows
of its own file start, and in which order that file has the columns.
"""

import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING

from guagua_py.config.job import InputSettings
from guagua_py.data.cells.dates import is_date
from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.columns.column import MAX_COLUMNS, Column, column_names
from guagua_py.data.columns.parts import PartDifferences, compare_part
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.lines import Place, first_lines
from guagua_py.data.files.listing import single_file
from guagua_py.data.formats.delimited.dialect import Dialect
from guagua_py.data.formats.delimited.separator import SEPARATORS, Separator
from guagua_py.errors import ConfigError, DataError

if TYPE_CHECKING:
    from guagua_py.data.columns.layout import Layout

MAX_TITLE_LINES = 30


@dataclass(frozen=True)
class FileHeader:
    """One file's rows start at `data_offset`. Its dialect has the file's own header line, if there is one."""

    data_offset: int
    title_lines: int
    dialect: Dialect
    place: Place | None = None
    """The header line stands here."""


def find_columns(
    file: InputFile, header: FileHeader, usual: Dialect, layout: "Layout"
) -> tuple[list[Column], PartDifferences]:
    """Return the columns to read at their positions in one file, and how that file differs from others."""
    usual_names = column_names(usual.header or [""] * usual.width)
    names = column_names(header.dialect.header or ()) if header.place else usual_names
    positions = {name.lower(): position for position, name in enumerate(names)}
    found = []
    absent = []
    for column in layout.stored_columns:
        usual_position = column.position or 0
        name = usual_names[usual_position] if usual_position < usual.width else column.name
        if name.lower() in positions:
            found.append(replace(column, position=positions[name.lower()]))
        else:
            absent.append(replace(column, name=name))
    source = f"{header.place}: this header" if absent and header.place else file.name
    return found, compare_part(names, absent, layout, source)


def read_header(file: InputFile, dialect: Dialect) -> FileHeader:
    """Read the start of one file, whose header line may be absent or in another order."""
    if dialect.is_fixed_width:
        return FileHeader(0, 0, dialect)
    lenient = Notation(".,", dialect.notation.missing_words)
    line_ends = []
    rows: list[list[str]] = []
    for line in islice(first_lines(file), MAX_TITLE_LINES * 4):
        cells = dialect.separator.cells(line.text)
        if not any(cells):
            continue
        if dialect.has_header_lines and _names_match(cells, dialect.header or (), lenient):
            file_dialect = replace(dialect, width=len(cells), header=tuple(cells))
            return FileHeader(line.end, len(rows), file_dialect, line.place)
        line_ends.append(line.end)
        rows.append(cells)
        is_data = _is_full_row(cells, dialect.width) and any(map(lenient.is_number, cells))
        if is_data or len(rows) == MAX_TITLE_LINES:
            break
    title_lines = count_titles(rows, dialect.width, lenient)
    data_offset = line_ends[title_lines - 1] if title_lines else 0
    return FileHeader(data_offset, title_lines, dialect)


def read_header_file(
    data_file: InputFile, settings: InputSettings, separator: Separator, width: int
) -> tuple[str, ...] | None:
    """Return the names in the file that `input.header` names, or in Pig's header file beside the data."""
    if isinstance(settings.header, bool):
        return None
    is_automatic = settings.header == "auto"
    uri = posixpath.join(posixpath.dirname(data_file.uri), ".pig_header") if is_automatic else settings.header
    file = single_file(uri, data_file.encoding)
    lines = list(islice(first_lines(file), MAX_COLUMNS + 1)) if file else []
    if not lines:
        if is_automatic:
            return None
        raise ConfigError(f"input.header: {uri} is missing or empty; give true, false or a header file")
    separators = [separator, *map(Separator, SEPARATORS)]
    candidates = [each.cells(lines[0].text) for each in separators]
    candidates.append([line.text.decode().strip() for line in lines])  # it may have one name a line
    for names in candidates:
        if len(names) == width:
            return tuple(names)
    raise DataError(
        f"{uri} names {len(candidates[0])} columns, but {data_file.name} has {width}; "
        "correct it, or set input.header=false"
    )


def find_header_row(
    rows: Sequence[Sequence[str]],
    width: int,
    notation: Notation,
    names: Collection[str],
    is_certain: bool,
    counts_empty_columns: bool,
) -> int | None:
    """Return the index of the first full row with words above columns of numbers, unless data comes first.

    A row that holds `names` is the header too. With `is_certain`, the user has said that there is one.
    """
    table = [cells for cells in rows if len(cells) == width]
    # A spreadsheet may save thousands of empty columns, which make no row less full.
    used_width = width if counts_empty_columns else sum(map(any, zip(*table, strict=True)))
    body = table[1 : MAX_TITLE_LINES * 3]
    numeric_positions = [
        position
        for position, column in enumerate(zip(*body, strict=True))
        if notation.holds_numbers(column) and any(column)
    ]
    numeric_body = ([row[position] for position in numeric_positions] for row in body)
    for index, cells in enumerate(rows[:MAX_TITLE_LINES]):
        if len(cells) != width:
            continue
        if names and _names_match(cells, names, notation):
            return index
        if sum(map(bool, cells)) * 2 <= used_width:
            continue
        if is_certain:
            return index
        above_numbers = [cells[position] for position in numeric_positions] if body else cells
        numbers = [cell for cell in above_numbers if notation.is_number(cell)]
        if numbers:
            is_numbered_header = _counts_up(numbers) and not any(map(_counts_up, numeric_body))
            return index if is_numbered_header else None
        if any(map(notation.is_word, above_numbers)):
            return index
        if any(map(is_date, cells)):
            return None
        if not numeric_positions and _stands_out(cells, rows[index + 1 :]):
            return index
    if is_certain and len(rows[0]) == width:
        return 0
    return None


def width_of_uneven_header(
    rows: Sequence[Sequence[str]],
    header_row: int | None,
    notation: Notation,
    names: Collection[str],
    is_certain: bool,
) -> int | None:
    """Return the width of a header that `find_header_row` has missed, as most rows have another width."""
    if header_row is not None and _names_match(rows[header_row], names, notation):
        return None
    for cells in rows[:MAX_TITLE_LINES][:header_row]:
        if len(cells) > 1 and _names_match(cells, names, notation):
            return len(cells)
    if is_certain and header_row is None and len(rows[0]) > 1:
        return len(rows[0])
    return None


def count_titles(rows: Sequence[Sequence[str]], width: int, notation: Notation) -> int:
    """Count the titles where no header marks the table's start: the leading rows that cannot be data."""
    for count, cells in enumerate(rows[:MAX_TITLE_LINES]):
        is_lone_word = width > 2 and notation.is_word(cells[0]) and not any(cells[1:])
        has_number = any(map(notation.is_number, cells))
        if has_number or (len(cells) == width and not is_lone_word):
            return count
    return 0


def _is_full_row(cells: Sequence[str], width: int) -> bool:
    """Return whether a row has the table's width, with more than half of its cells filled in."""
    filled = sum(map(bool, cells))
    return len(cells) == width and filled * 2 > width


def _names_match(cells: Sequence[str], names: Collection[str], notation: Notation) -> bool:
    """Return whether a row has most of these names, or nothing else. Numbers prove nothing alone."""
    found = [cell.lower() for cell in cells]
    wanted = [name.lower() for name in names]
    if found == wanted:
        return True
    words = {name for name in wanted if notation.is_word(name)}
    shared = len(words.intersection(found))
    return shared * 2 > len(words) or shared == len(found)


def _stands_out(cells: Sequence[str], rows_below: Sequence[Sequence[str]]) -> bool:
    """Recognise the header of a table of words alone: its cells recur nowhere, while the others do."""
    table = [row for row in rows_below if len(row) == len(cells)]
    columns = list(zip(*table, strict=True))
    telling_positions = [
        position
        for position, column in enumerate(columns)
        if len(set(column)) * 3 <= len(column) or is_date(column[0])
    ]
    if not telling_positions:
        return False
    return all(cells[position] not in columns[position] for position in telling_positions)


def _counts_up(cells: Sequence[str]) -> bool:
    """Return whether the cells are 0, 1, 2, … or 1, 2, 3, …, as a data frame without names is saved."""
    if len(cells) < 5 or cells[0] not in ("0", "1"):
        return False
    return all(cell == str(number) for number, cell in enumerate(cells, int(cells[0])))
