"""This module reads a shard's labels, and counts the rows of each."""

import unicodedata
from decimal import Decimal
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from guagua_py.arrays import Array
from guagua_py.data.cells.numbers_and_missing import FIRST_ROUNDED_INTEGER, Notation, format_number
from guagua_py.data.columns.column import Column
from guagua_py.data.files.lines import PlaceRecord
from guagua_py.data.rows.batch import Batch
from guagua_py.errors import DataError, listing, quoted

MAX_CLASSES = 1000
FEW_NUMBERS = 20
"""Up to this many distinct numbers may well be classes."""
_MOST_SPELLINGS = 4


class LabelCount(TypedDict):
    """A label has this many rows, the first of which is at `place`."""

    rows: int
    place: PlaceRecord
    spellings: list[str]
    """These are some of the ways in which the rows write it."""


class LabelCounts(TypedDict):
    """The counts are plain values, by label. Each of the two holds up to MAX_CLASSES + 1 labels."""

    words: dict[str, LabelCount]
    numbers: dict[str, LabelCount]


def empty_label_counts() -> LabelCounts:
    return LabelCounts(words={}, numbers={})


def all_labels(counts: LabelCounts) -> dict[str, LabelCount]:
    """Return the counts of the words and the numbers together."""
    return counts["words"] | counts["numbers"]


def merge_label_counts(left: LabelCounts, right: LabelCounts) -> LabelCounts:
    """Add `right` to `left` in place, and return `left`."""
    _merge(left["words"], right["words"])
    _merge(left["numbers"], right["numbers"])
    return left


def describe_labels(counts: LabelCounts) -> str:
    """List the most common labels with their shares of the rows."""
    if len(counts["numbers"]) > FEW_NUMBERS:
        return "many numbers"
    rows = {name: count["rows"] for name, count in all_labels(counts).items()}
    total = sum(rows.values())
    most_common_first = sorted(rows, key=lambda name: -rows[name])
    shares = [f"{quoted(name, 24)} {rows[name] / total:.0%}" for name in most_common_first]
    return listing(shares, 4)


def too_many_classes(column: Column) -> DataError:
    return DataError(f"the label, {column}, has more than {MAX_CLASSES:,} classes; check input.label")


class ShardLabels:
    """It reads one shard's labels before the classes are known, so it gives words codes of its own."""

    def __init__(self, column: Column, notation: Notation) -> None:
        self._column = column
        self._notation = notation
        self.counts = empty_label_counts()
        self.codes: dict[str, int] = {}

    def read(self, batch: Batch) -> tuple[Array, Array]:
        """Count a batch's labels. Return each row's number (or NaN), and its code (or -1).

        Words have codes, as have integers that float64 would round, and numbers that keep their spelling.
        """
        encoded = pc.dictionary_encode(batch.labels)
        distinct = encoded.dictionary
        label_of_row = encoded.indices.to_numpy()
        numbers = self._notation.numbers(distinct, np.float64) + 0.0  # this turns -0.0 into 0.0
        row_counts = np.bincount(label_of_row)
        # A dictionary numbers its values as they first come, so the running maximum steps up at each.
        first_rows = np.maximum.accumulate(label_of_row).searchsorted(np.arange(len(distinct)))

        def count(counts: dict[str, LabelCount], name: str, index: int) -> None:
            if name not in counts:
                counts[name] = LabelCount(
                    rows=0, place=batch.place(first_rows[index]).as_value(), spellings=[]
                )
            counts[name]["rows"] += int(row_counts[index])
            _add_spellings(counts[name], [distinct[index].as_py()])

        codes = np.full(len(distinct), -1, np.int32)
        is_word = np.isnan(numbers)
        if self._column.kept_words:
            is_word |= np.asarray(pc.is_in(distinct, pa.array(self._column.kept_words)))
        for index in np.flatnonzero(is_word).tolist():
            word = unicodedata.normalize("NFKC", distinct[index].as_py())
            codes[index] = self.codes.setdefault(word, len(self.codes))
            count(self.counts["words"], word, index)
            if len(self.counts["words"]) > MAX_CLASSES:
                raise too_many_classes(self._column)
        for index in map(int, np.flatnonzero(~is_word)):
            if len(self.counts["numbers"]) > MAX_CLASSES:
                break
            name = format_number(float(numbers[index]))
            if abs(numbers[index]) >= FIRST_ROUNDED_INTEGER and not self._notation.rounds_integers:
                name = str(int(Decimal(distinct[index].as_py().replace(",", "."))))
                codes[index] = self.codes.setdefault(name, len(self.codes))
            count(self.counts["numbers"], name, index)
        return numbers[label_of_row], codes[label_of_row]

    def class_numbers(self, numbers: Array, codes: Array, classes: list[str]) -> Array:
        """Turn what `read` returned into indices of `classes`, with -1 for a label that is none of them."""
        class_of_name = {name: index for index, name in enumerate(classes)}
        distinct = np.unique(numbers)
        number_names = map(format_number, distinct.tolist())
        class_of_number = np.array([class_of_name.get(name, -1) for name in number_names])
        class_of_code = [class_of_name.get(word, -1) for word in self.codes]
        class_of_code.append(-1)  # a number's code of -1 finds this entry
        by_number = class_of_number[distinct.searchsorted(numbers)]
        by_code = np.array(class_of_code)[codes]
        return np.where(codes < 0, by_number, by_code)


def _add_spellings(count: LabelCount, spellings: list[str]) -> None:
    count["spellings"] = sorted({*count["spellings"], *spellings})[:_MOST_SPELLINGS]


def _merge(left: dict[str, LabelCount], right: dict[str, LabelCount]) -> None:
    for name, count in right.items():
        if name in left:
            left[name]["rows"] += count["rows"]
            _add_spellings(left[name], count["spellings"])
        elif len(left) <= MAX_CLASSES:
            left[name] = count
