"""The network's pass over sparse rows. It costs by their non-zeros, however many inputs there are."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn import blocked
from guagua_py.learn.dropout import Dropout
from guagua_py.learn.network import Network

Gradient: TypeAlias = Array | dict[str, Any]
"""Dense, or the sorted positions `at` with their `values` and the dense `size`."""

_DENSE_FROM_SHARE = 1 / 16


class SparseRows(NamedTuple):
    starts: Array
    columns: Array
    """Positions in `used`."""
    values: Array
    used: Array
    """The inputs that these rows have."""
    targets: Array
    row_weights: Array


def pack(starts: Array, indices: Array, values: Array, targets: Array, row_weights: Array) -> SparseRows:
    used, columns = np.unique(indices, return_inverse=True)
    index_type = np.int32 if len(values) < 1 << 31 else np.int64
    return SparseRows(
        starts.astype(index_type), columns.astype(index_type), values, used, targets, row_weights
    )


def take(rows: SparseRows, which: Array) -> SparseRows:
    firsts = rows.starts[which]
    lengths = rows.starts[which + 1] - firsts
    starts = np.append(0, np.cumsum(lengths))
    at = np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])
    return pack(
        starts, rows.used[rows.columns[at]], rows.values[at], rows.targets[:, which], rows.row_weights[which]
    )


def join(parts: list[SparseRows]) -> SparseRows:
    return pack(
        np.append(0, np.cumsum(np.concatenate([np.diff(part.starts) for part in parts]))),
        np.concatenate([part.used[part.columns] for part in parts]),
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.targets for part in parts], axis=1),
        np.concatenate([part.row_weights for part in parts]),
    )


def run(
    network: Network, weights: Array, rows: SparseRows, with_gradient: bool, dropout: Dropout | None = None
) -> tuple[float, Array, Gradient | None]:
    """The summed loss, the logits and the gradient."""
    from scipy.sparse import csr_array

    matrix = csr_array((rows.values, rows.columns, rows.starts), shape=(len(rows.starts) - 1, len(rows.used)))
    first, *upper = network.layers(weights)
    sums = [np.zeros(layer.shape) for layer in upper] if with_gradient else None
    with np.errstate(over="ignore", invalid="ignore"):  # the caller checks that the loss is finite
        z = (matrix @ first.take(rows.used, axis=1).T).T + first[:, -1:]
        kept = list(dropout.kept(network, 0, z.shape[1])) if dropout else []
        loss, logits, deltas = blocked.above_first_layer(
            network, upper, z, rows.targets, rows.row_weights, sums, kept
        )
        if sums is None:
            return loss, logits, None
        first_sums = np.column_stack([(matrix.T @ deltas.T).T, deltas.sum(axis=1)])
    units, width = first.shape
    at = np.arange(units)[:, None] * width + np.append(rows.used, width - 1)
    values = np.concatenate([first_sums, *sums], axis=None, dtype=weights.dtype)
    return (
        loss,
        logits,
        {"at": np.append(at, np.arange(first.size, len(weights))), "values": values, "size": len(weights)},
    )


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
