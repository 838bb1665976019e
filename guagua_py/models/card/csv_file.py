"""scorecard.csv has a row for each bin. Edited and given back, it fixes the bins."""

import codecs
import csv
import io
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from guagua_py.data.cells.dates import parse_date
from guagua_py.data.cells.spreadsheets import without_formula
from guagua_py.errors import ConfigError, quoted
from guagua_py.models.card.description import MISSING, OTHER, SPECIAL
from guagua_py.models.card.table import CardTable
from guagua_py.storage import store_for

BASE = "base points"

_HEADER = ("column", "bin", "points", "rows", "share", "rate", "woe", "iv", "coefficient", "standard_error")
_SEPARATORS = ",;\t|"
_PART = re.compile(
    rf"""\s*(?:
        \(\s*(?P<low>[^,;\s]+)\s*[,;]\s*(?P<high>[^,;\s\])]+)\s*(?P<end>[\])])
        | {SPECIAL}\s+(?P<code>[^,;\s]+)
        | (?P<text>"(?:[^"\\]|\\.)*")
        | [“„”](?P<typed>[^“”"]*)[”“"]  # a spreadsheet curls the quotes that one types
        | (?P<word>{MISSING}|{OTHER})
    )\s*(?:[,;]|\Z)""",
    re.VERBOSE | re.IGNORECASE,
)
_FORMS = f'write bins like (25, 40], {SPECIAL} -999, "a category", {OTHER} or {MISSING}, joined by commas'


@dataclass
class EditedBin:
    """A row of the file names a column, and the values that one of its bins holds."""

    place: str
    """It is file:line."""
    column: str
    intervals: list[tuple[float, float]] = field(default_factory=list)
    special: list[float] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    words: list[str] = field(default_factory=list)


def card_csv(card: CardTable) -> bytes:
    """The byte order mark tells Excel that the text is UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_HEADER)
    base = card["base"]
    writer.writerow(
        ["", BASE, base["points"], *[""] * 5, *_short(base["coefficient"], base["standard_error"])]
    )
    for column in card["columns"]:
        name = without_formula(column["name"])
        regression = _short(column["coefficient"], column["standard_error"])
        for each in column["bins"]:
            figures = _short(each["share"], each["rate"], each["woe"], each["iv"])
            writer.writerow([name, each["label"], each["points"], each["rows"], *figures, *regression])
    return text.getvalue().encode("utf-8-sig")


def read_bins(address: str) -> list[EditedBin]:
    rows = _rows(_text_at(address), address)
    _, header = next(rows)
    positions = [_folded(header).index(name) for name in ("column", "bin")]
    bins = []
    for line, cells in rows:
        column, label = (cells[position] if position < len(cells) else "" for position in positions)
        place = f"{address}:{line}"
        if not column.strip() and label.strip().lower() in ("", BASE):
            continue
        if not column.strip():
            raise ConfigError(f"{place}: the bin {quoted(label)} has no column; name it in every row")
        bins.append(_parsed(label.strip(), EditedBin(place, column)))
    if not bins:
        raise ConfigError(f"{address} has no bins; keep the rows of at least one column")
    return bins


def _short(*figures: float | None) -> list[str]:
    return ["" if figure is None else f"{figure:.6g}" for figure in figures]


def _text_at(address: str) -> str:
    try:
        content = store_for(address).read_small(address)
    except OSError as error:
        raise ConfigError(f"scorecard.bins: cannot read {address}: {error.strerror}") from None
    if content is None:
        raise ConfigError(f"scorecard.bins: there is no file at {address}; name an edited scorecard.csv")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:  # Excel's plain CSV
        return content.decode("cp1252", "replace")


def _rows(text: str, address: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the header and the rows below it, each with its first line."""
    lines = io.StringIO(text, newline="").readlines()
    skipped, separator = _find_header(lines, address)
    reader = csv.reader(lines[skipped:], delimiter=separator)
    line = skipped + 1
    try:
        for cells in reader:
            yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ConfigError(f"{address}:{line}: {error}; save the file as CSV again") from None


def _find_header(lines: list[str], address: str) -> tuple[int, str]:
    """Return how many lines stand above the header, such as a title or `sep=;`, and the separator."""
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            if {"column", "bin"} <= set(_folded(line.replace('"', "").split(separator))):
                return number, separator
    raise ConfigError(
        f"{address}:1: no header has the names column and bin; give an edited scorecard.csv, saved as CSV"
    )


def _folded(header: list[str]) -> list[str]:
    return [cell.strip().strip('"').lower() for cell in header]


def _parsed(label: str, found: EditedBin) -> EditedBin:
    position = 0
    while position < len(label) or not label:
        part = _PART.match(label, position)
        if not part:
            raise ConfigError(f"{found.place}: cannot read the bin {quoted(label[position:])}; {_FORMS}")
        position = part.end()
        if part["low"]:
            found.intervals.append(_interval(part, found.place))
        elif part["code"]:
            found.special.append(_value(part["code"], found.place))
        elif part["word"]:
            found.words.append(part["word"].lower())
        else:
            found.categories.append(_category(part, found.place))
    return found


def _interval(part: re.Match[str], place: str) -> tuple[float, float]:
    low, high = _value(part["low"], place), _value(part["high"], place)
    text = quoted(part[0].strip(" ,;"))
    if low >= high:
        raise ConfigError(f"{place}: the bin {text} holds no value; write the lower bound first")
    if part["end"] == ")" and high < math.inf:
        raise ConfigError(f"{place}: the bin {text} must hold its upper bound; end it with ]")
    return low, high


def _value(text: str, place: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = parse_date(text, "ymd")
    if math.isnan(value):
        raise ConfigError(f"{place}: {quoted(text)} is no number or date; write it like 2.5 or 2026-01-31")
    return value + 0.0


def _category(part: re.Match[str], place: str) -> str:
    if part["text"] is None:
        return part["typed"]
    try:
        return str(json.loads(part["text"], strict=False))
    except ValueError:
        raise ConfigError(f"{place}: cannot read {quoted(part['text'])}; write a backslash twice") from None
