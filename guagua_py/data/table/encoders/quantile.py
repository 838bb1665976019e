"""A number goes through the distribution of the training rows, and comes out roughly standard normal."""

from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table.encoders.base import OnnxBuilder, PmmlBuilder, SqlBuilder
from guagua_py.data.table.encoders.piecewise import BinnedEncoder
from guagua_py.learn.trees.kernels import kernel

_EVEN_STEPS = 64
_TAIL_SHARES = np.array([6, 3, 2, 1.5, 1, 0.5, 0.25, 0.125]) / 256
"""The normal quantiles are steep in the tails, so those get further knots."""
_LEAST_SHARE = 1 / 4096
_LEVEL_DECIMALS = 4
"""Rounding hides the last bits of the logarithm, which depend on the host."""


def fit_quantiles(values: Array, rows: Array) -> tuple[Array, Array]:
    """Return the knots and the levels, from two or more distinct, rising values and the rows of each."""
    ends = np.cumsum(rows)
    total = ends[-1]
    shares = np.concatenate([np.arange(_EVEN_STEPS) / _EVEN_STEPS, _TAIL_SHARES, 1 - _TAIL_SHARES])
    at_shares = np.searchsorted(ends, shares * total, "right")
    # The rank jumps on either side of a common value.
    common = np.flatnonzero(rows * _EVEN_STEPS > total)
    wanted = np.concatenate([at_shares, common - 1, common + 1, [len(values) - 1]])
    positions = np.unique(np.clip(wanted, 0, len(values) - 1))
    mid_ranks = np.clip((ends - rows / 2)[positions] / total, _LEAST_SHARE, 1 - _LEAST_SHARE)
    if np.count_nonzero(rows) == 1:
        mid_ranks[:] = 0.5  # a constant column's input is 0 for any value
    levels = [NormalDist().inv_cdf(rank) for rank in mid_ranks.tolist()]
    return values[positions], np.round(levels, _LEVEL_DECIMALS)


class QuantileEncoder(BinnedEncoder):
    """Each knot's level is its input."""

    def encode_quantities(self, values: Array, inputs: Array) -> None:
        # np.interp is slower, and its last bit depends on whether the host fuses a multiplication and a sum.
        lows, widths, levels = self.bins(values.dtype)
        bins = self._bin_numbers(values)
        (shares,) = inputs
        with np.errstate(over="ignore"):
            np.subtract(values, lows.take(bins), out=shares)
            shares /= widths.take(bins)
        np.clip(shares, 0, 1, out=shares)
        shares *= (levels[1:] - levels[:-1]).take(bins)
        shares += levels.take(bins)

    def quantities_to_onnx(self, graph: OnnxBuilder, values: str) -> str:
        levels = self.bins(graph.dtype).levels
        rises = graph.op("MatMul", self.shares_in_onnx(graph, values), np.diff(levels)[:, None])
        return graph.op("Add", rises, levels[:1])

    def quantities_to_pmml(self, document: PmmlBuilder, values: Any) -> list[Any]:
        field = document.field_of(values, f"filled({self.column.name})")
        return [document.interpolation(field, self.raw_knots(document.dtype), self.encoding["levels"])]

    def quantities_to_sql(self, query: SqlBuilder, values: str, weights: Array) -> str:
        knots = self.held(self.encoding["knots"], query.dtype)
        levels = weights * self.encoding["levels"]
        return query.interpolation(values, knots.tolist(), levels.tolist())

    def unscale(self, inputs: Array) -> None:
        inputs[:, 0] = np.interp(inputs[:, 0], self.encoding["levels"], self.encoding["knots"])

    def _bin_numbers(self, values: Array) -> Array:
        if values.dtype != np.float32:
            return np.searchsorted(self.bins(values.dtype).lows[1:], values)
        bins = np.empty(len(values), np.uint8)
        kernel.bin_values(np.ascontiguousarray(values), self._thresholds, bins)
        return np.maximum(bins, 1).astype(np.intp) - 1  # the trees keep the first bin for missing values

    @cached_property
    def _thresholds(self) -> Array:
        return np.concatenate([[-np.inf], self.bins("float32").lows[1:], [np.inf]], dtype=np.float32)
