"""A number becomes an input for each of its quantile bins, which says how much of that bin lies below it.

This is the piecewise-linear encoding of Gorishniy et al., "On Embeddings for Numerical Features" (2022).
"""

from functools import cached_property
from itertools import pairwise
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table.encoders.base import OnnxBuilder, PmmlBuilder, SqlBuilder
from guagua_py.data.table.encoders.number import NumberEncoder
from guagua_py.learn.trees.thresholds import thresholds_for

_FEWEST_BINS = 4
_MOST_BINS = 32
_USUAL_INPUTS = 512
"""The columns of a wide table get fewer bins, as each bin takes memory in every row."""
_LEVEL_DECIMALS = 4


def bin_count(rows: int, columns: int) -> int:
    return max(_FEWEST_BINS, min(isqrt(isqrt(rows)), _MOST_BINS, _USUAL_INPUTS // columns))


def fit_bins(values: Array, rows: Array, bins: int) -> tuple[Array, Array]:
    """Return the knots and the levels, from two or more distinct, rising values and the rows of each."""
    positions = np.arange(len(values))
    if len(values) > bins + 1:
        between_positions = thresholds_for(positions.astype(np.float32), rows, bins)[1:-1]
        positions = np.unique([0, *between_positions.astype(int), len(values) - 1])
    knots = values[positions]
    with np.errstate(over="ignore"):
        shares = np.clip((values - knots[:-1, None]) / np.diff(knots)[:, None], 0, 1)
    return knots, np.round((shares * rows).sum(axis=1) / rows.sum(), _LEVEL_DECIMALS)


class Bins(NamedTuple):
    """The bins lie between the knots. The numbers are as `Features` holds them."""

    lows: Array
    widths: Array
    levels: Array


class BinnedEncoder(NumberEncoder):
    """Its inputs are linear between the knots, and constant beyond them."""

    def bins(self, dtype: Any) -> Bins:
        return self._bins_by_type[np.dtype(dtype)]

    def shares_in_onnx(self, graph: OnnxBuilder, values: str) -> str:
        """Return how much of each bin lies below each value."""
        lows, widths, _ = self.bins(graph.dtype)
        return graph.op("Clip", graph.op("Div", graph.op("Sub", values, lows), widths), 0.0, 1.0)

    def raw_knots(self, dtype: str) -> list[float]:
        """Return the knots as the model rounds them."""
        knots: list[float] = (
            self.held(self.encoding["knots"], dtype).astype(float) + self.column.offset
        ).tolist()
        return knots

    @cached_property
    def _bins_by_type(self) -> dict[Any, Bins]:
        by_type = {}
        for dtype in map(np.dtype, ("float32", "float64")):
            limits = np.finfo(dtype)
            knots = self.held(self.encoding["knots"], dtype)
            # Under model.init, another offset or dtype may round two knots to one number.
            with np.errstate(over="ignore", invalid="ignore"):
                widths = np.clip(np.diff(knots), limits.smallest_normal, limits.max)
            by_type[dtype] = Bins(knots[:-1], widths, np.array(self.encoding["levels"], dtype))
        return by_type


class PiecewiseEncoder(BinnedEncoder):
    """Each bin's level is the mean of its share in the training rows. The input is the share less that."""

    @property
    def quantity_names(self) -> list[str]:
        name = self.column.name
        bins = list(pairwise(self.encoding["knots"]))
        if len(bins) == 1:
            return [name]
        digits = 12 if self.column.offset else 7
        return [f"{name}={low:.{digits}g}..{high:.{digits}g}" for low, high in bins]

    def encode_quantities(self, values: Array, inputs: Array) -> None:
        lows, widths, levels = self.bins(values.dtype)
        with np.errstate(over="ignore"):
            np.subtract(values, lows[:, None], out=inputs)
            inputs /= widths[:, None]
        np.clip(inputs, 0, 1, out=inputs)
        inputs -= levels[:, None]

    def quantities_to_onnx(self, graph: OnnxBuilder, values: str) -> str:
        return graph.op("Sub", self.shares_in_onnx(graph, values), self.bins(graph.dtype).levels)

    def quantities_to_pmml(self, document: PmmlBuilder, values: Any) -> list[Any]:
        field = document.field_of(values, f"filled({self.column.name})")
        bins = zip(pairwise(self.raw_knots(document.dtype)), self.encoding["levels"], strict=True)
        return [document.interpolation(field, ends, [-level, 1 - level]) for ends, level in bins]

    def quantities_to_sql(self, query: SqlBuilder, values: str, weights: Array) -> str:
        knots = self.held(self.encoding["knots"], query.dtype)
        levels = np.append(0, np.cumsum(weights)) - (weights * self.encoding["levels"]).sum()
        return query.interpolation(values, knots.tolist(), levels.tolist())

    def unscale(self, inputs: Array) -> None:
        """A bin has no units, so its input becomes its share again."""
        levels = self.encoding["levels"]
        inputs[:, : len(levels)] += levels
        if len(levels) == 1:
            inputs[:, 0] = np.interp(inputs[:, 0], [0, 1], self.encoding["knots"])
