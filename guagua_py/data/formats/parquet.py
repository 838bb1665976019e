"""This module reads Parquet. A row group belongs to the split that holds its first byte."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from guagua_py.config.job import InputSettings
from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.cells.text import as_text
from guagua_py.data.columns.column import Column, column_names
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.lines import Place
from guagua_py.data.files.shard import FileShard
from guagua_py.data.files.splits import Split
from guagua_py.data.formats.base import FirstRows, Format, SplitContent, equal_runs
from guagua_py.data.rows.batch import Cells
from guagua_py.errors import DataError, listing, quoted

if TYPE_CHECKING:
    from guagua_py.data.columns.layout import Layout

_BATCH_CELLS = 1 << 19
_FEWEST_SAMPLE_ROWS = 10
_MOST_SAMPLE_ROWS = 1000
_READ_BYTES = 1 << 16


@dataclass(frozen=True)
class ParquetFormat(Format):
    """Parquet files have named and typed columns, in any order."""

    name = "parquet"
    extensions = (".parquet",)
    signatures = (b"PAR1",)
    # Parquet is typed already, and it is how a caller's own table travels, which we must not keep.
    is_worth_caching = False

    @classmethod
    def read_first_rows(
        cls, files: Sequence[InputFile], settings: InputSettings, known_names: Collection[str]
    ) -> FirstRows:
        for file in files:
            with _opened(file) as parquet_file:
                names = column_names(parquet_file.schema_arrow.names)
                rows = min(_MOST_SAMPLE_ROWS, _batch_rows(len(names)))
                rows = max(_FEWEST_SAMPLE_ROWS, rows)
                batch = next(parquet_file.iter_batches(rows, use_threads=False), None)
                if batch is None:
                    continue
                cells = [_sample_cells(column) for column in batch.columns]
                row_bytes = file.size / parquet_file.metadata.num_rows
                notation = Notation(".", settings.missing)
                types = dict(zip(names, batch.schema.types, strict=True))
                return FirstRows(cls(), files[0], notation, names, cells, row_bytes, types=types)
        raise DataError("the input has no rows: its files are empty")

    def read_split(self, split: Split, shard: FileShard, layout: "Layout", dtype: str) -> SplitContent:
        return SplitContent(_read_cells(split, layout.stored_columns))

    def spread_sample(self, splits: Sequence[Split], count: int) -> list[Split]:
        # A split may hold no row group's start, so each one that is picked reaches up to the next.
        picked = []
        for run in equal_runs(splits, count):
            end = max(split.end for split in run if split.file == run[0].file)
            picked.append(replace(run[0], end=end))
        return picked


def _read_cells(split: Split, columns: Sequence[Column]) -> Iterator[Cells]:
    batch_rows = _batch_rows(len(columns))
    with _opened(split.file) as parquet_file:
        field_names = _field_names(parquet_file.schema_arrow, columns, split.file)
        fields = list(field_names.values())
        for group_number, first_row in _row_groups(parquet_file.metadata, split):
            for batch in parquet_file.iter_batches(batch_rows, [group_number], fields, use_threads=False):
                cells = {name: batch.column(field_name) for name, field_name in field_names.items()}
                yield Cells(cells, batch.num_rows, partial(_place, split.file, first_row))
                first_row += batch.num_rows


def _field_names(schema: pa.Schema, columns: Sequence[Column], file: InputFile) -> dict[str, str]:
    """Map each column's name to the name as this file writes it."""
    lower_case_names = [name.lower() for name in column_names(schema.names)]
    written = dict(zip(lower_case_names, schema.names, strict=True))
    absent = [quoted(column.name) for column in columns if column.name.lower() not in written]
    if absent:
        raise DataError(f"{file.name} lacks {listing(absent)}, which other files have; use input.ignore")
    field_names = {column.name: written[column.name.lower()] for column in columns}
    for column in columns:
        if pa.types.is_nested(schema.field(field_names[column.name]).type):
            raise DataError(f"{file.name}: {column} holds lists or records; flatten it, or use input.ignore")
    return field_names


def _row_groups(metadata: Any, split: Split) -> Iterator[tuple[int, int]]:
    """Yield the number of each row group that starts in the split, with the number of its first row."""
    first_row = 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        if group.num_rows and split.start <= group.column(0).data_page_offset < split.end:
            yield number, first_row
        first_row += group.num_rows


def _batch_rows(column_count: int) -> int:
    return max(1, _BATCH_CELLS // max(1, column_count))


def _sample_cells(column: pa.Array) -> list[str]:
    if pa.types.is_nested(column.type):
        return []
    if pa.types.is_floating(column.type):
        return [_float_text(value) for value in column.to_pylist()]
    return [(cell or "").strip() for cell in as_text(column).to_pylist()]


def _float_text(value: float | None) -> str:
    """Write a float with its point, so that it is taken for neither an id nor a date."""
    if value is None or math.isnan(value):
        return ""
    return repr(value)


def _place(file: InputFile, first_row: int, row: int) -> Place:
    return Place(file, None, first_row + row)


@contextmanager
def _opened(file: InputFile) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    try:
        with file.open() as stream:
            yield ParquetFile(
                stream, buffer_size=_READ_BYTES, pre_buffer=False, page_checksum_verification=True
            )
    except (OSError, pa.ArrowException, UnicodeError, KeyError) as error:
        raise DataError(f"cannot read {file.name} as Parquet: {error}; is it complete?") from None
