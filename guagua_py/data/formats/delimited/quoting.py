"""The parsers know one way of quoting, that of RFC 4180. This module rewrites lines that have another."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from guagua_py.config.job import InputSettings

_HIVE_SEPARATOR = "\x01"
_SEPARATORS_OF_HIVE_AND_PIG = (_HIVE_SEPARATOR, "\t")
_HIVE_NULL = b"\\N"

_NOTHING = "(?!)"
_GRAMMAR = {
    "letter": r"(?!{separator}).",
    "opening_quote": r'"(?<![^\r\n{last_of_gap}]")',
    "text_after_quotes": r'{opening_quote}(?:(?!"){letter})++" *+(?!"){letter}',
    # Nobody's text holds \x01, so a quote before one and a quote after it are no pair.
    "standard_quoted": r"{quote}(?:{quote}{quote}|(?!{quote})[^\x01])*+{quote}",
    "standard_cell": r"{standard_quoted}(?:(?= ){letter})*+|(?!{quote}){letter}*+",
    "standard_line": r"{standard_cell}(?:{gap}{standard_cell})*+",
    "spark_escaped": r"\\(?:\\|{quote})",
    "spark_cell": r"{quote}((?:\\.|(?!{quote})[^\\])*+){quote}",
    "spark_plain_cell": r'(?:(?!{quote}|"){letter})*+',
    "spark_line": r"(?:{spark_cell}|{spark_plain_cell})(?:{gap}(?:{spark_cell}|{spark_plain_cell}))*+",
    "escaped": r"{escape}(?:{escape}|{quote}|{separator})",
    "escaped_or_doubled": r"{escaped}|{quote}{quote}",
    "quoted": r"({quote})((?:{escaped_or_doubled}|(?!{quote}).)*+)({quote}?)",
    "cell": r"{quoted}?((?:{escaped}|{letter})*+)({gap}|$)",
    "cell_without_escapes": r"{quoted}?({letter}*+)({gap}|$)",
}


@dataclass(frozen=True)
class Quoting:
    """The defaults are those of RFC 4180: a cell may stand in double quotes, and doubles those within it.

    Each line is judged by itself, so a late one is read as it would be among the first.
    """

    quote: str = '"'
    escape: str = ""
    """The user has named this character. Like `quote`, it is empty for none."""
    spark_escapes: str = ""
    """A line with a backslash before one of these characters is read as Spark's, if Spark could write it."""
    has_doubled_quotes: bool = False
    """A line that may be of either kind is then not taken as Spark's."""
    may_be_unquoted: bool = False
    """A line whose quotes enclose no cells is read as Hive's, in which a quote is a letter like any other."""


def quoting_for(separator: str, settings: InputSettings) -> Quoting:
    """Return what the settings and the separator imply, before any line is looked at."""
    quote = {"auto": '"', "none": ""}.get(settings.quote, settings.quote)
    escape = "" if settings.escape in ("auto", "none", quote) else settings.escape
    if settings.reading_version == 1:
        return Quoting(quote, escape)
    spark_escapes = quote if settings.escape == "auto" else ""
    may_be_unquoted = _may_guess_quote(settings) and separator in _SEPARATORS_OF_HIVE_AND_PIG
    return Quoting(quote, escape, spark_escapes, may_be_unquoted=may_be_unquoted)


def find_quoting(lines: Sequence[bytes], separator: str, width: int, settings: InputSettings) -> Quoting:
    """Return the quoting of a table with these first lines."""
    quoting = quoting_for(separator, settings)
    if settings.reading_version == 1:
        return quoting
    rewriter = Rewriter(quoting, separator)
    sparks = list(filter(rewriter.is_sparks, lines))
    has_doubled_quotes = any(map(rewriter.has_doubled_quotes, lines))
    if sparks and not (has_doubled_quotes and all(map(rewriter.is_standard, sparks))):
        return replace(quoting, spark_escapes=quoting.quote + "\\", may_be_unquoted=False)
    quoting = replace(quoting, has_doubled_quotes=has_doubled_quotes)
    if _may_guess_quote(settings):
        return replace(quoting, may_be_unquoted=rewriter.seem_unquoted(lines, width))
    return quoting


def _may_guess_quote(settings: InputSettings) -> bool:
    return settings.quote == "auto" and not settings.multiline


