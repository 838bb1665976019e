"""What was learned about the columns. It turns raw values into a model's inputs, and travels in the model."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.cells.text import fold
from guagua_py.data.columns.column import Column
from guagua_py.data.formats.libsvm import sparse_parts
from guagua_py.data.rows.batch import Features
from guagua_py.data.stats.categories import slots_of

FURTHEST = 1e6
"""No training row lies this many deviations out; the bound keeps a wild new row from overflowing."""


@dataclass(frozen=True)
class Schema:
    """The inputs are the numbers and dates, then for each category column one per category and "other"."""

    columns: list[Column]
    named: bool
    missing_words: list[str]
    standardized: bool
    mean: list[float]
    """Per number or date, over the training rows. It also stands in for a missing value."""
    scale: list[float]
    categories: list[list[list[str]]]
    """Per category column and category, the spellings seen, the commonest first."""
    task: str
    classes: list[str]
    label_map: dict[str, str]
    target_mean: float
    target_scale: float
    gaps: str = "fill"
    sparse_scale: Array | None = field(default=None, compare=False)
    """Per index of a sparse column. Sparse values are never centred, which would make them dense."""

    def as_value(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_value(cls, value: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {**value, "columns": [Column(**column) for column in value["columns"]]}
        return cls(**fields)

    def features(self, *kinds: str) -> list[Column]:
        return [column for column in self.columns if column.role == "feature" and column.kind in kinds]

    @property
    def is_sparse(self) -> bool:
        return self.sparse_scale is not None

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Which inputs each feature has."""
        if self.sparse_scale is not None:
            return {self.features("sparse")[0].name: slice(0, len(self.sparse_scale))}
        widths = [1] * len(self.mean) + [len(categories) + 1 for categories in self.categories]
        columns = self.features("number", "date") + self.features("category")
        ends = np.cumsum(widths, dtype=int).tolist()
        return {
            column.name: slice(end - width, end)
            for column, width, end in zip(columns, widths, ends, strict=True)
        }

    @cached_property
    def input_count(self) -> int:
        return max((span.stop for span in self.spans.values()), default=0)

    @cached_property
    def input_names(self) -> list[str]:
        """A number's or date's column, `column=category`, or a sparse index."""
        if self.sparse_scale is not None:
            return [str(index) for index in range(self.input_count)]
        return [column.name for column in self.features("number", "date")] + [
            f"{column.name}={name}"
            for column, kept in zip(self.features("category"), self.categories, strict=True)
            for name in (*(spellings[0] for spellings in kept), "(other)")
        ]

    @cached_property
    def slots(self) -> list[dict[str, int]]:
        return [
            {fold(spellings[0]): slot for slot, spellings in enumerate(column)} for column in self.categories
        ]

    def spellings(self, column: int) -> dict[str, int]:
        """The likely ways to write each category, for runtimes that compare text exactly."""
        found: dict[str, int] = {}
        for seen in self.categories[column]:
            for spelling in seen if seen != [""] else ["", *self.missing_words]:
                forms = (spelling, spelling.lower(), spelling.upper(), spelling.title())
                slot = self.slots[column][fold(seen[0])]
                found |= {form: slot for form in forms if seen == [""] or fold(form) == fold(spelling)}
        return found

    def encode(self, features: Features) -> Array:
        """Dense inputs, of shape (inputs, rows)."""
        numbers = features.numbers
        inputs = np.empty((self.input_count, features.rows), numbers.dtype)
        scaled, mean = inputs[: len(numbers)], np.array(self.mean, numbers.dtype)[:, None]
        if self.standardized:
            with np.errstate(over="ignore"):
                np.subtract(numbers, mean, out=scaled)
                scaled /= np.array(self.scale, numbers.dtype)[:, None]
            if not -FURTHEST <= scaled.min(initial=0) <= scaled.max(initial=0) <= FURTHEST:
                scaled[np.isnan(scaled)] = 0
                np.clip(scaled, -FURTHEST, FURTHEST, out=scaled)
        else:
            scaled[:] = np.where(np.isnan(numbers), mean, numbers)
        start = len(numbers)
        inputs[start:] = 0
        for cells, slots in zip(features.others, self.slots, strict=True):
            inputs[start + slots_of(cells, slots), np.arange(features.rows)] = 1
            start += len(slots) + 1
        return inputs

    def encode_rows(self, features: Features) -> Any:
        """Inputs of shape (rows, inputs): an array, or SciPy's CSR array for sparse ones."""
        if self.sparse_scale is None:
            return np.ascontiguousarray(self.encode(features).T)
        return self.as_matrix(*self.encode_sparse(features))

    def as_matrix(self, starts: Array, indices: Array, values: Array) -> Any:
        from scipy.sparse import csr_array

        return csr_array((values, indices, starts), shape=(len(starts) - 1, self.input_count))

    def encode_targets(self, targets: Array) -> Array:
        """A quantity in the units that the network learns; class numbers as they are."""
        return targets if self.classes else (targets - self.target_mean) / self.target_scale

    def count_gaps(self, features: Features) -> dict[str, dict[str, int]]:
        """Per column, the rows whose value is `missing`, and those whose category is `other`."""
        names = [column.name for column in self.features("number", "date")]
        missing, other = dict(zip(names, np.isnan(features.numbers).sum(axis=1).tolist(), strict=True)), {}
        for column, cells, slots in zip(self.features("category"), features.others, self.slots, strict=False):
            missing[column.name] = cells.null_count
            other[column.name] = int((slots_of(cells.drop_null(), slots) == len(slots)).sum())
        return {"missing": missing, "other": other}

    def encode_sparse(self, features: Features) -> tuple[Array, Array, Array]:
        """Row starts, indices and values. An index beyond those of training has no weight, and is dropped."""
        assert self.sparse_scale is not None
        starts, indices, values = sparse_parts(features.others[0])
        known = indices < len(self.sparse_scale)
        if not known.all():
            starts, indices, values = np.append(0, np.cumsum(known))[starts], indices[known], values[known]
        values = (
            np.clip(values / self.sparse_scale[indices], -FURTHEST, FURTHEST) if self.standardized else values
        )
        return starts, indices, values.astype(features.numbers.dtype)
