"""Numbers and dates are imputed with their mean, and become z-scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.rows.batch import Features
from guagua_py.data.table.encoders.base import MAX_DEVIATIONS, Encoder, OnnxBuilder, PmmlBuilder, SqlBuilder

_UNNOTICED_DEVIATIONS = 1e-5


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
    """`Features` holds each value less this, and `mean` is of the raw values."""
    fills_zero: bool = False
    """Under `input.gaps=zero` the reader has made each missing value 0, and an export must do the same."""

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
        offsets = self._offsets if self.standardize else np.zeros(len(self.names))
        columns = [graph.column_input(*pair) for pair in zip(self.names, offsets.tolist(), strict=True)]
        numbers = graph.op("Concat", *columns, axis=1)
        mean = self.mean - offsets
        imputed = graph.op(
            "Where", graph.op("IsNaN", numbers), -offsets if self.fills_zero else mean, numbers
        )
        if not self.standardize:
            return imputed
        scores = graph.op("Div", graph.op("Sub", imputed, mean), self.scale)
        return graph.op("Clip", scores, -MAX_DEVIATIONS, MAX_DEVIATIONS)

    def to_pmml(self, document: PmmlBuilder) -> Iterator[Any]:
        """PMML computes in float64, so it has to round as the model does wherever that shows."""
        centres = (self.mean - self.offset).astype(document.dtype)
        means = centres.astype(float) + self.offset
        steps = np.where(self._offsets == 0, np.spacing(np.abs(centres)), 0).astype(float)
        for n, name in enumerate(self.names):
            mean, scale, step = float(means[n]), float(self.scale[n]), float(steps[n])
            expression = document.number_field(name, missing=0.0 if self.fills_zero else mean)
            if not self.standardize:
                yield expression
                continue
            if step > _UNNOTICED_DEVIATIONS * scale:
                whole_steps = document.apply("rint", document.apply("/", expression, step))
                expression = document.apply("*", whole_steps, step)
            if mean:
                expression = document.apply("-", expression, mean)
            if scale != 1:
                expression = document.apply("/", expression, scale)
            yield document.apply("min", document.apply("max", expression, -MAX_DEVIATIONS), MAX_DEVIATIONS)

    def to_sql(self, query: SqlBuilder, weights: Array) -> list[str]:
        centres = (self.mean - self.offset).astype(query.dtype)
        terms = []
        for n, name in enumerate(self.names):
            centre = query.literal(centres[n])
            values = f"COALESCE({query.number(name)}, {centre})"
            if self.standardize:
                values = query.clip(f"({values} - {centre}) / {query.literal(self.scale[n])}", MAX_DEVIATIONS)
            elif self._offsets[n]:
                values = f"({values} + {query.literal(self._offsets[n])})"
            terms.append(f"{query.literal(weights[n])} * {values}")
        return terms

    @property
    def _offsets(self) -> Array:
        return np.broadcast_to(self.offset, len(self.names))

    def count_missing(self, features: Features) -> dict[str, int]:
        is_missing = np.isnan(features.numbers)
        counts = is_missing.sum(axis=1) if is_missing.any() else np.zeros(len(self.names), int)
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