class Rewriter:
    """A rewriter turns lines with one quoting into lines of RFC 4180, with the same separator."""

    def __init__(self, quoting: Quoting, separator: str) -> None:
        self._quoting = quoting
        self._separator = separator.encode()
        self._quote = quoting.quote.encode()
        self._escape = quoting.escape.encode()
        self._spark_marks = [f"\\{character}".encode() for character in quoting.spark_escapes]
        self._patterns = _Patterns(quoting, separator)

    def rewrite(self, text: bytes, width: int | None) -> bytes:
        """Rewrite whole lines. The count of cells in a row, if it is known, decides between two readings."""
        if not self._may_differ(text):
            return text
        lines = [self._rewrite_line(line, width) for line in text.splitlines()]
        return b"\n".join([*lines, b""])

    def is_sparks(self, line: bytes) -> bool:
        """Return whether a line has a backslash that escapes, and is in every other way as Spark writes."""
        return self._has_spark_mark(line) and bool(self._patterns["spark_line"].fullmatch(line))

    def is_standard(self, line: bytes) -> bool:
        """Return whether each cell that starts with a quote ends with it, and doubles those within."""
        return bool(self._patterns["standard_line"].fullmatch(line))

    def has_doubled_quotes(self, line: bytes) -> bool:
        """Return whether a line has a quote within a cell, and only RFC 4180 explains it."""
        if not self._quote or self._quote * 2 not in line:
            return False
        return self.is_standard(line) and not self._patterns["spark_line"].fullmatch(line)

    def seem_unquoted(self, lines: Sequence[bytes], width: int) -> bool:
        """Return whether a writer that never quotes may have written these lines."""
        opening = [line for line in lines if b'"' in line and self._patterns["opening_quote"].search(line)]
        standard = list(filter(self.is_standard, opening))
        if any(len(self._plain_cells(line)) > width for line in standard):
            return False
        if opening and standard == opening:
            return self._separator == _HIVE_SEPARATOR.encode()
        if self._quoting.may_be_unquoted:
            return True
        has_nulls = any(_HIVE_NULL in self._plain_cells(line) for line in lines if _HIVE_NULL in line)
        return has_nulls or any(self._patterns["text_after_quotes"].search(line) for line in opening)

    def _may_differ(self, text: bytes) -> bool:
        """Most text is ruled out by the search for a single byte, which costs next to nothing."""
        if self._has_escape(text):
            return True
        if self._quote != b'"':
            return b'"' in text or (bool(self._quote) and self._quote in text)
        return b'"' in text and (self._has_spark_mark(text) or self._may_have_letter_quote(text))

    def _has_escape(self, text: bytes) -> bool:
        return bool(self._escape and self._escape in text and self._patterns["escaped"].search(text))

    def _has_spark_mark(self, text: bytes) -> bool:
        return b"\\" in text and any(mark in text for mark in self._spark_marks)

    def _may_have_letter_quote(self, text: bytes) -> bool:
        return self._quoting.may_be_unquoted and bool(self._patterns["opening_quote"].search(text))

    def _rewrite_line(self, line: bytes, width: int | None) -> bytes:
        if not self._may_differ(line):
            return line
        if self.is_sparks(line) and not (self._quoting.has_doubled_quotes and self.is_standard(line)):
            return self._patterns["spark_cell"].sub(self._rewrite_spark_cell, line)
        if self._quote != b'"' or self._has_escape(line):
            return self._rewrite_as_set(line, width)
        if self._may_have_letter_quote(line) and not self.is_standard(line):
            cells = self._plain_cells(line)
            if width in (None, len(cells)):
                return self._joined(cells)
        return line

    def _rewrite_spark_cell(self, cell: re.Match[bytes]) -> bytes:
        return _in_quotes(self._patterns["spark_escaped"].sub(_without_first_byte, cell[1]))

    def _rewrite_as_set(self, line: bytes, width: int | None) -> bytes:
        if not self._quote and not self._has_escape(line):
            return self._joined(self._plain_cells(line))
        cells = self._cut(line, escapes_outside_quotes=True)
        if cells is None:
            return b'"' + line.replace(b'"', b'""')  # the parser reports a quote that is not closed
        may_end_a_cell = self._escape + self._separator + self._quote in line
        if self._escape == b"\\" and self._quote and width and (len(cells) != width or may_end_a_cell):
            # Spark escapes only within quotes, so a cell without them may end in a backslash.
            as_sparks = self._cut(line, escapes_outside_quotes=False)
            if as_sparks is not None and len(as_sparks) == width:
                cells = as_sparks
        return self._joined(cells)

    def _cut(self, line: bytes, escapes_outside_quotes: bool) -> list[bytes] | None:
        """Return a line's values, or None if a quote is not closed."""
        pattern = self._patterns["cell" if escapes_outside_quotes else "cell_without_escapes"]
        values = []
        for opening, inside, closing, outside, gap in pattern.findall(self._stripped(line)):
            if opening and not closing:
                return None
            if escapes_outside_quotes:
                outside = self._patterns["escaped"].sub(_without_first_byte, outside)
            values.append(self._patterns["escaped_or_doubled"].sub(_without_first_byte, inside) + outside)
            if not gap:
                break
        return values

    def _plain_cells(self, line: bytes) -> list[bytes]:
        return self._patterns["gap"].split(self._stripped(line))

    def _stripped(self, line: bytes) -> bytes:
        return line.strip() if self._separator == b" " else line

    def _joined(self, values: Sequence[bytes]) -> bytes:
        return self._separator.join(map(_in_quotes, values))


class _Patterns(dict[str, re.Pattern[bytes]]):
    """It compiles a rule of the grammar when that is first needed, which for most files is never."""

    def __init__(self, quoting: Quoting, separator: str) -> None:
        is_whitespace = separator == " "
        self._sources = {
            "quote": re.escape(quoting.quote) or _NOTHING,
            "escape": re.escape(quoting.escape) or _NOTHING,
            "separator": r"[ \t]" if is_whitespace else re.escape(separator),
            "gap": r"[ \t]+" if is_whitespace else re.escape(separator),
            "last_of_gap": r" \t" if is_whitespace else re.escape(separator[-1]),
        }
        for name, rule in _GRAMMAR.items():
            self._sources[name] = f"(?:{rule.format_map(self._sources)})"

    def __missing__(self, name: str) -> re.Pattern[bytes]:
        self[name] = re.compile(self._sources[name].encode())
        return self[name]


def _in_quotes(value: bytes) -> bytes:
    return b'"' + value.replace(b'"', b'""') + b'"'


def _without_first_byte(match: re.Match[bytes]) -> bytes:
    return match[0][1:]
