"""The score and each feature have bins, which are chosen from some rows and then count any rows."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NotRequired, TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.stats.special_values import as_features
from guagua_py.data.table.schema import Schema
from guagua_py.models.reference.edges import column_edges, score_edges
from guagua_py.models.reference.values import MISSING_CATEGORY, RowValues

MAX_CATEGORIES = 12

_MOST_ROWS_FOR_EDGES = 8192
_FEWEST_ROWS_FOR_EDGES = 512
_CELLS_FOR_EDGES = 1 << 19


class Distribution(TypedDict):
    """The last bin is always that of missing values."""

    name: str
    kind: str
    """It is `number`, `date` or `category`. A date counts days."""
    edges: NotRequired[list[float]]
    """A bin holds the numbers above one edge, and up to the next. The outer bins have no bound."""
    special: NotRequired[list[float]]
    """Each code of `input.special` has a bin after those."""
    values: NotRequired[list[str]]
    """Each of these categories has a bin, and the next bin holds all others."""
    rows: NotRequired[list[int]]


class Reference(TypedDict):
    """This is `Schema.reference`. Numbers and dates come before categories, as in `Features`."""

    score: Distribution
    columns: list[Distribution]


def rows_for_edges(schema: Schema) -> int:
    """Return how many rows the master needs to choose the bins."""
    width = max(1, len(schema.mean) + len(schema.categories))
    return min(_MOST_ROWS_FOR_EDGES, max(_FEWEST_ROWS_FOR_EDGES, _CELLS_FOR_EDGES // width))


def choose_bins(values: RowValues, schema: Schema) -> Reference:
    """Return a reference without counts. The order of the rows does not matter."""
    columns: list[Distribution] = []
    special_values = schema.special_values
    for column, numbers in zip(schema.features("number", "date"), values.numbers, strict=True):
        special = special_values.get(column.name, [])
        is_quantity = np.isfinite(numbers)
        for code in as_features(special, column, numbers.dtype):
            is_quantity &= numbers != code
        edges = column_edges(numbers[is_quantity], column.offset)
        columns.append({"name": column.name, "kind": column.kind, "edges": edges, "special": special})
    for encoder, numbers in zip(schema.category_encoders, values.categories, strict=True):
        names = [spellings[0] for spellings in encoder.categories]
        columns.append({"name": encoder.name, "kind": "category", "values": _commonest(numbers, names)})
    score: Distribution
    if schema.task == "multiclass":
        labels = _commonest(values.scores.astype(np.intp), schema.classes)
        score = {"name": "prediction", "kind": "category", "values": labels}
    else:
        name = "score" if schema.task == "binary" else "prediction"
        edges = score_edges(values.scores[np.isfinite(values.scores)])
        score = {"name": name, "kind": "number", "edges": edges, "special": []}
    return {"score": score, "columns": columns}


def _commonest(numbers: Array, names: Sequence[str]) -> list[str]:
    rows = np.bincount(numbers[numbers != MISSING_CATEGORY], minlength=len(names))[: len(names)]
    return [names[n] for n in np.argsort(-rows, kind="stable")[:MAX_CATEGORIES] if names[n]]


def bin_count(distribution: Distribution) -> int:
    if distribution["kind"] == "category":
        return len(distribution["values"]) + 2
    return len(distribution["edges"]) + len(distribution["special"]) + 2


class ReferenceBins:
    """All the bins of a reference are numbered in one row: the score's, and then each column's."""

    def __init__(self, reference: Reference, schema: Schema) -> None:
        self._schema = schema
        self.distributions = [reference["score"], *reference["columns"]]
        *self._starts, self.count = accumulate(map(bin_count, self.distributions), initial=0)
        numeric = schema.features("number", "date")
        of_numbers = reference["columns"][: len(numeric)]
        self._numbers = _NumberBins(of_numbers, [column.offset for column in numeric])
        self._category_bins = [
            _bin_of_category(own["values"], encoder.number_of, len(encoder.categories))
            for own, encoder in zip(
                reference["columns"][len(numeric) :], schema.category_encoders, strict=True
            )
        ]

    def of_rows(self, values: RowValues) -> Array:
        """Return the numbers of the rows' bins, in the shape (distributions, rows)."""
        bins = np.empty((len(self.distributions), len(values.scores)), np.uint8)
        bins[0] = self._of_scores(values.scores)
        first_category = 1 + len(values.numbers)
        bins[1:first_category] = self._numbers.of_rows(values.numbers)
        for own, table, numbers in zip(
            bins[first_category:], self._category_bins, values.categories, strict=True
        ):
            own[:] = table[numbers]
        return np.asarray(bins + np.array(self._starts)[:, None])

    def sums(self, bins: Array, weights: Array | None = None) -> Array:
        """Return the rows in each bin, or the sum of their weights."""
        of_cells = None if weights is None else np.tile(weights.astype(np.float64), len(bins))
        return np.bincount(bins.ravel(), of_cells, self.count)

    def split(self, sums: Array) -> list[Array]:
        """Return each distribution's part of the sums."""
        return np.split(sums, self._starts[1:], axis=-1)

    def with_rows(self, rows: Array) -> Reference:
        pairs: Any = zip(self.distributions, self.split(rows), strict=True)
        score, *columns = [distribution | {"rows": own.tolist()} for distribution, own in pairs]
        return {"score": score, "columns": columns}

    def _of_scores(self, scores: Array) -> Array:
        own = self.distributions[0]
        if own["kind"] == "category":
            classes = self._schema.classes
            return np.asarray(
                _bin_of_category(own["values"], classes.index, len(classes))[scores.astype(np.intp)]
            )
        return np.where(np.isnan(scores), bin_count(own) - 1, np.searchsorted(own["edges"], scores))


def _bin_of_category(values: Sequence[str], number_of: Callable[[str], int], known: int) -> Array:
    """Return the bin of each known category, of the unknown ones, and last that of a missing value."""
    table = np.full(known + 2, len(values), np.uint8)
    table[[number_of(value) for value in values]] = range(len(values))
    table[MISSING_CATEGORY] = len(values) + 1
    return table


class _NumberBins:
    """Comparing all columns with their nth edge at once is several times as fast as searching each."""

    def __init__(self, distributions: Sequence[Distribution], offsets: Sequence[float]) -> None:
        self._edges = _padded([own["edges"] for own in distributions], offsets)
        self._special = _padded([own["special"] for own in distributions], offsets)
        self._first_special = np.array([len(own["edges"]) + 1 for own in distributions], np.uint8)[:, None]
        self._missing = np.array([bin_count(own) - 1 for own in distributions], np.uint8)[:, None]

    def of_rows(self, numbers: Array) -> Array:
        bins = np.zeros(numbers.shape, np.uint8)
        for edges in self._edges.astype(numbers.dtype):
            bins += (numbers > edges).view(np.uint8)
        for position, codes in enumerate(self._special.astype(numbers.dtype)):
            np.copyto(bins, self._first_special + position, where=numbers == codes)
        np.copyto(bins, self._missing, where=np.isnan(numbers))
        return bins


def _padded(by_column: Sequence[list[float]], offsets: Sequence[float]) -> Array:
    """Return the values less their offsets, in the shape (most values, columns, 1). NaN fills the rest."""
    padded = np.full((max(map(len, by_column), default=0), len(by_column), 1), np.nan)
    for position, values in enumerate(by_column):
        padded[: len(values), position, 0] = values
    return np.asarray(padded - np.array(offsets)[:, None])
