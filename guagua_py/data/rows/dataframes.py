"""This module reads tables in memory: Arrow tables, DataFrames, dicts of columns, and 2-D arrays."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from guagua_py.config.job import InputSettings
from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.cells.text import as_text
from guagua_py.data.columns import type_inference
from guagua_py.data.columns.column import SCORING_ROLES, Column, column_names, match_columns
from guagua_py.data.columns.layout import Layout
from guagua_py.data.files.input_files import CALLERS_TABLE_FILES, InputFile
from guagua_py.data.files.lines import Place
from guagua_py.data.formats.libsvm import sparse_column
from guagua_py.data.formats.parquet import ParquetFormat
from guagua_py.data.rows.batch import Cells, Features
from guagua_py.data.rows.conversion import RowConverter
from guagua_py.data.table.schema import Schema
from guagua_py.data.table.train_test_split import TRAIN
from guagua_py.errors import DataError
from guagua_py.storage.atomic import whole_file

_ROW_GROUP_CELLS = 1 << 18
_ROWS_TO_TELL_A_DATE_ORDER = 1000
_TABLE = InputFile(CALLERS_TABLE_FILES[TRAIN], 0)


def to_arrow(table: Any) -> tuple[pa.Table, bool]:
    """Return any table as Arrow's, and whether its columns have names of their own."""
    if isinstance(table, list | tuple) and table and all(isinstance(row, Mapping) for row in table):
        names = dict.fromkeys(name for row in table for name in row)
        return _from_columns({name: [row.get(name) for row in table] for name in names})
    if isinstance(table, np.ndarray | list | tuple):
        return _from_columns(_columns_of_rows(table))
    if hasattr(table, "items"):
        return _from_columns(table)
    if not hasattr(table, "__arrow_c_stream__"):
        raise DataError(f"expected an Arrow table, a DataFrame or a 2-D array, not a {type(table).__name__}")
    arrow = pa.table(table)
    return arrow.rename_columns(column_names(arrow.column_names)), True


