"""The network's pass over sparse rows. It costs by their non-zeros, however many inputs there are."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn import kernels
from guagua_py.learn.network import numpy_pass
from guagua_py.learn.network.architecture import Network
from guagua_py.learn.network.dropout import Dropout

Gradient: TypeAlias = Array | dict[str, Any]
"""Dense, or the sorted positions `at` with their `values` and the dense `size`."""

_DENSE_FROM_SHARE = 1 / 16


class SparseRows(NamedTuple):
    starts: Array
    columns: Array
    """Positions in `used`, or without it the inputs themselves."""
    values: Array
    used: Array
    """The inputs that these rows have; empty where there are more values than inputs."""
    targets: Array
    row_weights: Array

    @property
    def spans_all_inputs(self) -> bool:
        return len(self.values) > len(self.used) == 0

    def inputs_at(self, positions: Array | slice) -> Array:
        return self.columns[positions] if self.spans_all_inputs else self.used[self.columns[positions]]


def pack(
    inputs: int, starts: Array, indices: Array, values: Array, targets: Array, row_weights: Array
) -> SparseRows:
    used, columns = (
        (np.empty(0, np.int32), indices) if len(values) > inputs else np.unique(indices, return_inverse=True)
    )
    index_type = np.int32 if len(values) < 1 << 31 else np.int64
    return SparseRows(
        starts.astype(index_type), columns.astype(index_type), values, used, targets, row_weights
    )


def take(inputs: int, rows: SparseRows, which: Array) -> SparseRows:
    firsts = rows.starts[which]
    lengths = rows.starts[which + 1] - firsts
    starts = np.append(0, np.cumsum(lengths))
    at = np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])
    return pack(
        inputs, starts, rows.inputs_at(at), rows.values[at], rows.targets[:, which], rows.row_weights[which]
    )


def join(inputs: int, parts: list[SparseRows]) -> SparseRows:
    return pack(
        inputs,
        np.append(0, np.cumsum(np.concatenate([np.diff(part.starts) for part in parts]))),
        np.concatenate([part.inputs_at(slice(None)) for part in parts]),
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.targets for part in parts], axis=1),
        np.concatenate([part.row_weights for part in parts]),
    )


def run(
    network: Network, weights: Array, rows: SparseRows, with_gradient: bool, dropout: Dropout | None = None
) -> tuple[float, Array, Gradient | None]:
    """The summed loss, the logits and the gradient."""
    first, *upper = network.layers(weights)
    needed = first[:, :-1] if rows.spans_all_inputs else first.take(rows.used, axis=1)
    sums = [np.zeros(layer.shape) for layer in upper] if with_gradient else None
    with np.errstate(over="ignore", invalid="ignore"):  # the caller checks that the loss is finite
        z = _product(rows, needed, len(rows.row_weights), backward=False) + first[:, -1:]
        kept = list(dropout.kept(network, 0, z.shape[1])) if dropout else []
        loss, logits, deltas = numpy_pass.above_first_layer(
            network, upper, z, rows.targets, rows.row_weights, sums, kept
        )
        if sums is None:
            return loss, logits, None
        first_sums = np.column_stack(
            [_product(rows, deltas, needed.shape[1], backward=True), deltas.sum(axis=1)]
        )
    values = (
        np.concatenate([first_sums, *sums], axis=None, dtype=weights.dtype) if sums else first_sums.ravel()
    )
    if rows.spans_all_inputs:
        return loss, logits, values
    units, width = first.shape
    at = np.arange(units)[:, None] * width + np.append(rows.used, width - 1)
    return (
        loss,
        logits,
        {"at": np.append(at, np.arange(first.size, len(weights))), "values": values, "size": len(weights)},
    )


def _product(rows: SparseRows, by_unit: Array, length: int, backward: bool) -> Array:
    """From (units, inputs) to (units, rows), or `backward` the other way."""
    if len(by_unit) == 1 and kernels.COMPILED and rows.values.itemsize == rows.starts.itemsize == 4:
        return kernels.sparse_product(rows[:3], by_unit[0], length, backward)[None]
    from scipy.sparse import csr_array

    shape = (by_unit.shape[1], length) if backward else (length, by_unit.shape[1])
    matrix = csr_array((rows.values, rows.columns, rows.starts), shape=shape)
    return np.asarray((matrix.T if backward else matrix) @ by_unit.T).T


def add(left: Gradient | None, right: Gradient | None) -> Gradient | None:
    """Reuses the arguments' memory. The sum turns dense once that is cheaper."""
    if left is None or right is None:
        return right if left is None else left
    if (
        isinstance(left, dict)
        and isinstance(right, dict)
        and len(left["at"]) + len(right["at"]) < left["size"] * _DENSE_FROM_SHARE
    ):
        at = np.concatenate([left["at"], right["at"]])
        order = np.argsort(at, kind="stable")
        starts = np.flatnonzero(np.diff(at[order], prepend=-1))
        values = np.add.reduceat(np.concatenate([left["values"], right["values"]])[order], starts)
        return left | {"at": at[order[starts]], "values": values}
    if isinstance(left, dict):
        left, right = right, left
    total = dense(left)
    if isinstance(right, dict):
        total[right["at"]] += right["values"]
    else:
        total += right
    return total


def scaled(gradient: Gradient, gains: Array) -> Gradient:
    if isinstance(gradient, dict):
        return gradient | {"values": gradient["values"] * gains[gradient["at"]]}
    return np.asarray(gradient * gains)


def dense(gradient: Gradient) -> Array:
    if not isinstance(gradient, dict):
        return gradient
    total = np.zeros(gradient["size"], gradient["values"].dtype)
    total[gradient["at"]] = gradient["values"]
    return total
