"""Guagua's five examples, each as the native keys that mean the same."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

PACKAGE = "ml.shifu.guagua.example."
PORTING = "Java code cannot run here; docs/guagua.md shows how to port it to a Program"

_RULES = {"B": "sgd", "M": "manhattan", "Q": "quickprop", "R": "rprop"}
_AS_THEY_ARE = {"input.format": "delimited", "input.standardize": False}


class Keys(Protocol):
    def text(self, key: str, default: str | None = None) -> str: ...

    def count(self, key: str, default: int | None = None) -> int: ...

    def number(self, key: str, default: float) -> float: ...

    def choice(self, key: str, default: str, options: dict[str, str]) -> str: ...


def _nn(keys: Keys) -> dict[str, Any]:
    rule, outputs = keys.choice("guagua.nn.algorithm", "Q", _RULES), keys.count("guagua.nn.output.nodes", 1)
    rate = keys.number("guagua.nn.learning.rate", 0.1)
    return _AS_THEY_ARE | {
        "program": "nn",
        "input.separator": "|",
        "input.width": keys.count("guagua.nn.input.nodes", 100) + 1,
        "input.gaps": "zero",
        "input.classes": list(range(max(2, outputs))),
        "input.test_fraction": 0.5,
        "input.record_scale": keys.count("nn.record.scale", 1),
        "model.task": "binary" if outputs == 1 else "multiclass",
        "model.hidden": [keys.count("guagua.nn.hidden.nodes", 2)],
        "model.activation": "sigmoid",
        "model.loss": "squared",
        "model.flat_spot": 0.1,
        "model.l2": 0,
        "model.initializer": "nguyen-widrow",
        "update.rule": rule,
        "update.rate": 0.1 if rule == "rprop" else rate,
        "update.summed": rule == "sgd",
    }


def _regression(keys: Keys) -> dict[str, Any]:
    return _AS_THEY_ARE | {
        "input.separator": ",",
        "input.width": keys.count("lr.input.num", 2) + 1,
        "input.label": -1,
        "input.gaps": "refuse",
        "input.test_fraction": 0,
        "model.l2": 0,
        "model.initializer": "uniform",
        "update.rule": "sgd",
        "update.rate": keys.number("lr.learning.rate", 0.1),
        "update.summed": True,
    }


def _kmeans(keys: Keys) -> dict[str, Any]:
    return _AS_THEY_ARE | {
        "program": "kmeans",
        "input.separator": keys.text("kmeans.data.seperator"),
        "input.width": keys.count("kmeans.column.number"),
        "input.gaps": "zero",
        "model.k": keys.count("kmeans.k.number"),
    }


class Output(NamedTuple):
    key: str
    """Of its path."""
    interceptor: str
    default: str | None = None


class Example(NamedTuple):
    classes: str
    """Without Master or Worker."""
    key_prefixes: tuple[str, ...]
    settings: Callable[[Keys], dict[str, Any]]
    outputs: dict[str, Output]
    setup_iterations: int = 1
    """In which Guagua makes no update."""


_WEIGHT_LIST = Output("lr.model.output", "WeightList")

EXAMPLES = [
    Example("nn.NN", ("guagua.nn.",), _nn, {"nn.NNOutput": Output("guagua.nn.output", "Encog")}),
    Example(
        "lr.LogisticRegression",
        ("lr.input.num", "lr.learning.rate", "lr.model.output"),
        lambda keys: _regression(keys) | {"program": "logistic", "input.classes": [0, 1]},
        {"lr.LogisticRegressionOutput": _WEIGHT_LIST},
    ),
    Example(
        "lnr.LinearRegression",
        ("lr.input.num", "lr.learning.rate", "lr.model.output"),
        lambda keys: _regression(keys) | {"program": "linear"},
        {"lnr.LinearRegressionOutput": _WEIGHT_LIST},
    ),
    Example(
        "kmeans.KMeans",
        ("kmeans.k.number",),
        _kmeans,
        {
            "kmeans.KMeansCentriodsOutput": Output("kmeans.centriods.output", "Centroids"),
            "kmeans.KMeansDataOutput": Output("kmeans.data.output", "TaggedRows", "."),
        },
    ),
    Example(
        "sum.Sum",
        ("guagua.sum.",),
        # Its result depends on the number of shards, so they are Guagua's: a block, or a file, each.
        lambda keys: {"program": "sum", "input.shard_bytes": 128 << 20},
        {"sum.SumOutput": Output("guagua.sum.output", "Total")},
        setup_iterations=0,
    ),
]