def write_parquet(table: pa.Table, folder: Path, subset: int = TRAIN) -> Path:
    """Write a table for the workers, which read only files. Messages call that file "the table"."""
    from pyarrow import parquet

    table = pa.table(list(map(_writable, table.columns)), table.column_names)
    path = folder / CALLERS_TABLE_FILES[subset]
    group_rows = max(1, _ROW_GROUP_CELLS // max(1, table.num_columns))
    with whole_file(path) as file:
        parquet.write_table(
            table, file, group_rows, compression="none", use_dictionary=False, write_statistics=False
        )
    return path


def _writable(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Replace what Parquet may not hold by empty lists, which stop the job just as well if they are used."""
    arrow_type = getattr(column.type, "storage_type", column.type)
    if pa.types.is_nested(arrow_type) or pa.types.is_interval(arrow_type):
        return pa.nulls(len(column), pa.list_(pa.int8()))
    return column


def features_of(table: Any, schema: Schema, dtype: DTypeLike) -> Features:
    """Find a model's features in a table, and convert them as the rows of a file would be."""
    if schema.sparse_scale is not None:
        return _sparse_features(table, dtype)
    if _needs_no_conversion(table, schema, dtype):
        return Features(table.T, [])
    arrow, named = to_arrow(table)
    found = [Column(name, position, "ignored") for position, name in enumerate(arrow.column_names)]
    by_name = named and schema.named
    columns = match_columns(schema.columns, SCORING_ROLES, found, by_name, _TABLE.name)
    arrays = {column.name: arrow.column(column.position).combine_chunks() for column in columns}
    columns = [_with_date_order(column, arrays[column.name]) for column in columns]
    notation = Notation(".", tuple(schema.missing_words))
    layout = Layout(tuple(columns), notation, ParquetFormat())  # its columns are typed as Parquet's are
    settings = InputSettings(gaps=cast(Any, schema.gaps), reading_version=schema.reading_version)
    converter = RowConverter(layout, settings, dtype)
    cells = Cells(arrays, arrow.num_rows, partial(Place, _TABLE, None))
    return converter.convert(cells).features


def _needs_no_conversion(table: Any, schema: Schema, dtype: DTypeLike) -> bool:
    """Tell an array that holds just the model's features, each as the model takes it."""
    columns = [column for column in schema.columns if column.role in SCORING_ROLES]
    if type(table) is not np.ndarray or table.dtype != dtype or table.shape[1:] != (len(columns),):
        return False
    are_plain = all((each.role, each.kind, each.offset) == ("feature", "number", 0) for each in columns)
    if not (are_plain and schema.gaps == "fill" and len(table)):
        return False
    return bool(np.isfinite([np.fmin.reduce(table, axis=None), np.fmax.reduce(table, axis=None)]).all())


def _with_date_order(column: Column, cells: pa.Array) -> Column:
    if column.kind != "date":
        return column
    first_cells = as_text(cells[:_ROWS_TO_TELL_A_DATE_ORDER]).drop_null().to_pylist()
    return type_inference.with_date_order(column, first_cells, "auto", _TABLE.name)


def _columns_of_rows(rows: Any) -> dict[int, Any]:
    dtype = None if isinstance(rows, np.ndarray) else object  # a list may mix numbers and words
    try:
        array = np.asarray(rows, dtype)
    except ValueError:  # as for a pair (X, y)
        raise DataError("expected a 2-D array of rows, not a list of arrays of different shapes") from None
    if array.ndim != 2:
        raise DataError(f"expected a 2-D array of rows, not one of shape {array.shape}")
    return dict(enumerate(array.T))


def _from_columns(table: Any) -> tuple[pa.Table, bool]:
    """Convert a DataFrame or a dict of columns, or one row as a dict or a Series."""
    items = list(table.items())
    single_names = [key for key, values in items if _is_one_value(values)]
    if len(single_names) == len(items):
        items = [(key, [value]) for key, value in items]
    elif single_names:
        raise DataError(
            f"{single_names[0]!r} is one value, and others are columns; give all as one or the other"
        )
    named = all(isinstance(key, str) for key, _ in items)
    header = [key.strip() for key, _ in items] if named else [""] * len(items)
    try:
        arrays = [_as_arrow_array(values) for _, values in items]
        return pa.table(arrays, column_names(header)), named
    except pa.ArrowException as error:
        raise DataError(f"the table cannot be read: {error}") from None


def _is_one_value(values: Any) -> bool:
    return (
        isinstance(values, str | bytes) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0
    )


def _as_arrow_array(values: Any) -> pa.Array:
    if isinstance(values, Mapping):  # DataFrame.to_dict gives each column by the rows' index
        values = list(values.values())
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # numbers and words are mixed, or Arrow has no such type
        return pa.array(map(_text_or_none, values), pa.string())


def _text_or_none(value: object) -> str | None:
    is_nan = isinstance(value, float) and math.isnan(value)
    is_pandas_null = type(value).__name__ in ("NAType", "NaTType")
    return None if value is None or is_nan or is_pandas_null else str(value)


def _sparse_features(table: Any, dtype: DTypeLike) -> Features:
    from scipy.sparse import csr_array

    try:
        rows = np.asarray(table) if isinstance(table, list | tuple) else table
        matrix = csr_array(rows, dtype=np.float64)
    except (ValueError, TypeError) as error:
        raise DataError(f"a model trained on LIBSVM takes a sparse matrix or a 2-D array: {error}") from None
    if matrix.ndim != 2 or not np.isfinite(matrix.data).all():
        raise DataError("a model trained on LIBSVM takes rows of finite numbers")
    no_numbers = np.empty((0, matrix.shape[0]), dtype)
    return Features(no_numbers, [sparse_column(matrix.indptr, matrix.indices, matrix.data)])
