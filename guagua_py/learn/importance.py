"""Permutation importance: how much worse the model does when one column's values are shuffled."""

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table.schema import Schema
from guagua_py.learn.kernels import Kernel
from guagua_py.learn.network.architecture import Network, to_tiles

_MOST_ROWS, _FEWEST_ROWS = 4096, 256
_MOST_MULTIPLICATIONS = 2e9


def affordable_rows(schema: Schema, network: Network) -> int:
    """None at all for a model so wide that it would hold up the job."""
    rows = min(_MOST_ROWS, int(_MOST_MULTIPLICATIONS / (len(schema.spans) * network.weight_count)))
    return rows if rows >= _FEWEST_ROWS and schema.sparse_scale is None else 0


def importance(
    schema: Schema, network: Network, weights: Array, kernel: Kernel, rows: Array, seed: int
) -> dict[str, float]:
    """The rise in the error, largest first. `rows` holds inputs, target and weight, as (columns, rows)."""
    order = np.random.Generator(np.random.PCG64(seed)).permutation(rows.shape[1])
    tiles = to_tiles(rows)
    unshuffled = kernel.run(network, weights, tiles)
    rises = {}
    for name, span in schema.spans.items():
        tiles[:, span] = to_tiles(rows[span].take(order, axis=1))
        rise = (kernel.run(network, weights, tiles) - unshuffled) / float(rows[-1].sum())
        rises[name] = network.error(rise) * schema.target_scale**2
        tiles[:, span] = to_tiles(rows[span])
    return dict(sorted(rises.items(), key=lambda item: -item[1]))
