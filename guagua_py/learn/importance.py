"""Permutation importance is how much a model's error rises when one column's values are shuffled."""

from collections.abc import Callable, Mapping

import numpy as np

from guagua_py.arrays import Array

_MAX_ROWS = 4096
_MIN_ROWS = 256
_MAX_MULTIPLICATIONS = 2e9


def affordable_rows(columns: int, multiplications_per_row: int) -> int:
    """Return how many rows to shuffle. It is 0 for a model so wide that it would hold up the job."""
    rows = min(_MAX_ROWS, int(_MAX_MULTIPLICATIONS / (columns * multiplications_per_row)))
    return rows if rows >= _MIN_ROWS else 0


def shuffled_order(rows: int, seed: int) -> Array:
    return np.random.Generator(np.random.PCG64(seed)).permutation(rows)


def loss_rises(
    block: Array, shuffled: Array, spans: Mapping[str, slice], loss_of: Callable[[Array], float]
) -> dict[str, float]:
    """Return each column's rise in the loss, the largest first.

    Both blocks have the inputs on axis 1, and `spans` says which inputs each column has.
    """
    baseline = loss_of(block)
    rises = {}
    for name, span in spans.items():
        original = block[:, span].copy()
        block[:, span] = shuffled[:, span]
        rises[name] = loss_of(block) - baseline
        block[:, span] = original
    return dict(sorted(rises.items(), key=lambda item: -item[1]))
