"""This module translates each of Guagua's five examples into the native keys that mean the same."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from guagua_py.compat.given_keys import GivenKeys
from guagua_py.errors import ConfigError

PACKAGE = "ml.shifu.guagua.example."
PORTING_ADVICE = "Java code cannot run here; docs/guagua.md shows how to port it to a Program"
DEFAULT_ITERATIONS = 50
HADOOP_BLOCK_BYTES = 128 << 20

NativeKeys: TypeAlias = dict[str, Any]
"""These are job keys, dotted, with their values."""

_OPTIMIZERS = {"B": "sgd", "M": "manhattan", "Q": "quickprop", "R": "rprop"}
_RAW_NUMBERS = {"input.format": "delimited", "input.standardize": False}
# Stored job files name this module, so it cannot move.
_OUTPUTS_MODULE = "guagua_py.compat.outputs"


class ExampleOutput(NamedTuple):
    """One of our interceptors writes this output, as one of Guagua's does."""

    path_key: str
    interceptor: str
    default_path: str | None = None


class Example(NamedTuple):
    class_prefix: str
    """With Master or Worker after it, this gives the name of each Java class within `PACKAGE`."""
    key_prefixes: tuple[str, ...]
    """A job that names no class is this example if it has such a key."""
    settings: Callable[[GivenKeys], NativeKeys]
    outputs: dict[str, ExampleOutput]
    """The outputs are listed by the Java class of Guagua's interceptor."""
    setup_iterations: int = 1
    """Guagua counts these iterations, but makes no update in them."""


def _nn(keys: GivenKeys) -> NativeKeys:
    optimizer = keys.choice("guagua.nn.algorithm", "Q", _OPTIMIZERS)
    outputs = keys.count("guagua.nn.output.nodes", 1)
    learning_rate = keys.number("guagua.nn.learning.rate", 0.1)
    return _RAW_NUMBERS | {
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
        "update.rule": optimizer,
        "update.rate": 0.1 if optimizer == "rprop" else learning_rate,
        "update.summed": optimizer == "sgd",
    }


def _regression(keys: GivenKeys) -> NativeKeys:
    return _RAW_NUMBERS | {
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


def _logistic_regression(keys: GivenKeys) -> NativeKeys:
    return _regression(keys) | {"program": "logistic", "input.classes": [0, 1]}


def _linear_regression(keys: GivenKeys) -> NativeKeys:
    return _regression(keys) | {"program": "linear"}


def _kmeans(keys: GivenKeys) -> NativeKeys:
    return _RAW_NUMBERS | {
        "program": "kmeans",
        "input.separator": keys.text("kmeans.data.seperator"),
        "input.width": keys.count("kmeans.column.number"),
        "input.gaps": "zero",
        "model.k": keys.count("kmeans.k.number"),
    }


def _sum(keys: GivenKeys) -> NativeKeys:
    # The result depends on the number of shards, so they are Guagua's: one for each block or file.
    return {"program": "sum", "input.shard_bytes": HADOOP_BLOCK_BYTES}


_REGRESSION_KEYS = ("lr.input.num", "lr.learning.rate", "lr.model.output")
_WEIGHT_LIST = ExampleOutput("lr.model.output", "WeightList")

EXAMPLES = [
    Example("nn.NN", ("guagua.nn.",), _nn, {"nn.NNOutput": ExampleOutput("guagua.nn.output", "Encog")}),
    Example(
        "lr.LogisticRegression",
        _REGRESSION_KEYS,
        _logistic_regression,
        {"lr.LogisticRegressionOutput": _WEIGHT_LIST},
    ),
    Example(
        "lnr.LinearRegression",
        _REGRESSION_KEYS,
        _linear_regression,
        {"lnr.LinearRegressionOutput": _WEIGHT_LIST},
    ),
    Example(
        "kmeans.KMeans",
        ("kmeans.k.number",),
        _kmeans,
        {
            "kmeans.KMeansCentriodsOutput": ExampleOutput("kmeans.centriods.output", "Centroids"),
            "kmeans.KMeansDataOutput": ExampleOutput("kmeans.data.output", "TaggedRows", "."),
        },
    ),
    Example(
        "sum.Sum",
        ("guagua.sum.",),
        _sum,
        {"sum.SumOutput": ExampleOutput("guagua.sum.output", "Total")},
        setup_iterations=0,
    ),
]


def find_example(keys: GivenKeys) -> Example | None:
    """Return the example that the job's classes name, or else the one that its keys belong to."""
    of_master = _example_of_class(keys, "Master")
    of_worker = _example_of_class(keys, "Worker")
    if of_master and of_worker and of_master is not of_worker:
        raise ConfigError(
            f"the master is {of_master.class_prefix}Master, but the worker {of_worker.class_prefix}Worker"
        )
    return of_master or of_worker or _example_of_keys(keys)


def example_settings(example: Example, keys: GivenKeys) -> NativeKeys:
    settings = example.settings(keys)
    settings["input.combine_files"] = False
    settings["iterations"] = DEFAULT_ITERATIONS - example.setup_iterations
    return settings | _output_settings(example, keys)


def java_interceptors(keys: GivenKeys) -> list[str]:
    return keys.names("guagua.master.intercepters") + keys.names("guagua.worker.intercepters")


def _example_of_class(keys: GivenKeys, role: str) -> Example | None:
    name = keys.text(f"guagua.{role.lower()}.computable.class", "").strip()
    if not name:
        return None
    for example in EXAMPLES:
        if name.removeprefix(PACKAGE) == example.class_prefix + role:
            return example
    raise ConfigError(f"{name} is not the {role.lower()} of an example that is built in: {PORTING_ADVICE}")


def _example_of_keys(keys: GivenKeys) -> Example | None:
    for example in EXAMPLES:
        if any(key.startswith(example.key_prefixes) for key in keys.settings):
            return example
    return None


def _output_settings(example: Example, keys: GivenKeys) -> NativeKeys:
    """Add each output whose interceptor or whose path the job names."""
    named = set()
    for name in java_interceptors(keys):
        short_name = name.removeprefix(PACKAGE)
        if short_name not in example.outputs:
            raise ConfigError(f"{name} is not an output of {example.class_prefix}Master: {PORTING_ADVICE}")
        named.add(short_name)
    interceptors = []
    addresses = {}
    for short_name, output in example.outputs.items():
        if keys.has(output.path_key) or short_name in named:
            interceptors.append(f"{_OUTPUTS_MODULE}:{output.interceptor}")
            path = keys.text(output.path_key, output.default_path).strip()
            addresses[output.path_key] = keys.address(output.path_key, path)
    return {"interceptors.master": interceptors, "params": addresses}
