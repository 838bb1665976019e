"""How a delimited file is written: its separator, decimal mark and header, found from the first rows."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from guagua_py.config.job import InputSettings
from guagua_py.data.cells.dates import is_date
from guagua_py.data.cells.text import Notation
from guagua_py.data.files.input_files import InputFile, single_file
from guagua_py.data.files.lines import Place, read_chunks
from guagua_py.data.files.splits import whole
from guagua_py.data.formats.delimited.separator import (
    SEPARATORS,
    UNCLOSED_QUOTE,
    Separator,
    find_separator,
    usual_width,
)
from guagua_py.errors import ConfigError, DataError, quoted

MAX_COLUMNS = 100_000
MAX_TITLE_LINES = 30

_SAMPLE_LINES = 1000
_SAMPLE_BYTES = 256 << 10


@dataclass(frozen=True)
class Line:
    text: bytes
    place: Place
    end: int
    """The offset of the next line."""


@dataclass(frozen=True)
class Dialect:
    separator: Separator
    notation: Notation
    width: int
    header: tuple[str, ...] | None
    """The columns' names, from a header line or a header file."""
    header_lines: bool
    """Whether a file may start with a header line."""
    is_fixed: bool = False
    """Every line is a row of numbers, of which the first `width` count."""


@dataclass(frozen=True)
class FirstRows:
    """The first rows of one file, and what they showed."""

    dialect: Dialect
    file: InputFile
    rows: list[list[str]]
    row_bytes: float
    notices: list[str]


def first_lines(file: InputFile) -> Iterator[Line]:
    """A file's lines that are not blank."""
    for chunk in read_chunks(whole(file), chunk_bytes=32 << 10):
        end = chunk.offset
        stored = chunk.data.splitlines(keepends=True)
        for number, (line, text) in enumerate(zip(stored, chunk.utf8().splitlines(), strict=False)):
            end += len(line)
            if text.strip():
                yield Line(text, chunk.place(number), end)


def sniff(
    files: Sequence[InputFile], settings: InputSettings, known_names: Collection[str] = ()
) -> FirstRows:
    """A row that holds `known_names` is a header, whatever else it holds."""
    if settings.width and settings.header not in ("auto", False):
        raise ConfigError(
            "input.width is for rows of numbers without a header; leave one of the two keys out"
        )
    opening, lines = _sample(files)
    sample = _judge(lines, settings, known_names)
    if sample.dialect.header is None and not settings.width and opening is not lines:
        return _judge(opening + lines, settings, known_names)  # a file that was cut up has one header
    return sample


def _judge(lines: Sequence[Line], settings: InputSettings, known_names: Collection[str]) -> FirstRows:
    file = lines[0].place.file
    lenient = Notation(".,", settings.missing)
    automatic = settings.separator == "auto"
    separator = (
        find_separator([line.text for line in lines[: MAX_TITLE_LINES * 2]], lenient)
        if automatic
        else Separator(settings.separator)
    )
    rows = [(line, cells) for line in lines if any(cells := separator.cells(line.text))]
    if settings.width:
        notation = Notation("," if settings.decimal == "," else ".", settings.missing)
        first = [cells[: settings.width] for _, cells in rows if len(cells) >= settings.width]
        dialect = Dialect(separator, notation, settings.width, None, False, is_fixed=True)
        return FirstRows(dialect, file, first, lines[-1].end / len(lines), [])
    if not rows:
        raise DataError(f"{file.uri} has no rows, only separators")
    unclosed = [line for line in lines if not separator.quotes_close(separator.normalise(line.text))]
    if len(unclosed) * 4 > len(lines):  # too many to tell the table's shape from the rest
        raise DataError(f"{unclosed[0].place}: {UNCLOSED_QUOTE}")
    width = usual_width([cells for _, cells in rows])
    if width > MAX_COLUMNS:
        raise DataError(f"{file.uri} has {width:,} columns, and the limit is {MAX_COLUMNS:,}")

    header = _read_header_file(file, settings, separator, width)
    at = None
    if settings.header is not False:
        at = _find_header(
            [cells for _, cells in rows], width, lenient, header or known_names, settings.header is True
        )
    if at is None:
        titles = rows[: count_titles([cells for _, cells in rows], width, lenient)]
    else:
        titles, header = rows[:at], header or tuple(rows[at][1])
    body = [(line, cells) for line, cells in rows[len(titles) + (at is not None) :] if len(cells) == width]

    decimal = _find_decimal_mark(body, separator) if settings.decimal == "auto" else settings.decimal
    notation = Notation(decimal, settings.missing)
    dialect = Dialect(separator, notation, width, header, header is not None and settings.header is not False)
    notices = [f"{line.place}: skipped as a title: {quoted(line.text.decode())}" for line, _ in titles]
    row_bytes = lines[-1].end / len(lines)
    return FirstRows(dialect, file, [cells for _, cells in body], row_bytes, notices)


def count_titles(rows: Sequence[Sequence[str]], width: int, notation: Notation) -> int:
    """Without a header to mark the table's start, only leading rows that cannot be data are titles."""
    for count, cells in enumerate(rows[:MAX_TITLE_LINES]):
        is_lone_word = width > 2 and notation.is_word(cells[0]) and not any(cells[1:])
        if any(map(notation.is_number, cells)) or (len(cells) == width and not is_lone_word):
            return count
    return 0


