"""What was learned about the columns. It turns raw values into a model's inputs, and travels in the model."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.layout import Column

# No training row lies this many deviations out; the bound keeps a wild new row from overflowing.
_FURTHEST = 1e6


@dataclass(frozen=True)
class Schema:
    columns: list[Column]
    named: bool
    missing_words: list[str]
    standardized: bool
    mean: list[float]
    """Per feature, over the training rows. It also stands in for a missing value."""
    scale: list[float]
    task: str
    classes: list[str]
    target_mean: float
    target_scale: float

    def as_value(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_value(cls, value: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {**value, "columns": [Column(**column) for column in value["columns"]]}
        return cls(**fields)

    @property
    def input_count(self) -> int:
        return len(self.mean)

    def encode(self, numbers: Array) -> Array:
        """From raw features to inputs, both of shape (features, rows)."""
        mean = np.array(self.mean, numbers.dtype)[:, None]
        if not self.standardized:
            return np.where(np.isnan(numbers), mean, numbers)
        with np.errstate(over="ignore"):
            inputs: Array = numbers - mean
            inputs /= np.array(self.scale, numbers.dtype)[:, None]
        inputs[np.isnan(inputs)] = 0
        np.clip(inputs, -_FURTHEST, _FURTHEST, out=inputs)
        return inputs
