"""Reads Parquet. A row group belongs to the split that holds its first byte."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa

from guagua_py.data.cells.text import as_text
from guagua_py.data.columns.column import Column, column_names
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.lines import Place
from guagua_py.data.files.splits import Split
from guagua_py.data.rows.batch import Cells
from guagua_py.errors import DataError, listing, quoted

_BATCH_CELLS = 1 << 19
_SAMPLE_ROWS = 1000
_READ_BYTES = 1 << 16


def first_rows(files: Sequence[InputFile]) -> tuple[list[str], list[list[str]], float]:
    """The columns' names, their first cells as text, and the stored bytes per row."""
    for file in files:
        with _opened(file) as stored:
            names = column_names(stored.schema_arrow.names)
            for batch in stored.iter_batches(
                max(10, min(_SAMPLE_ROWS, _BATCH_CELLS // max(1, len(names)))), use_threads=False
            ):
                cells = [
                    [] if pa.types.is_nested(column.type) else _as_sample(column) for column in batch.columns
                ]
                return names, cells, file.size / stored.metadata.num_rows
    raise DataError("the input has no rows: its files are empty")


def read_cells(split: Split, columns: Sequence[Column]) -> Iterator[Cells]:
    with _opened(split.file) as stored:
        written = stored.schema_arrow.names
        by_name = dict(zip(map(str.lower, column_names(written)), written, strict=True))
        if absent := [quoted(column.name) for column in columns if column.name.lower() not in by_name]:
            raise DataError(
                f"{split.file.uri} lacks {listing(absent)}, which other files have; use input.ignore"
            )
        names = {column.name: by_name[column.name.lower()] for column in columns}
        for column in columns:
            if pa.types.is_nested(stored.schema_arrow.field(names[column.name]).type):
                raise DataError(
                    f"{split.file.uri}: {column} holds lists or records; flatten it, or use input.ignore"
                )
        row = 0
        for number in range(stored.num_row_groups):
            group = stored.metadata.row_group(number)
            if group.num_rows and split.start <= group.column(0).data_page_offset < split.end:
                start = row
                size = max(1, _BATCH_CELLS // max(1, len(columns)))
                for batch in stored.iter_batches(size, [number], list(names.values()), use_threads=False):
                    cells = {name: batch.column(written_name) for name, written_name in names.items()}
                    yield Cells(cells, batch.num_rows, partial(_place, split.file, start))
                    start += batch.num_rows
            row += group.num_rows


def _as_sample(column: pa.Array) -> list[str]:
    """A float keeps its point, so that it is taken for neither an id nor a date."""
    if pa.types.is_floating(column.type):
        return ["" if value is None or value != value else repr(value) for value in column.to_pylist()]
    return [(cell or "").strip() for cell in as_text(column).to_pylist()]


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
        raise DataError(f"cannot read {file.uri} as Parquet: {error}; is it complete?") from None
