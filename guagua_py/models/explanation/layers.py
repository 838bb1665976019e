"""A network's contributions follow DeepLIFT's rescale rule (Shrikumar et al., 2017).

Without a hidden layer they are the exact Shapley values, so regressions and GLMs take the same path.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from guagua_py.arrays import Array, rows_at_once
from guagua_py.data.table.feature_rows import FeatureRows
from guagua_py.data.table.schema import Schema
from guagua_py.learn.network.architecture import Activation
from guagua_py.learn.trees.kernels import log
from guagua_py.models.explanation.inputs import DenseInputs, SparseInputs

_LEAST_STEP = 1e-7
"""Over a shorter step, rounding would drown an activation's slope."""


class LayerContributions:
    """Each layer has the shape (units, inputs + 1), with the bias last. The last gives the margins."""

    def __init__(
        self, schema: Schema, dtype: str, layers: Sequence[Array], activation: Activation = Activation.RELU
    ) -> None:
        first, *upper = layers
        self._inputs: DenseInputs | SparseInputs
        if schema.is_sparse:
            self._inputs = SparseInputs(first[:, :-1])
            first = first[:, [*self._inputs.indices, -1]]
        else:
            self._inputs = DenseInputs(schema, dtype)
        self._layers = [layer.astype(np.float64) for layer in (first, *upper)]
        self._activation = activation
        self._at_baseline = self._forward(self._inputs.baseline[:, None], len(self._layers))
        self.players = self._inputs.columns + ([schema.exposure.name] if schema.exposure else [])

    def values(self, rows: FeatureRows) -> Array:
        """Return the shape (outputs, players + 1, rows), with the bias last."""
        margins = self._at_baseline[-1]
        values = np.empty((len(margins), len(self.players) + 1, len(rows)))
        length = rows_at_once(4 * sum(layer.shape[1] for layer in self._layers))
        for start in range(0, len(rows), length):
            span = slice(start, start + length)
            changes = self._inputs.changes(rows.span(span))
            for output, multipliers in enumerate(self._multipliers(changes.inputs)):
                values[output, : len(self._inputs.columns), span] = changes.by_column(multipliers)
        if rows.exposures is not None:
            values[:, -2] = log(rows.exposures)
        values[:, -1] = margins
        return values + 0.0  # so that no zero is written as -0

    def _forward(self, inputs: Array, depth: int) -> list[Array]:
        """Return the sums of the first layers' units, before any activation."""
        sums: list[Array] = []
        for layer in self._layers[:depth]:
            below = self._activate(sums[-1]) if sums else inputs
            sums.append(layer[:, :-1] @ below + layer[:, -1:])
        return sums

    def _multipliers(self, inputs: Array) -> Iterator[Array]:
        """Yield, for each output, what a unit of each input's change adds to the margin."""
        *hidden, last = self._layers
        slopes = list(map(self._slopes, self._forward(inputs, len(hidden)), self._at_baseline))
        for weights in last:
            multipliers = weights[:-1, None]
            for layer, own in zip(reversed(hidden), reversed(slopes), strict=True):
                multipliers = layer[:, :-1].T @ (multipliers * own)
            yield multipliers

    def _slopes(self, sums: Array, at_baseline: Array) -> Array:
        steps = sums - at_baseline
        steps[np.abs(steps) < _LEAST_STEP] = _LEAST_STEP
        return np.asarray((self._activate(at_baseline + steps) - self._activate(at_baseline)) / steps)

    def _activate(self, sums: Array) -> Array:
        if self._activation is Activation.RELU:
            return np.asarray(np.maximum(sums, 0))
        if self._activation is Activation.TANH:
            return np.asarray(np.tanh(sums))
        return np.asarray(np.tanh(sums / 2) / 2 + 0.5)  # this form of the sigmoid cannot overflow
