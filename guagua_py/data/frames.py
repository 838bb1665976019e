"""Takes a model's features from a table in memory."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from guagua_py.arrays import Array
from guagua_py.data.layout import column_names, match_columns
from guagua_py.data.schema import Schema
from guagua_py.errors import DataError


def features_of(table: Any, schema: Schema, dtype: DTypeLike) -> Array:
    """Of shape (features, rows), from an Arrow table, a DataFrame, a dict of columns or a 2-D array."""
    names: list[str] | None = None
    if isinstance(table, np.ndarray | list | tuple):
        if np.ndim(table) != 2:
            raise DataError(f"expected a 2-D array of rows, not one of shape {np.shape(table)}")
        columns = list(np.asarray(table).T)
    else:
        labels = list(table.column_names if isinstance(table, pa.Table | pa.RecordBatch) else table)
        columns = [table[label] for label in labels]
        if schema.named and all(isinstance(label, str) for label in labels):
            names = column_names([label.strip() for label in labels])
    try:
        features = match_columns(schema.columns, names, len(columns))
    except ValueError as error:
        raise DataError(f"the table {error}") from None
    numbers = np.empty((len(features), len(columns[0])), dtype)
    for into, feature in zip(numbers, features, strict=True):
        try:
            with np.errstate(over="ignore"):
                into[:] = np.asarray(columns[feature.position], np.float64)
        except (ValueError, TypeError) as error:
            raise DataError(f"{feature} must hold numbers: {error}") from None
        for row in np.flatnonzero(np.isinf(into))[:1]:
            raise DataError(
                f"row {row}: {feature} is too large for {numbers.dtype}; correct it, or make it NaN"
            )
    return numbers
