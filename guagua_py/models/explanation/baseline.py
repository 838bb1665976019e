"""Contributions say how a row differs from a baseline, which a model can tell from its schema alone."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from guagua_py.arrays import Array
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


def baseline_inputs(schema: Schema, dtype: str) -> Array:
    """Return the baseline row's inputs. Categories that the model has counted get their mean."""
    inputs = schema.encode(baseline_row(schema, dtype))[:, 0].astype(np.float64)
    counted = {each["name"]: each for each in schema.reference.get("columns", ())}
    names = [column.name for column in schema.features("category")]
    if not names or not counted.keys() >= set(names):
        return inputs
    length = 1 + max(len(counted[name]["values"]) for name in names)
    cells = []
    rows = np.zeros((len(names), length))
    for name, own_rows in zip(names, rows, strict=True):
        values = counted[name]["values"]
        *of_values, _, missing = counted[name]["rows"]  # the other categories were not told apart
        cells.append(pa.array(values + [None] * (length - len(values)), pa.string()))
        own_rows[: len(values) + 1] = *of_values, missing
    encoded = schema.encode(replace(baseline_row(schema, dtype, length), others=cells))
    for name, own_rows in zip(names, rows, strict=True):
        if own_rows.any():
            inputs[schema.spans[name]] = np.average(encoded[schema.spans[name]], axis=1, weights=own_rows)
    return inputs
