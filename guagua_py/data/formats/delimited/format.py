"""Delimited text, such as CSV and TSV, is the format of any text file that no other format claims."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from guagua_py.config.job import InputSettings
from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.columns.column import column_names
from guagua_py.data.columns.parts import PartDifferences
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.lines import CHUNK_BYTES, MAX_LINE_BYTES, Chunk
from guagua_py.data.files.shard import FileShard
from guagua_py.data.files.splits import Split
from guagua_py.data.formats.base import FirstRows, Format, SplitContent
from guagua_py.data.formats.delimited.dialect import Dialect
from guagua_py.data.formats.delimited.header import FileHeader, find_columns, read_header
from guagua_py.data.formats.delimited.parser import DelimitedParser
from guagua_py.data.formats.delimited.scanner import NumberMatrix
from guagua_py.data.formats.delimited.sniffer import sniff
from guagua_py.data.formats.delimited.summary_lines import SummaryFinder
from guagua_py.data.rows.batch import Cells

if TYPE_CHECKING:
    from guagua_py.data.columns.layout import Layout

_FEWEST_CHUNK_ROWS = 500

log = logging.getLogger(__name__)


class _FileParser(NamedTuple):
    file: InputFile
    header: FileHeader
    parser: DelimitedParser
    differences: PartDifferences
    summary_finder: SummaryFinder | None

    def parse(self, chunk: Chunk) -> Cells:
        if self.summary_finder is None:
            return self.parser.parse(chunk)
        rows, summary_lines = self.summary_finder.separate(chunk)
        return replace(self.parser.parse(rows), summary_lines=summary_lines)


_last_parsers: WeakKeyDictionary["Layout", _FileParser] = WeakKeyDictionary()


@dataclass(frozen=True)
class DelimitedFormat(Format):
    """The master finds the dialect in the first rows, and the workers parse by it."""

    name = "delimited"

    dialect: Dialect

    @classmethod
    def recognises_text(cls, file: InputFile) -> bool:
        return True

    @classmethod
    def read_first_rows(
        cls, files: Sequence[InputFile], settings: InputSettings, known_names: Collection[str]
    ) -> FirstRows:
        sniffed = sniff(files, settings, known_names)
        dialect = sniffed.dialect
        header = dialect.header or ()
        names = column_names(header or [""] * dialect.width)
        renamings = [
            f"two columns are named {written!r}; the later one is {name!r} here"
            for written, name in zip(header, names, strict=False)
            if written and written != name
        ]
        cells = list(zip(*sniffed.rows, strict=True)) if sniffed.rows else [()] * dialect.width
        return FirstRows(
            cls(dialect),
            sniffed.file,
            dialect.notation,
            names,
            cells,
            sniffed.row_bytes,
            named=dialect.header is not None,
            all_numeric=dialect.is_fixed_width,
            starts_with_index=header[:1] == ("",),
            notices=sniffed.notices + renamings,
        )

    def read_split(self, split: Split, shard: FileShard, layout: "Layout", dtype: str) -> SplitContent:
        parser = self._parser_for(split.file, layout, dtype)
        header = parser.header
        title_lines = header.title_lines if split.start == 0 else 0
        if title_lines:
            log.info(f"{split.file.name}: skipped {title_lines} title lines")
        # Each chunk has a cost per column, so a wide table needs a larger one.
        chunk_bytes = max(CHUNK_BYTES, int(layout.row_bytes * _FEWEST_CHUNK_ROWS))
        chunks = shard.chunks(split, header.data_offset, min(chunk_bytes, MAX_LINE_BYTES))
        absent, findings = parser.differences
        return SplitContent(map(parser.parse, chunks), title_lines, absent, findings)

    def column_names_in(self, file: InputFile) -> Sequence[str]:
        if not self.dialect.has_header_lines:
            return ()
        return column_names(read_header(file, self.dialect).dialect.header or ())

    def describe(self) -> str:
        separator = self.dialect.separator.text
        decimal_mark = self.dialect.notation.decimal_marks
        header = "a header" if self.dialect.header else "no header"
        return f"separator {separator!r}, decimal mark {decimal_mark!r}, {header}{self._unusual_quoting()}"

    def _unusual_quoting(self) -> str:
        quoting = self.dialect.separator.quoting
        text = ""
        if quoting.quote != '"':
            text += f", quote {quoting.quote}" if quoting.quote else ", no quotes"
        if quoting.escape or "\\" in quoting.spark_escapes:
            text += ", escape " + (quoting.escape or "\\")
        return text

    def _parser_for(self, file: InputFile, layout: "Layout", dtype: str) -> _FileParser:
        """Let a file's splits share one parser, as it costs more to make than a small split does to read."""
        last = _last_parsers.get(layout)
        if last is None or last.file != file:
            header = read_header(file, self.dialect)
            columns, differences = find_columns(file, header, self.dialect, layout)
            parser = DelimitedParser(header.dialect, columns, _number_matrix(layout, dtype))
            last = _FileParser(file, header, parser, differences, _summary_finder(file, header))
            _last_parsers[layout] = last
        return last


def _summary_finder(file: InputFile, header: FileHeader) -> SummaryFinder | None:
    dialect = header.dialect
    if not dialect.may_have_summary_lines:
        return None
    lenient = Notation(".,", dialect.notation.missing_words)
    return SummaryFinder(file, dialect.separator, dialect.width, lenient, header.data_offset)


def _number_matrix(layout: "Layout", dtype: str) -> NumberMatrix:
    needed_as_text = layout.passthrough + layout.filter_columns
    rows = {
        column.name: row
        for row, column in enumerate(layout.numeric_features)
        if column.kind == "number" and not column.offset and column.name not in needed_as_text
    }
    return NumberMatrix(rows, len(layout.numeric_features), dtype)
