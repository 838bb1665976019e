"""Tables in memory: an Arrow table, a DataFrame, a dict of columns, a 2-D array or a SciPy sparse matrix."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from guagua_py.config.job import InputSettings
from guagua_py.data.cells.text import Notation, as_text
from guagua_py.data.columns import type_inference
from guagua_py.data.columns.column import Column, column_names, match_columns
from guagua_py.data.columns.layout import Layout
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.lines import Place
from guagua_py.data.formats.libsvm import sparse_column
from guagua_py.data.rows.batch import Cells, Features
from guagua_py.data.rows.conversion import RowConverter
from guagua_py.data.table.schema import Schema
from guagua_py.errors import DataError, GuaguaError
from guagua_py.storage.atomic import whole_file

_FILE = "data.parquet"
_GROUP_CELLS = 1 << 18
_SOURCE = InputFile("the table", 0)


def to_arrow(table: Any) -> tuple[pa.Table, bool]:
    """Also whether its columns have names of their own."""
    if isinstance(table, np.ndarray | list | tuple):
        rows = np.asarray(table, dtype=None if isinstance(table, np.ndarray) else object)
        if rows.ndim != 2:
            raise DataError(f"expected a 2-D array of rows, not one of shape {rows.shape}")
        table = dict(enumerate(rows.T))
    if not hasattr(table, "items"):
        if not hasattr(table, "__arrow_c_stream__"):
            raise DataError(
                f"expected an Arrow table, a DataFrame or a 2-D array, not a {type(table).__name__}"
            )
        table = pa.table(table)
        return table.rename_columns(column_names(table.column_names)), True
    labels, columns = zip(*table.items(), strict=True) if len(table.keys()) else ((), ())
    named = all(isinstance(label, str) for label in labels)
    names = column_names([label.strip() if named else "" for label in labels])
    try:
        return pa.table([_column(column) for column in columns], names), named
    except pa.ArrowException as error:
        raise DataError(f"the table cannot be read: {error}") from None


def write_parquet(table: pa.Table, folder: Path) -> Path:
    """Workers read files, so a table in memory reaches them as one."""
    from pyarrow import parquet

    group_rows = max(1, _GROUP_CELLS // max(1, table.num_columns))
    with whole_file(folder / _FILE) as file:
        parquet.write_table(
            table, file, group_rows, compression="none", use_dictionary=False, write_statistics=False
        )
    return folder / _FILE


@contextmanager
def naming_the_table(folder: Path) -> Iterator[None]:
    """The user knows nothing of the file, so errors must not speak of it."""
    try:
        yield
    except GuaguaError as error:
        error.args = (str(error).replace(str(folder / _FILE), _SOURCE.uri),)
        raise


def features_of(table: Any, schema: Schema, dtype: DTypeLike) -> Features:
    if schema.sparse_scale is not None:
        return _sparse_features(table, dtype)
    arrow, named = to_arrow(table)
    found = [Column(name, position, "ignored") for position, name in enumerate(arrow.column_names)]
    try:
        columns = match_columns(schema.columns, ["feature"], found, named and schema.named)
    except ValueError as error:
        raise DataError(f"the table {error}") from None
    cells = {column.name: arrow.column(column.position).combine_chunks() for column in columns}
    for n, column in enumerate(columns):
        if column.kind == "date":
            first = as_text(cells[column.name][:1000]).drop_null().to_pylist()
            columns[n] = type_inference.with_date_order(column, first, "auto", _SOURCE.uri)
    layout = Layout(tuple(columns), Notation(".", tuple(schema.missing_words)))
    return (
        RowConverter(layout, InputSettings(gaps=cast(Any, schema.gaps)), dtype)
        .refine(Cells(cells, arrow.num_rows, partial(Place, _SOURCE, None)))
        .features
    )


def _column(values: Any) -> pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # numbers and words mixed, as in a file
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def _sparse_features(table: Any, dtype: DTypeLike) -> Features:
    from scipy.sparse import csr_array

    try:
        matrix = csr_array(np.asarray(table) if isinstance(table, list | tuple) else table, dtype=np.float64)
    except (ValueError, TypeError) as error:
        raise DataError(f"a model trained on LIBSVM takes a sparse matrix or a 2-D array: {error}") from None
    if matrix.ndim != 2 or not np.isfinite(matrix.data).all():
        raise DataError("a model trained on LIBSVM takes rows of finite numbers")
    return Features(
        np.empty((0, matrix.shape[0]), dtype), [sparse_column(matrix.indptr, matrix.indices, matrix.data)]
    )
