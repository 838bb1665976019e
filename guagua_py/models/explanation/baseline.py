"""Contributions say how a row differs from a baseline, which a model can tell from its schema alone."""

import numpy as np
import pyarrow as pa

from guagua_py.data.rows.batch import Features
from guagua_py.data.table.schema import Schema


def baseline_row(schema: Schema, dtype: str, rows: int = 1) -> Features:
    """Return copies of a row with each number's mean, each column's commonest category and the exposure 1."""
    offsets = [column.offset for column in schema.features("number", "date")]
    numbers = np.subtract(schema.mean, offsets).astype(dtype)
    commonest = [categories[0][0] if categories else "" for categories in schema.categories]
    others = [pa.repeat(pa.scalar(spelling or None, pa.string()), rows) for spelling in commonest]
    exposures = np.ones(rows, dtype) if schema.exposure else None
    return Features(np.repeat(numbers[:, None], rows, axis=1), others, exposures)
