"""Streams a shard's rows as typed batches, and keeps count of those that it passes over."""

import logging
import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import pyarrow as pa

from guagua_py.config.job import InputSettings
from guagua_py.data.columns.layout import Layout
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.lines import CHUNK_BYTES, MAX_LINE_BYTES, Place, spell_places
from guagua_py.data.files.shard import FileShard
from guagua_py.data.files.splits import Split
from guagua_py.data.formats import libsvm, parquet
from guagua_py.data.formats.delimited.dialect import Dialect
from guagua_py.data.formats.delimited.header import FileHeader, read_header
from guagua_py.data.formats.delimited.parser import DelimitedParser
from guagua_py.data.formats.delimited.scanner import NumberRows
from guagua_py.data.rows.batch import MAX_EXAMPLES, Batch, Cells
from guagua_py.data.rows.conversion import RowConverter
from guagua_py.errors import DataError, quoted

Tally: TypeAlias = dict[str, Any]

_CHUNK_ROWS = 500

_last_parsers: WeakKeyDictionary[Layout, tuple[InputFile, FileHeader, DelimitedParser]] = WeakKeyDictionary()

log = logging.getLogger(__name__)


class Reader:
    def __init__(self, shard: FileShard, layout: Layout, settings: InputSettings, dtype: str) -> None:
        self._shard, self._layout, self._dtype = shard, layout, dtype
        self._refiner = RowConverter(layout, settings, dtype)
        self.kept_by_split: list[int] = []
        self.tally: Tally = {
            "kept": 0,
            "filtered": 0,
            "skipped": 0,
            "title_lines": 0,
            "blank": 0,
            "zeroed": 0,
            "problems": [],
        }

    def __iter__(self) -> Iterator[Batch]:
        for split in self._shard.splits:
            self.kept_by_split.append(0)
            for cells in self._cells(split):
                batch = self._refiner.refine(self._with_folder_columns(cells, split))
                self.tally["kept"] += batch.features.rows
                self.kept_by_split[-1] += batch.features.rows
                self.tally["blank"] += cells.blank
                self.tally["zeroed"] += batch.zeroed
                self.tally["filtered"] += batch.filtered
                self.tally["skipped"] += batch.skipped
                self.tally["problems"] += map(
                    asdict, batch.problems[: MAX_EXAMPLES - len(self.tally["problems"])]
                )
                if batch.features.rows:
                    yield batch

    def _cells(self, split: Split) -> Iterator[Cells]:
        layout = self._layout
        if layout.format == "parquet":
            return parquet.read_cells(split, layout.stored)
        if layout.dialect is None:
            return map(libsvm.parse, self._shard.chunks(split))
        heading, parser = _parser_for(split.file, layout, layout.dialect, self._dtype)
        if heading.title_lines and split.start == 0:
            self.tally["title_lines"] += heading.title_lines
            log.info(f"{split.file.uri}: skipped {heading.title_lines} title lines")
        # Each chunk has a cost per column, so a wide table needs more rows in one.
        chunk_bytes = min(max(CHUNK_BYTES, int(layout.row_bytes * _CHUNK_ROWS)), MAX_LINE_BYTES)
        return map(parser.parse, self._shard.chunks(split, heading.data_offset, chunk_bytes))

    def _with_folder_columns(self, cells: Cells, split: Split) -> Cells:
        if len(self._layout.stored) == len(self._layout.needed):
            return cells
        columns = dict(cells.columns)
        folders = {name.lower(): value for name, value in split.file.partition.items()}
        for column in self._layout.needed:
            if column.position is None:
                if column.name.lower() not in folders:
                    raise DataError(
                        f"{split.file.uri} is in no folder named {quoted(column.name + '=…')}, unlike others"
                    )
                columns[column.name] = pa.repeat(
                    pa.scalar(folders[column.name.lower()], pa.string()), cells.rows
                )
        return replace(cells, columns=columns)


def _parser_for(
    file: InputFile, layout: Layout, dialect: Dialect, dtype: str
) -> tuple[FileHeader, DelimitedParser]:
    """A file's splits share one, as it costs more to make than a small split does to read."""
    if not (last := _last_parsers.get(layout)) or last[0] != file:
        heading, verbatim = read_header(file, dialect, layout.stored), layout.carried + layout.tested
        rows = {
            column.name: row
            for row, column in enumerate(layout.numeric_features)
            if column.kind == "number" and column.name not in verbatim
        }
        numbers = NumberRows(rows, len(layout.numeric_features), dtype)
        last = _last_parsers[layout] = (
            file,
            heading,
            DelimitedParser(heading.dialect, heading.columns, numbers),
        )
    return last[1:]


def rows_read(tally: Tally) -> int:
    return int(tally["kept"] + tally["skipped"] + tally["filtered"])


def merge_tallies(left: Tally, right: Tally) -> Tally:
    merged = {key: left[key] + right[key] for key in left}
    return merged | {"problems": merged["problems"][:MAX_EXAMPLES]}


def report_skipped(tally: Tally) -> list[str]:
    """Warns of the skipped rows, and returns the first few with their places, but without the advice."""
    places = spell_places(Place.from_value(problem["place"]) for problem in tally["problems"])
    faults = (re.sub(r"; [^;]*input\.\w+.*", "", problem["message"]) for problem in tally["problems"])
    examples = [f"{place}: {fault}" for place, fault in zip(places, faults, strict=True)]
    if tally["zeroed"]:
        log.warning(f"{tally['zeroed']:,} cells hold no number, and count as 0")
    if examples:
        log.warning(f"skipped {tally['skipped']:,} bad rows; the first is {examples[0]}")
    return examples
