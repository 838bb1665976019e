"""A category column becomes one input for each common value, and a last one for all others."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from guagua_py.arrays import Array
from guagua_py.data.cells.text import normalize_text
from guagua_py.data.rows.batch import Features
from guagua_py.data.stats.column_stats import ColumnStats
from guagua_py.data.table.encoders.base import Encoder, OnnxBuilder, PmmlBuilder

_RARE_SHARE = 1 / 2000
_MAX_SPELLINGS = 8


class Category(NamedTuple):
    spellings: list[str]
    """The commonest spelling comes first. A missing value is spelled as the empty text."""
    rows: int


def common_categories(stats: ColumnStats, max_categories: int) -> list[Category]:
    """Choose the values that get an input of their own, the commonest first."""
    spellings: dict[str, list[str]] = {}
    totals: Counter[str] = Counter()
    for spelling, rows in Counter(stats.value_counts).most_common():
        value = normalize_text(spelling)
        spellings.setdefault(value, []).append(spelling)
        totals[value] += rows
    fewest_rows = max(2, stats.rows * _RARE_SHARE)
    common = [value for value, rows in totals.items() if rows >= fewest_rows]
    common.sort(key=lambda value: (-totals[value], value))
    return [Category(spellings[value][:_MAX_SPELLINGS], totals[value]) for value in common[:max_categories]]


@dataclass(frozen=True)
class OneHotEncoder(Encoder):
    name: str
    position: int
    """The column stands at this position among the category columns."""
    categories: list[list[str]]
    """Each category has the spellings that were seen, the commonest first."""
    missing_words: list[str]

    @property
    def widths(self) -> dict[str, int]:
        return {self.name: self._other + 1}

    def input_names(self) -> list[str]:
        values = [spellings[0] for spellings in self.categories]
        return [f"{self.name}={value}" for value in (*values, "(other)")]

    def encode(self, features: Features, inputs: Array) -> None:
        numbers = self._category_numbers(features.others[self.position])
        inputs[:] = 0
        inputs[numbers, np.arange(features.rows)] = 1

    def to_onnx(self, graph: OnnxBuilder) -> str:
        spellings = self._likely_spellings()
        numbers = graph.op(
            "LabelEncoder",
            graph.text_input(self.name),
            domain="ai.onnx.ml",
            keys_strings=list(spellings),
            values_int64s=list(spellings.values()),
            default_int64=self._other,
        )
        return graph.as_numbers(graph.op("Equal", numbers, np.arange(self._other + 1)))

    def to_pmml(self, document: PmmlBuilder) -> list[Any]:
        field = document.category_field(self.name, self._likely_spellings(), self._other)
        return [document.indicator(field, number) for number in range(self._other + 1)]

    def count_missing(self, features: Features) -> dict[str, int]:
        return {self.name: features.others[self.position].null_count}

    def count_unknown(self, features: Features) -> dict[str, int]:
        numbers = self._category_numbers(features.others[self.position].drop_null())
        return {self.name: int((numbers == self._other).sum())}

    @property
    def _other(self) -> int:
        return len(self.categories)

    @cached_property
    def _number_of(self) -> dict[str, int]:
        return {normalize_text(spellings[0]): number for number, spellings in enumerate(self.categories)}

    def _category_numbers(self, cells: pa.Array) -> Array:
        encoded = pc.dictionary_encode(cells.fill_null(""))
        distinct = [
            self._number_of.get(normalize_text(value), self._other)
            for value in encoded.dictionary.to_pylist()
        ]
        return np.asarray(np.array(distinct, np.intp)[encoded.indices.to_numpy()])

    def _likely_spellings(self) -> dict[str, int]:
        """List the likely ways to write each category, for runtimes that compare text exactly."""
        found: dict[str, int] = {}
        for number, seen in enumerate(self.categories):
            is_missing = seen == [""]
            for spelling in ["", *self.missing_words] if is_missing else seen:
                for form in (spelling, spelling.lower(), spelling.upper(), spelling.title()):
                    if is_missing or normalize_text(form) == normalize_text(spelling):
                        found[form] = number
        return found