def names_match(cells: Sequence[str], names: Collection[str], notation: Notation) -> bool:
    """Whether a row is a header with (most of) these names. Numbers among them prove nothing alone."""
    found, wanted = {cell.lower() for cell in cells}, {name.lower() for name in names}
    words = {name for name in wanted if notation.is_word(name)}
    return [cell.lower() for cell in cells] == [name.lower() for name in names] or (
        len(words & found) * 2 > len(words)
    )


def _sample(files: Sequence[InputFile]) -> tuple[list[Line], list[Line]]:
    """Lines of the first file, and of the first with enough to judge by: a part may hold a header alone."""
    opening: list[Line] = []
    best: list[Line] = []
    for file in files:
        lines: list[Line] = []
        for line in islice(first_lines(file), _SAMPLE_LINES):
            lines.append(line)
            if line.end > _SAMPLE_BYTES * (1 if len(lines) > MAX_TITLE_LINES * 2 else 32):
                break
        opening, best = opening or lines, max(best, lines, key=len)
        if len(best) >= 10:
            break
    if not best:
        raise DataError("the input has no rows: its files are empty")
    if b"\0" in best[0].text:
        raise DataError(
            f"{best[0].place}: this is not {best[0].place.file.encoding} text; set input.encoding"
        )
    return opening, best


def _find_header(
    rows: Sequence[Sequence[str]], width: int, notation: Notation, names: Collection[str], certain: bool
) -> int | None:
    """The first full row with words above columns of numbers, unless data comes first."""
    table = [cells for cells in rows if len(cells) == width][1 : MAX_TITLE_LINES * 3]
    columns = list(zip(*table, strict=True))
    numeric = [n for n, cells in enumerate(columns) if notation.holds_numbers(cells) and any(cells)]
    for index, cells in enumerate(rows[:MAX_TITLE_LINES]):
        if len(cells) != width:
            continue
        if names and names_match(cells, names, notation):
            return index
        if sum(map(bool, cells)) * 2 <= width:
            continue
        above = [cells[n] for n in numeric] if table else cells
        numbers = [cell for cell in above if notation.is_number(cell)]
        counts_columns = _counts_up(numbers) and not any(
            _counts_up([row[n] for n in numeric]) for row in table
        )
        if certain or counts_columns or (not numbers and any(map(notation.is_word, above))):
            return index
        if numbers or any(map(is_date, cells)):
            break
        if not numeric and _stands_out(cells, rows[index + 1 :]):
            return index
    return 0 if certain and len(rows[0]) == width else None


def _stands_out(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """In a table of words alone, a header's cells recur nowhere, while the others do."""
    columns = list(zip(*(row for row in below if len(row) == len(cells)), strict=True))
    telling = [
        n for n, column in enumerate(columns) if len(set(column)) * 3 <= len(column) or is_date(column[0])
    ]
    return bool(telling) and all(cells[n] not in columns[n] for n in telling)


def _counts_up(cells: Sequence[str]) -> bool:
    """Columns named 0, 1, 2, …, as a data frame without names is saved."""
    return len(cells) >= 5 and any(
        list(cells) == [str(n + first) for n in range(len(cells))] for first in (0, 1)
    )


def _read_header_file(
    data: InputFile, settings: InputSettings, separator: Separator, width: int
) -> tuple[str, ...] | None:
    if isinstance(settings.header, bool):
        return None
    automatic = settings.header == "auto"
    uri = posixpath.join(posixpath.dirname(data.uri), ".pig_header") if automatic else settings.header
    file = single_file(uri, data.encoding)
    lines = list(islice(first_lines(file), MAX_COLUMNS + 1)) if file else []
    if not lines:
        if automatic:
            return None
        raise ConfigError(f"input.header: {uri} is missing or empty; give true, false or a header file")
    readings = [each.cells(lines[0].text) for each in (separator, *map(Separator, SEPARATORS))]
    for names in (*readings, [line.text.decode().strip() for line in lines]):
        if len(names) == width:
            return tuple(names)
    raise DataError(
        f"{uri} names {len(readings[0])} columns, but {data.uri} has {width}; "
        "correct it, or set input.header=false"
    )


def _find_decimal_mark(body: Sequence[tuple[Line, list[str]]], separator: Separator) -> str:
    fraction = re.compile(r"[-+]?\d*([.,])\d+(?:[eE][-+]?\d+)?")
    if separator.text != ";" and not any("," in cell for _, cells in body for cell in cells):
        return "."
    found = [(match, line) for line, cells in body for cell in cells if (match := fraction.fullmatch(cell))]
    if not found:  # a later 38.678 among semicolons is then a bad value, rather than a thousandth of itself
        return "," if separator.text == ";" else "."
    mark = "," if sum(match[1] == "," for match, _ in found) * 2 > len(found) else "."
    marked = [(match[0], line) for match, line in found if match[1] == mark]
    is_usual = (mark == ",") == (separator.text == ";")
    if (
        marked
        and not is_usual
        and all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell) for cell, _ in marked)
    ):
        cell, line = marked[0]
        raise DataError(
            f"{line.place}: the {mark!r} in {cell} may be a decimal mark or a thousands separator; "
            f"set input.decimal={mark!r} for the first, or save the file without thousands separators"
        )
    return mark
