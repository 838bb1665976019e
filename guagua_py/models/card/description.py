"""A scorecard describes each of its columns in these types, for people and for exports."""

import json
import math
from dataclasses import dataclass
from itertools import pairwise
from typing import TypedDict

import numpy as np

from guagua_py.data.cells.dates import format_date, parse_date
from guagua_py.data.table.encoders.slots import CategorySlots, NumberSlots, Slots
from guagua_py.learn.scorecard import evidence
from guagua_py.learn.scorecard.evidence import ColumnBins

MISSING = "missing"
OTHER = "other"
SPECIAL = "special"

_MOST_BESIDE_OTHER = 10


class Base(TypedDict):
    """Every row starts with these points, which come from the regression's intercept."""

    points: int
    coefficient: float
    standard_error: float


class ScoredBins(ColumnBins):
    """A model stores this for each column of its card."""

    points: list[int]
    coefficient: float
    standard_error: float


@dataclass(frozen=True)
class Bin:
    label: str
    """It says which values the bin holds, as in `(25, 40]`, `missing` or `"rent", "own", other`."""
    intervals: list[tuple[float, float]]
    """A value belongs to an interval if low < value <= high. A date counts days since 1970."""
    special: list[float]
    categories: list[str]
    """The bin that `has_other` lists only its commonest few."""
    has_missing: bool
    has_other: bool
    """If this is true, the bin holds every category that no bin lists."""
    rows: int
    weight: float
    positives: float
    """This much of the weight has the positive label."""
    woe: float
    iv: float
    points: int


@dataclass(frozen=True)
class CardColumn:
    name: str
    kind: str
    """It is `number`, `date` or `category`."""
    bins: list[Bin]
    coefficient: float
    """The log-odds of the positive label change by this for each unit of WoE. It is negative."""
    standard_error: float
    missing_bin: int
    """An empty cell gets the bin with this index."""
    ends: list[float]
    """A runtime that compares raw float64 values with these rising ends finds the model's very bins.

    They differ from the bins' own bounds by the model's rounding, and they also enclose each special value.
    """
    bin_of_range: list[int]
    """The values up to each end have this bin, and those above all ends have the last."""
    bin_of_category: list[int]
    """Each category of the column's `OneHotEncoder` has this bin, and all other values have the last."""

    @property
    def iv(self) -> float:
        return sum(each.iv for each in self.bins)


def describe(stored: ScoredBins, slots: Slots, dtype: str) -> CardColumn:
    bin_of_slot = stored["bin_of_slot"]
    is_number = isinstance(slots, NumberSlots)
    ends, slot_of_range = slots.raw_ranges(dtype) if isinstance(slots, NumberSlots) else ([], [])
    return CardColumn(
        name=stored["name"],
        kind=slots.column.kind if isinstance(slots, NumberSlots) else "category",
        bins=[_bin(stored, slots, number) for number in range(len(stored["points"]))],
        coefficient=stored["coefficient"],
        standard_error=stored["standard_error"],
        missing_bin=bin_of_slot[slots.missing_slot(dtype)],
        ends=ends,
        bin_of_range=[bin_of_slot[slot] for slot in slot_of_range],
        bin_of_category=[] if is_number else bin_of_slot,
    )


def _bin(stored: ScoredBins, slots: Slots, number: int) -> Bin:
    is_inside = np.equal(stored["bin_of_slot"], number).tolist()
    intervals: list[tuple[float, float]] = []
    special: list[float] = []
    categories: list[str] = []
    if isinstance(slots, CategorySlots):
        has_other = is_inside[-1]
        missing_slot = slots.encoder.number_of("")
        has_missing = is_inside[missing_slot]
        if not has_other:
            pairs = zip(slots.encoder.categories, is_inside, strict=False)
            categories = [each[0] for n, (each, inside) in enumerate(pairs) if inside and n != missing_slot]
        else:
            categories = _listed_beside_other(stored, slots, missing_slot)
        parts = [json.dumps(category, ensure_ascii=False) for category in categories]
    else:
        has_other, has_missing = False, is_inside[0]
        bounds = list(pairwise([-math.inf, *stored["cuts"], math.inf]))
        intervals = [each for each, inside in zip(bounds, is_inside[1:], strict=False) if inside]
        codes = zip(stored["special"], is_inside[1 + len(bounds) :], strict=True)
        special = [code for code, inside in codes if inside]
        kind = slots.column.kind
        parts = [_interval_text(low, high, kind) for low, high in intervals]
        parts += [f"{SPECIAL} {_value_text(code, kind)}" for code in special]
    rows, negatives, positives = stored["counts"][:, number].tolist()
    return Bin(
        label=", ".join(parts + [OTHER] * has_other + [MISSING] * has_missing),
        intervals=intervals,
        special=special,
        categories=categories,
        has_missing=has_missing,
        has_other=has_other,
        rows=round(rows),
        weight=negatives + positives,
        positives=positives,
        woe=float(evidence.weights_of_evidence(stored["counts"])[number]),
        iv=float(evidence.information_values(stored["counts"])[number]) + 0.0,
        points=stored["points"][number],
    )


def _listed_beside_other(stored: ScoredBins, slots: CategorySlots, missing_slot: int) -> list[str]:
    """Return the commonest categories in the bin of all others. The rest may be thousands."""
    bin_of_slot = stored["bin_of_slot"]
    inside = [n for n, own in enumerate(bin_of_slot[:-1]) if own == bin_of_slot[-1] and n != missing_slot]
    return [slots.encoder.categories[slot][0] for slot in inside[:_MOST_BESIDE_OTHER]]


def _interval_text(low: float, high: float, kind: str) -> str:
    return f"({_value_text(low, kind)}, {_value_text(high, kind)}{']' if math.isfinite(high) else ')'}"


def _value_text(value: float, kind: str) -> str:
    """Return text that is read as this very value."""
    if kind == "date" and math.isfinite(value) and parse_date(format_date(value), "ymd") == value:
        return format_date(value)
    return repr(value).removesuffix(".0")
