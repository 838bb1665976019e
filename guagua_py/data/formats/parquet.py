"""This module reads Parquet. A row group belongs to the split that holds its first byte."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import filterfalse
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from guagua_py.config.job import InputSettings
from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.cells.text import sample_text
from guagua_py.data.columns.column import column_names, describe_unreadable
from guagua_py.data.columns.parts import PartDifferences, compare_part
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.lines import Place, has_rows
from guagua_py.data.files.shard import FileShard
from guagua_py.data.files.splits import Split
from guagua_py.data.formats.base import FirstRows, Format, SplitContent, equal_runs
from guagua_py.data.rows.batch import Cells
from guagua_py.errors import DataError, quoted

if TYPE_CHECKING:
    from guagua_py.data.columns.layout import Layout

_BATCH_CELLS = 1 << 19
_FEWEST_SAMPLE_ROWS = 10
_MOST_SAMPLE_ROWS = 1000
_READ_BYTES = 1 << 16
_LARGEST_BLANK_BYTES = 100


@dataclass(frozen=True)
class ParquetFormat(Format):
    """Parquet files have named and typed columns, in any order."""

    name = "parquet"
    extensions = (".parquet",)
    signatures = (b"PAR1",)
    # Parquet is typed already, and it is how a caller's own table travels, which we must not keep.
    is_worth_caching = False

    int96_unit: str = "us"
    """Spark and Hive write timestamps as INT96. As nanoseconds, those after the year 2261 overflow."""

    @classmethod
    def read_first_rows(
        cls, files: Sequence[InputFile], settings: InputSettings, known_names: Collection[str]
    ) -> FirstRows:
        own = cls("ns" if settings.reading_version == 1 else "us")
        for file in filterfalse(_is_blank_text, files):
            with _opened(file, own.int96_unit) as parquet_file:
                names = column_names(parquet_file.schema_arrow.names)
                rows = min(_MOST_SAMPLE_ROWS, _batch_rows(len(names)))
                rows = max(_FEWEST_SAMPLE_ROWS, rows)
                batch = next(parquet_file.iter_batches(rows, use_threads=False), None)
                if not batch:
                    continue
                cells = [sample_text(column) for column in batch.columns]
                row_bytes = file.size / _row_count(parquet_file.metadata)
                notation = Notation(".", settings.missing)
                types = dict(zip(names, batch.schema.types, strict=True))
                notices = _wrapped_dates(file, batch) if own.int96_unit == "ns" else []
                return FirstRows(own, file, notation, names, cells, row_bytes, notices=notices, types=types)
        raise DataError("the input has no rows: its files are empty")

    def read_split(self, split: Split, shard: FileShard, layout: "Layout", dtype: str) -> SplitContent:
        if _is_blank_text(split.file):
            return SplitContent(iter(()))
        with ExitStack() as stack:
            parquet_file = stack.enter_context(_opened(split.file, self.int96_unit))
            if not _has_rows(parquet_file.metadata):  # its columns do not matter then
                return SplitContent(iter(()))
            field_names, differences = _find_columns(parquet_file.schema_arrow, layout, split.file)
            cells = _read_cells(parquet_file, split, field_names, stack.pop_all())
        return SplitContent(cells, absent=differences.absent, findings=differences.findings)

    def column_names_in(self, file: InputFile) -> Sequence[str]:
        with _opened(file, self.int96_unit) as parquet_file:
            return column_names(parquet_file.schema_arrow.names) if _has_rows(parquet_file.metadata) else ()

    def spread_sample(self, splits: Sequence[Split], count: int) -> list[Split]:
        # A split may hold no row group's start, so each one that is picked reaches up to the next.
        picked = []
        for run in equal_runs(splits, count):
            end = max(split.end for split in run if split.file == run[0].file)
            picked.append(replace(run[0], end=end))
        return picked


def _read_cells(
    parquet_file: Any, split: Split, field_names: dict[str, str], cleanup: ExitStack
) -> Iterator[Cells]:
    batch_rows = _batch_rows(len(field_names))
    fields = list(field_names.values())
    with cleanup:
        for group_number, first_row in _row_groups(parquet_file.metadata, split):
            for batch in parquet_file.iter_batches(batch_rows, [group_number], fields, use_threads=False):
                cells = {name: batch.column(field_name) for name, field_name in field_names.items()}
                yield Cells(cells, batch.num_rows, partial(_place, split.file, first_row))
                first_row += batch.num_rows


def _find_columns(
    schema: pa.Schema, layout: "Layout", file: InputFile
) -> tuple[dict[str, str], PartDifferences]:
    """Map each column's name to the name as this file writes it, and say how the file differs from others."""
    names = column_names(schema.names)
    written = dict(zip(map(str.lower, names), schema.names, strict=True))
    absent = [column for column in layout.stored_columns if column.name.lower() not in written]
    differences = compare_part(names, absent, layout, file.name)
    field_names = {}
    for column in layout.stored_columns:
        if (field_name := written.get(column.name.lower())) is None:
            continue
        positions = schema.get_all_field_indices(field_name)
        if len(positions) > 1:
            raise DataError(f"{file.name} has several columns named {quoted(field_name)}; rename them")
        arrow_type = schema.field(positions[0]).type
        if pa.types.is_nested(arrow_type):
            fault = describe_unreadable(column, arrow_type)
            raise DataError(f"{file.name}: {fault}; flatten it, or use input.ignore")
        field_names[column.name] = field_name
    return field_names, differences


