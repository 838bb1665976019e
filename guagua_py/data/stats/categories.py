"""A text column's values are counted in bounded memory."""

from collections import Counter
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

Counts: TypeAlias = dict[str, int]
"""Counts give the rows of each spelling. A missing value is spelled as the empty text."""

MAX_CATEGORY_CHARACTERS = 256


def count_values(cells: pa.Array) -> Counts:
    found = pc.value_counts(cells.fill_null(""))
    pairs = zip(found.field("values").to_pylist(), found.field("counts").to_pylist(), strict=True)
    return {value: rows for value, rows in pairs if len(value) <= MAX_CATEGORY_CHARACTERS}


def merge_counts(left: Counts, right: Counts, max_categories: int) -> Counts:
    """Add `right` to `left`. Far beyond the categories that can be kept, the rarest are forgotten."""
    for value, rows in right.items():
        left[value] = left.get(value, 0) + rows
    room = max(2000, 4 * max_categories)
    if len(left) > 2 * room:
        return dict(Counter(left).most_common(room))
    return left
