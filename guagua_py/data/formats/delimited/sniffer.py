"""The sniffer finds the dialect of delimited files from their first lines."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from guagua_py.config.job import InputSettings
from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.columns.column import MAX_COLUMNS
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.lines import Line, first_lines
from guagua_py.data.formats.delimited.dialect import Dialect
from guagua_py.data.formats.delimited.header import (
    MAX_TITLE_LINES,
    count_titles,
    find_header_row,
    read_header_file,
    width_of_uneven_header,
)
from guagua_py.data.formats.delimited.quoting import Quoting, Rewriter, find_quoting
from guagua_py.data.formats.delimited.separator import Separator, find_separator, unclosed_quote, usual_width
from guagua_py.data.formats.delimited.summary_lines import SummaryFinder
from guagua_py.errors import ConfigError, DataError, quoted

_SAMPLE_LINES = 1000
_SAMPLE_BYTES = 256 << 10
_SAMPLE_BYTES_OF_LONG_LINES = 8 << 20
_LINES_PAST_TITLES = MAX_TITLE_LINES * 2
_ENOUGH_LINES = 10

_FRACTION = re.compile(r"[-+]?\d*([.,])\d+(?:[eE][-+]?\d+)?")
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class SniffedFile:
    """The first rows of one file showed this dialect."""

    dialect: Dialect
    file: InputFile
    rows: list[list[str]]
    row_bytes: float
    notices: list[str]


class _Row(NamedTuple):
    line: Line
    cells: list[str]


def sniff(
    files: Sequence[InputFile], settings: InputSettings, known_names: Collection[str] = ()
) -> SniffedFile:
    """Find the dialect. A row that holds `known_names` is a header, whatever else it holds."""
    if settings.width and settings.header not in ("auto", False):
        raise ConfigError(
            "input.width is for rows of numbers without a header; leave one of the two keys out"
        )
    opening_lines, lines = _sample_lines(files)
    if settings.width:
        return _sniff_fixed_width(lines, settings, settings.width)
    sniffed = _sniff_table(lines, settings, known_names)
    if sniffed.dialect.header is None and opening_lines is not lines:
        # A file that was cut into parts has its one header in the first.
        return _sniff_table(opening_lines + lines, settings, known_names)
    return sniffed


def _sample_lines(files: Sequence[InputFile]) -> tuple[list[Line], list[Line]]:
    """Return lines of the first file, and of the first with enough of them: a part may be a header alone."""
    opening_lines: list[Line] = []
    longest: list[Line] = []
    for file in files:
        lines = _lines_of(file)
        if not opening_lines:
            opening_lines = lines
        if len(lines) > len(longest):
            longest = lines
        if len(longest) >= _ENOUGH_LINES:
            break
    if not longest:
        raise DataError("the input has no rows: its files are empty")
    if b"\0" in longest[0].text:
        place = longest[0].place
        raise DataError(f"{place}: this is not {place.file.encoding} text; set input.encoding")
    return opening_lines, longest


def _lines_of(file: InputFile) -> list[Line]:
    lines = []
    for line in islice(first_lines(file), _SAMPLE_LINES):
        lines.append(line)
        limit_bytes = _SAMPLE_BYTES if len(lines) > _LINES_PAST_TITLES else _SAMPLE_BYTES_OF_LONG_LINES
        if line.end > limit_bytes:
            break
    return lines


def _sniff_fixed_width(lines: Sequence[Line], settings: InputSettings, width: int) -> SniffedFile:
    separator = _separator_of(lines, settings)
    rows = [row.cells[:width] for row in _split_lines(lines, separator) if len(row.cells) >= width]
    decimal_mark = "," if settings.decimal == "," else "."
    notation = Notation(decimal_mark, settings.missing)
    dialect = Dialect(separator, notation, width, header=None, has_header_lines=False, is_fixed_width=True)
    return SniffedFile(dialect, lines[0].place.file, rows, _mean_line_bytes(lines), [])


def _sniff_table(
    lines: Sequence[Line],
    settings: InputSettings,
    known_names: Collection[str],
    header_width: int | None = None,
) -> SniffedFile:
    file = lines[0].place.file
    separator = _separator_of(lines, settings)
    rows = _split_lines(lines, separator)
    if not rows:
        raise DataError(f"{file.name} has no rows, only separators")
    width = header_width or usual_width([row.cells for row in rows])
    if width > MAX_COLUMNS:
        raise DataError(f"{file.name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}")

    texts = [line.text for line in lines]
    quoting = find_quoting(texts, separator.text, width, settings)
    if quoting != separator.quoting:
        separator = replace(separator, quoting=quoting)
        rows = _split_lines(lines, separator)
    _refuse_many_unclosed_quotes(lines, separator, width)

    lenient = Notation(".,", settings.missing)
    may_have_summary_lines = settings.reading_version > 1
    if may_have_summary_lines:
        finder = SummaryFinder(lines[-1].place.file, separator, width, lenient)
        rows = rows[: len(rows) - finder.count_at_end([row.line for row in rows])]
    table = [row.cells for row in rows]
    header = read_header_file(file, settings, separator, width)
    header_row = None
    if settings.header is not False:
        is_certain = settings.header is True
        header_row = find_header_row(
            table,
            width,
            lenient,
            header or known_names,
            is_certain,
            counts_empty_columns=settings.reading_version == 1,
        )
        if not header and not header_width and settings.reading_version > 1:
            header_width = width_of_uneven_header(table, header_row, lenient, known_names, is_certain)
            if header_width:  # the rows that differ from it are then bad rows, each with its line
                return _sniff_table(lines, settings, known_names, header_width)
    if header_row is None:
        title_count = count_titles(table, width, lenient)
        first_data_row = title_count
    else:
        title_count = header_row
        first_data_row = header_row + 1
        header = header or tuple(table[header_row])
    body = [row for row in rows[first_data_row:] if len(row.cells) == width]

    decimal_mark = _find_decimal_mark(body, separator) if settings.decimal == "auto" else settings.decimal
    has_header_lines = header is not None and settings.header is not False
    notation = Notation(decimal_mark, settings.missing)
    dialect = Dialect(
        separator, notation, width, header, has_header_lines, may_have_summary_lines=may_have_summary_lines
    )
    titles = [row.line for row in rows[:title_count]]
    notices = [f"{line.place}: skipped as a title: {quoted(line.text.decode())}" for line in titles]
    if settings.reading_version == 1 and settings.escape == "auto":
        notices += _misread_escapes(lines, separator)
    if quoting.may_be_unquoted:
        notices += _doubtful_quotes(body, separator)
    return SniffedFile(dialect, file, [row.cells for row in body], _mean_line_bytes(lines), notices)


def _separator_of(lines: Sequence[Line], settings: InputSettings) -> Separator:
    if settings.separator != "auto":
        return Separator.under(settings.separator, settings)
    return find_separator([line.text for line in lines[:_LINES_PAST_TITLES]], settings)


def _misread_escapes(lines: Sequence[Line], separator: Separator) -> list[str]:
    rewriter = Rewriter(Quoting(spark_escapes='"'), separator.text)
    places = [line.place for line in lines if rewriter.is_sparks(line.text)]
    fault = "a quote after a backslash is misread under input.reading_version=1; train afresh to mend that"
    return [f"{place}: {fault}" for place in places[:1]]


def _doubtful_quotes(rows: Sequence[_Row], separator: Separator) -> list[str]:
    """A writer that quotes does so for a value always or never, so a value in both forms may be two."""
    if not any(b'"' in row.line.text for row in rows):
        return []
    bare = set()
    enclosed: dict[tuple[int, str], Line] = {}
    for line, cells in rows:
        for position, (written, cell) in enumerate(
            zip(line.text.decode().split(separator.text), cells, strict=False)
        ):
            if written == cell:
                bare.add((position, cell))
            elif cell and written == f'"{cell}"':
                enclosed.setdefault((position, cell), line)
    notices = [
        f"{line.place}: {quoted(cell)} in column {position} is taken as the same value with quotes and "
        "without; if the quotes are part of it, set input.quote=none"
        for (position, cell), line in enclosed.items()
        if (position, cell) in bare
    ]
    return notices[:1]


def _split_lines(lines: Sequence[Line], separator: Separator) -> list[_Row]:
    """Cut lines into cells, and drop those that hold only separators."""
    rows = [_Row(line, separator.cells(line.text)) for line in lines]
    return [row for row in rows if any(row.cells)]


def _mean_line_bytes(lines: Sequence[Line]) -> float:
    return lines[-1].end / len(lines)


def _refuse_many_unclosed_quotes(lines: Sequence[Line], separator: Separator, width: int) -> None:
    unclosed = [
        line
        for line in lines
        if not separator.quotes_close(separator.normalize(line.text, width).rstrip(b"\n"))
    ]
    if len(unclosed) * 4 > len(lines):  # they are too many to tell the table's shape from the rest
        raise DataError(str(unclosed_quote(unclosed[0].place)))


def _find_decimal_mark(body: Sequence[_Row], separator: Separator) -> str:
    """Return the mark that most fractions have, or ask where it could be a thousands separator."""
    # With semicolons, a late 38.678 is then a bad value, rather than a thousandth of itself.
    usual_mark = "," if separator.text == ";" else "."
    if usual_mark == "." and not any("," in cell for row in body for cell in row.cells):
        return "."
    fractions: dict[str, list[tuple[str, Line]]] = {".": [], ",": []}
    for line, cells in body:
        for cell in cells:
            if match := _FRACTION.fullmatch(cell):
                fractions[match[1]].append((cell, line))
    if not fractions["."] and not fractions[","]:
        return usual_mark
    mark = "," if len(fractions[","]) > len(fractions["."]) else "."
    if mark != usual_mark and all(_MAY_BE_THOUSANDS.fullmatch(cell) for cell, _ in fractions[mark]):
        cell, line = fractions[mark][0]
        raise DataError(
            f"{line.place}: the {mark!r} in {cell} may be a decimal mark or a thousands separator; "
            f"set input.decimal={mark!r} for the first, or save the file without thousands separators"
        )
    return mark
