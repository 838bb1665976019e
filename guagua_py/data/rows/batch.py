"""Rows on their way from a file: first as the reader found them, then typed."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa

from guagua_py.arrays import Array
from guagua_py.data.files.lines import Place

MAX_EXAMPLES = 20


@dataclass(frozen=True)
class Problem:
    place: Place
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


@dataclass(frozen=True)
class Cells:
    """Columns by name: as numbers where the reader could tell, else as text."""

    columns: dict[str, pa.Array]
    rows: int
    place: Callable[[int], Place]
    broken: list[Problem] = field(default_factory=list)
    """Lines that could not be cut into cells."""
    blank: int = 0
    """Rows of separators alone."""
    numbers: Array | None = None
    """A row for each numeric feature, filled in for those that are not among `columns`."""


@dataclass(frozen=True)
class Features:
    numbers: Array
    """Numbers and dates, of shape (columns, rows), with NaN for a missing value."""
    others: list[pa.Array]
    """The category columns as text, with null for a missing value; or the one sparse column."""

    @property
    def rows(self) -> int:
        return int(self.numbers.shape[1])

    def as_type(self, dtype: str) -> "Features":
        return Features(self.numbers.astype(dtype), self.others)

    def take(self, rows: Array) -> "Features":
        """`rows` rise."""
        if len(rows) == self.rows:
            return self
        return Features(self.numbers.take(rows, axis=1), [column.take(rows) for column in self.others])


@dataclass(frozen=True)
class Batch:
    features: Features
    place: Callable[[int], Place]
    labels: pa.Array | None
    """Trimmed and renamed text."""
    weights: Array | None
    keys: Array | None
    """A hash of the `input.split_by` column."""
    carried: list[pa.Array]
    filtered: int
    skipped: int
    problems: list[Problem]
    """Why the first few skipped rows were bad."""
    zeroed: int
    """Cells that `input.gaps` made 0."""
