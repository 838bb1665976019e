"""A sample from the whole input shows numeric ids that the first rows do not, such as shuffled ones."""

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.columns.column import Column
from guagua_py.data.columns.layout import Layout
from guagua_py.data.columns.role_notices import is_named_like_a_time, is_named_like_an_id
from guagua_py.data.stats.row_sample import RowSample

_FEWEST_ROWS = 200
_DISTINCT_SHARE_IF_NAMED = 0.95
_TELLING_REPEATS = 20
"""If chance would repeat so many values and none is repeated, something keeps them apart."""
_MOST_UNEVENNESS = 0.05


def find_row_ids(sample: RowSample, layout: Layout, rows: int) -> list[str]:
    """Return the columns of numbers that look like ids, in an input of about so many rows."""
    numbers = sample["numbers"]
    if numbers.shape[1] < _FEWEST_ROWS:
        return []
    found = []
    for column, stored in zip(layout.numeric_features, numbers, strict=True):
        values = stored.astype(np.float64) + column.offset
        is_whole = column.kind == "number" and (values == np.floor(values)).all()
        if is_whole and _looks_like_an_id(column, values, rows):
            found.append(column.name)
    return found


def _looks_like_an_id(column: Column, values: Array, rows: int) -> bool:
    """Amounts and times may all differ too, so that alone is not enough."""
    distinct = np.unique(values)
    if is_named_like_an_id(column):
        return len(distinct) >= _DISTINCT_SHARE_IF_NAMED * len(values)
    if len(distinct) < len(values) or distinct[0] < 0 or is_named_like_a_time(column):
        return False
    span = distinct[-1] - distinct[0] + 1
    if len(values) ** 2 / (2 * span) >= _TELLING_REPEATS:
        return True
    unevenness = np.abs((distinct - distinct[0]) / span - np.linspace(0, 1, len(distinct))).max()
    counts_the_rows = rows / 2 <= span <= rows * 2 and unevenness <= _MOST_UNEVENNESS
    return bool(counts_the_rows or (values == distinct).all())