def _wrapped_dates(file: InputFile, in_nanoseconds: pa.RecordBatch) -> list[str]:
    """Name the columns whose first dates lie beyond the years that 64 bits of nanoseconds reach."""
    with _opened(file, "us") as parquet_file:
        right = next(parquet_file.iter_batches(in_nanoseconds.num_rows, use_threads=False))
    notices = []
    for name, old, new in zip(right.schema.names, in_nanoseconds.columns, right.columns, strict=True):
        if old.type != new.type and pa.types.is_timestamp(old.type) and pc.year(old) != pc.year(new):
            notices.append(
                f"{file.name}: in {quoted(name)}, years before 1678 and after 2261 are misread "
                "under input.reading_version=1; train afresh to mend that"
            )
    return notices


def _row_groups(metadata: Any, split: Split) -> Iterator[tuple[int, int]]:
    """Yield the number of each row group that starts in the split, with the number of its first row."""
    first_row = 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        if group.num_rows and split.start <= group.column(0).data_page_offset < split.end:
            yield number, first_row
        first_row += group.num_rows


def _row_count(metadata: Any) -> int:
    """Some writers leave the footer's own total at zero, so the row groups are added up."""
    return sum(metadata.row_group(number).num_rows for number in range(metadata.num_row_groups))


def _has_rows(metadata: Any) -> bool:
    return bool(metadata.num_rows or _row_count(metadata))


def _is_blank_text(file: InputFile) -> bool:
    """A task without rows may leave a line break or an empty compressed stream, whatever the format."""
    return file.size <= _LARGEST_BLANK_BYTES and file.first_bytes() != b"PAR1" and not has_rows(file)


def _batch_rows(column_count: int) -> int:
    return max(1, _BATCH_CELLS // max(1, column_count))


def _place(file: InputFile, first_row: int, row: int) -> Place:
    return Place(file, None, first_row + row)


@contextmanager
def _opened(file: InputFile, int96_unit: str) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    try:
        with file.open() as stream:
            yield ParquetFile(
                stream,
                buffer_size=_READ_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=int96_unit,
            )
    except (OSError, pa.ArrowException, UnicodeError, KeyError) as error:
        raise DataError(f"cannot read {file.name} as Parquet: {error}; is it complete?") from None
