"""`program=auto` tries these programs and settings, in this order, as far as they suit the job."""

import itertools
import random
from collections.abc import Iterator
from typing import Any

DEFAULT_TRIALS = 3

_TUNED = {"program": "nn", "model.preset": "tuned"}
_ENCODED = {"input.numbers": "piecewise", "input.categories": "target"}

_FIRST: list[dict[str, Any]] = [
    {
        "program": "gbdt",
        "update.rate": 0.08,
        "stop.patience": 20,
    },  # averaging the folds makes up for large steps
    _TUNED,
    {"program": "logistic", **_ENCODED, "iterations": 30},
    {"program": "linear", **_ENCODED, "iterations": 30},
]

_TREE_SPACE: dict[str, list[Any]] = {
    "tree.leaves": [4, 8, 16, 32, 64, 128, 256],
    "tree.min_rows": [2, 5, 20, 60],
    "tree.node_column_fraction": [0.15, 0.3, 0.5, 1.0],
    "tree.row_fraction": [0.6, 0.8, 1.0],
    "update.rate": [0.02, 0.04, 0.08],
}
_NETWORK_SPACE: dict[str, list[Any]] = {
    "model.hidden": [[64], [128, 64], [256, 128], [128, 128, 128]],
    "model.dropout": [0.0, 0.1, 0.3],
    "update.weight_decay": [0.01, 0.1, 0.3, 1.0, 3.0],
}


def proposals(seed: int) -> Iterator[dict[str, Any]]:
    """Yield the usual choices, and then random settings for trees and for networks in turn, without end."""
    yield from _FIRST
    generator = random.Random(seed)
    for fixed, space in itertools.cycle([({"program": "gbdt"}, _TREE_SPACE), (_TUNED, _NETWORK_SPACE)]):
        yield fixed | {key: values[generator.getrandbits(32) % len(values)] for key, values in space.items()}
