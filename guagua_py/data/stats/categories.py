"""Counts a text column's values in bounded memory, and picks those that get an input of their own."""

from collections import Counter
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from guagua_py.arrays import Array
from guagua_py.data.cells.text import fold

Counts: TypeAlias = dict[str, int]
"""Rows per spelling; a missing value is spelled as empty."""

MAX_CATEGORY_CHARACTERS = 256
_RARE_SHARE = 1 / 2000
_MAX_SPELLINGS = 8


def count_values(cells: pa.Array) -> Counts:
    found = pc.value_counts(cells.fill_null(""))
    pairs = zip(found.field("values").to_pylist(), found.field("counts").to_pylist(), strict=True)
    return {value: rows for value, rows in pairs if len(value) <= MAX_CATEGORY_CHARACTERS}


def merge_counts(left: Counts, right: Counts, max_categories: int) -> Counts:
    """Exact up to many times the categories that can be kept; past that, the rarest are forgotten."""
    for value, rows in right.items():
        left[value] = left.get(value, 0) + rows
    room = max(2000, 4 * max_categories)
    return dict(Counter(left).most_common(room)) if len(left) > 2 * room else left


def choose_categories(counts: Counts, rows: int, max_categories: int) -> list[tuple[list[str], int]]:
    """The commonest values, each with its spellings and its rows."""
    spellings: dict[str, list[str]] = {}
    totals: Counter[str] = Counter()
    for value, count in Counter(counts).most_common():
        spellings.setdefault(fold(value), []).append(value)
        totals[fold(value)] += count
    common = [value for value, count in totals.items() if count >= max(2, rows * _RARE_SHARE)]
    common.sort(key=lambda value: (-totals[value], value))
    return [(spellings[value][:_MAX_SPELLINGS], totals[value]) for value in common[:max_categories]]


def is_id_like(counts: Counts, chosen: list[tuple[list[str], int]], rows: int) -> bool:
    """Most rows have a value of their own, or the common values cover next to nothing."""
    present = rows - counts.get("", 0)
    covered = sum(count for spellings, count in chosen if spellings != [""])
    return covered * 10 < present or sum(count == 1 for count in counts.values()) * 2 > present


def slots_of(cells: pa.Array, slots: dict[str, int]) -> Array:
    """Each row's category number; "other" is the last."""
    encoded = pc.dictionary_encode(cells.fill_null(""))
    found = np.array(
        [slots.get(fold(value), len(slots)) for value in encoded.dictionary.to_pylist()], np.intp
    )
    return np.asarray(found[encoded.indices.to_numpy()])
