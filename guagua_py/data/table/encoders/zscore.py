"""Numbers and dates are imputed with their mean, and become z-scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.rows.batch import Features
from guagua_py.data.table.encoders.base import MAX_DEVIATIONS, Encoder, OnnxBuilder, PmmlBuilder


def scale_for(deviation: float, dtype: str = "float64") -> float:
    """Return what a column with this standard deviation is divided by."""
    return deviation if deviation >= float(np.finfo(dtype).smallest_subnormal) else 1.0


@dataclass(frozen=True)
class ZScoreEncoder(Encoder):
    """It encodes all the numeric features. Without `standardize`, it only imputes."""

    names: list[str]
    mean: Array
    scale: Array
    standardize: bool
    offset: Array | float = 0.0
    """`Features` holds each value less this, and `mean` is of the raw values.

    An export keeps the digits of a column with an offset only if it subtracts in float64.
    """

    @property
    def widths(self) -> dict[str, int]:
        return dict.fromkeys(self.names, 1)

    def input_names(self) -> list[str]:
        return self.names

    def encode(self, features: Features, inputs: Array) -> None:
        numbers = features.numbers
        mean = (self.mean - self.offset).astype(numbers.dtype)[:, None]
        if not self.standardize:
            inputs[:] = np.where(np.isnan(numbers), mean, numbers)
            if np.any(self.offset):
                inputs += np.reshape(self.offset, (-1, 1))
            return
        with np.errstate(over="ignore"):
            np.subtract(numbers, mean, out=inputs)
            inputs /= self.scale.astype(numbers.dtype)[:, None]
        # Any NaN fails this test too, so most blocks need no further pass.
        if not -MAX_DEVIATIONS <= inputs.min(initial=0) <= inputs.max(initial=0) <= MAX_DEVIATIONS:
            inputs[np.isnan(inputs)] = 0
            np.clip(inputs, -MAX_DEVIATIONS, MAX_DEVIATIONS, out=inputs)

    def to_onnx(self, graph: OnnxBuilder) -> str:
        numbers = graph.op("Concat", *map(graph.number_input, self.names), axis=1)
        imputed = graph.op("Where", graph.op("IsNaN", numbers), self.mean, numbers)
        if not self.standardize:
            return imputed
        scores = graph.op("Div", graph.op("Sub", imputed, self.mean), self.scale)
        return graph.op("Clip", scores, -MAX_DEVIATIONS, MAX_DEVIATIONS)

    def to_pmml(self, document: PmmlBuilder) -> list[Any]:
        expressions = []
        for name, mean, scale in zip(self.names, self.mean.tolist(), self.scale.tolist(), strict=True):
            expression = document.number_field(name, missing=mean)
            if self.standardize:
                expression = document.apply("-", expression, mean)
                expression = document.apply("/", expression, scale)
                expression = document.apply("max", expression, -MAX_DEVIATIONS)
                expression = document.apply("min", expression, MAX_DEVIATIONS)
            expressions.append(expression)
        return expressions

    def count_missing(self, features: Features) -> dict[str, int]:
        counts = np.isnan(features.numbers).sum(axis=1)
        return dict(zip(self.names, counts.tolist(), strict=True))

    def centre(self) -> Array | float:
        return 0.0 if self.standardize else self.mean

    def unscale(self, inputs: Array) -> None:
        if self.standardize:
            inputs *= self.scale
            inputs += self.mean

    def fold_into(self, weights: Array, biases: Array) -> None:
        if self.standardize:
            weights /= self.scale
            biases -= (weights * self.mean).sum(axis=1)
