"""Each column's rows are put in bins: ranges or categories, then special codes, and missing values last."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from guagua_py.analysis.stats.figures import BinBounds
from guagua_py.arrays import Array
from guagua_py.data.cells.dates import format_date
from guagua_py.data.cells.text import normalize_text
from guagua_py.data.columns.column import Column
from guagua_py.data.stats.categories import Counts
from guagua_py.data.stats.special_values import as_features

MAX_CATEGORIES = 50
_FEWEST_ROWS_AMONG_MANY = 20
"""Where there are more categories than bins, a rarer one would only add noise."""


class BinPlan(TypedDict):
    """A column of numbers or dates has edges and codes, and any other has categories."""

    edges: list[float]
    codes: list[float]
    categories: list[list[str]]
    """Each category has its spellings, the commonest first."""


def common_categories(counts: Counts) -> list[list[str]]:
    """Spellings that training takes for one category are one here too."""
    spellings = defaultdict(list)
    for value in sorted(filter(None, counts), key=lambda value: (-counts[value], value)):
        spellings[normalize_text(value)].append(value)

    def rows_of(category: Sequence[str]) -> int:
        return sum(counts[value] for value in category)

    categories = sorted(spellings.values(), key=rows_of, reverse=True)
    if len(categories) <= MAX_CATEGORIES:
        return categories
    return [each for each in categories[:MAX_CATEGORIES] if rows_of(each) >= _FEWEST_ROWS_AMONG_MANY]


def bin_count(plan: BinPlan) -> int:
    """The last range, or the other categories, and the missing values add two bins."""
    return len(plan["edges"]) + len(plan["codes"]) + len(plan["categories"]) + 2


def bin_numbers(stored: Array, column: Column, plan: BinPlan) -> Array:
    if column.kind == "date":
        values, edges = whole_days(stored, column), np.array(plan["edges"])
    else:
        values, edges = stored, as_features(plan["edges"], column, stored.dtype)
    bins = np.zeros(len(values), np.uint8)
    for edge in edges:  # for few edges, this is several times quicker than a binary search
        bins += values > edge
    for number, code in enumerate(as_features(plan["codes"], column, stored.dtype), len(edges) + 1):
        bins[stored == code] = number
    bins[np.isnan(stored)] = bin_count(plan) - 1
    return bins


def bin_categories(cells: pa.Array, plan: BinPlan) -> Array:
    other = len(plan["categories"])
    bin_of = {value: number for number, each in enumerate(plan["categories"]) for value in each}
    bin_of[""] = other + 1
    found = pc.index_in(cells.fill_null(""), pa.array(list(bin_of), pa.string()))
    return np.asarray(np.array([*bin_of.values(), other], np.uint8)[found.fill_null(-1).to_numpy()])


def whole_days(stored: Array, column: Column) -> Array:
    return np.asarray(np.floor(stored.astype(np.float64) + column.offset))


def bin_bounds(column: Column, plan: BinPlan) -> list[BinBounds]:
    missing = BinBounds(bin="(missing)", kind="missing")
    if column.kind == "category":
        named = [BinBounds(bin=each[0], kind="values", values=each) for each in plan["categories"]]
        return [*named, BinBounds(bin="(other)", kind="other"), missing]
    edges: list[float | str] = [
        format_date(each) if column.kind == "date" else each for each in plan["edges"]
    ]
    ranges = [
        BinBounds(bin=_range_name(above, up_to), kind="range", above=above, up_to=up_to)
        for above, up_to in zip([None, *edges], [*edges, None], strict=True)
    ]
    codes = [BinBounds(bin=f"= {value_text(code)}", kind="special", values=[code]) for code in plan["codes"]]
    return [*ranges, *codes, missing]


def value_text(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.15g}"


def _range_name(above: float | str | None, up_to: float | str | None) -> str:
    if above is None:
        return "any" if up_to is None else f"<= {value_text(up_to)}"
    if up_to is None:
        return f"> {value_text(above)}"
    return f"({value_text(above)}, {value_text(up_to)}]"
