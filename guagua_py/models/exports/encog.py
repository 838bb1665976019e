"""Encog's `.eg` files hold feed-forward networks. Their lists run from the output layer to the input."""

import itertools
import logging
import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

import numpy as np

from guagua_py.arrays import Array
from guagua_py.config.job import MISSING_WORDS
from guagua_py.data.columns.column import Column, column_names
from guagua_py.data.table.schema import Schema
from guagua_py.errors import DataError, listing, quoted
from guagua_py.learn.network.architecture import Activation, Head, Network
from guagua_py.models.network import Model

MAGIC = b"encog,"

_HIDDEN = {
    Activation.SIGMOID: "ActivationSigmoid",
    Activation.TANH: "ActivationTANH",
    Activation.RELU: "ActivationReLU",
}
_HEADS = {
    "ActivationSigmoid": Head.SIGMOID_SQUARED,
    "ActivationLinear": Head.LINEAR_SQUARED,
    "ActivationSoftMax": Head.SOFTMAX_LOG,
}

log = logging.getLogger(__name__)


def java_number(value: float) -> str:
    """Write a double as Java does. Encog reads 1.5e-05 and 1.5E+16 as 1.5, without a word."""
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(float(value))
    exact = Decimal(repr(float(value))).normalize()
    first, *others = exact.as_tuple().digits
    sign = "-" if value < 0 else ""
    fraction = "".join(map(str, others)) or "0"
    return f"{sign}{first}.{fraction}E{exact.adjusted()}"


def to_encog(model: Model) -> bytes:
    """Write the network, with the standardising folded into its weights."""
    network = model.network
    schema = model.schema
    if schema.categories or schema.features("date"):
        log.warning(
            f"Encog takes numbers alone, with dates as days since 1970; "
            f"its inputs are {listing(map(quoted, schema.input_names), 50)}"
        )
    if network.activation is Activation.RELU and network.sizes[2:]:
        log.warning("Encog 3.0 has no ReLU; for that version, train with model.activation=sigmoid or tanh")
    feeds = network.sizes[::-1]
    counts = [feeds[0], *(feed + 1 for feed in feeds[1:])]
    layers = model.plain_layers()[::-1]
    zeros = [0] * len(feeds)
    entries: dict[str, Iterable[object]] = {
        "beginTraining": [0],
        "connectionLimit": [0],
        "contextTargetOffset": zeros,
        "contextTargetSize": zeros,
        "endTraining": [len(layers)],
        "hasContext": ["f"],
        "inputCount": [feeds[-1]],
        "layerCounts": counts,
        "layerFeedCounts": feeds,
        "layerContextCount": zeros,
        "layerIndex": np.cumsum([0, *counts[:-1]]),
        # The ones are the bias inputs; without them the file loads, and predicts wrongly.
        "output": [0] * feeds[0] + [unit for feed in feeds[1:] for unit in [0] * feed + [1]],
        "outputCount": [feeds[0]],
        "weightIndex": np.cumsum([0, *(layer.size for layer in layers)]),
        "weights": map(java_number, np.concatenate(layers, axis=None).tolist()),
        "biasActivation": [0] + [1] * len(layers),
    }
    lines = ["encog,BasicNetwork,java,3.0.0,1,0", "[BASIC]", "[BASIC:PARAMS]", "[BASIC:NETWORK]"]
    lines += [f"{name}={','.join(map(str, values))}" for name, values in entries.items()]
    lines.append("[BASIC:ACTIVATION]")
    for name in _activation_names(network):
        parameters = "|0|0" if name == _HIDDEN[Activation.RELU] else ""
        lines.append(f'"{name}"{parameters}')
    return "".join(f"{line}\n" for line in lines).encode()


def _activation_names(network: Network) -> list[str]:
    head = Head.SIGMOID_SQUARED if network.head is Head.SIGMOID_LOG else network.head
    output = next(name for name, each in _HEADS.items() if each is head)
    hidden = [_HIDDEN[network.activation] for _ in network.sizes[1:-1]]
    return [output, *hidden, "ActivationLinear"]


def from_encog(file: Path, address: str) -> Model:
    """Read a network whose rows are a label, where there is one, and then the inputs."""
    try:
        network, weights = _read(file.read_text("utf-8-sig"))
    except KeyError as error:
        raise DataError(f"{address} is not a whole Encog network: it lacks {error}") from None
    except (ValueError, OSError) as error:
        raise DataError(f"cannot use the Encog file {address}: {error}") from None
    inputs, *_, outputs = network.sizes
    task = "binary" if outputs == 1 else "multiclass"
    classes = [str(n) for n in range(max(2, outputs))]
    if network.head is Head.LINEAR_SQUARED:
        task = "regression"
        classes = []
    label, *features = column_names([""] * (inputs + 1))
    schema = Schema(
        columns=[
            Column(label, 0, "label"),
            *(Column(name, n, "feature", "number") for n, name in enumerate(features, 1)),
        ],
        named=False,
        missing_words=list(MISSING_WORDS),
        standardized=False,
        mean=[0.0] * inputs,
        scale=[1.0] * inputs,
        categories=[],
        task=task,
        classes=classes,
        label_map={},
        target_mean=0.0,
        target_scale=1.0,
    )
    return Model(schema, network, weights)


def _read(text: str) -> tuple[Network, Array]:
    if not text.startswith("encog,BasicNetwork,"):
        raise ValueError("only a BasicNetwork is read")
    body, _, activations = text.partition("[BASIC:ACTIVATION]")
    entries = _read_entries(body)
    feeds = _read_layer_sizes(entries)
    activation, head = _read_activations(activations, feeds)
    network = Network(tuple(feeds[::-1]), activation, head)
    weights = np.array(entries["weights"], float)
    if len(weights) != network.weight_count or not np.isfinite(weights).all():
        raise ValueError(
            f"its layers need {network.weight_count:,} finite weights, "
            f"and it has {np.isfinite(weights).sum():,}"
        )
    ends = np.cumsum([units * (inputs + 1) for units, inputs in itertools.pairwise(feeds)])
    layers = np.split(weights, ends[:-1])
    return network, np.concatenate(layers[::-1])


def _read_entries(body: str) -> dict[str, list[str]]:
    # Encog 3.4 spreads a long list over lines.
    long_list = re.compile(r"##\d+\s+##double#\d+\s+(.*?)\s*##end", re.DOTALL)
    body = long_list.sub(lambda found: re.sub(r",?\s+", ",", found[1]), body)
    return {name.strip(): values.strip().split(",") for name, values in re.findall(r"(?m)^(.+?)=(.*)$", body)}


def _read_layer_sizes(entries: dict[str, list[str]]) -> list[int]:
    feeds = [int(size) for size in entries["layerFeedCounts"]]
    counts = [int(size) for size in entries["layerCounts"]]
    if len(feeds) < 2 or min(feeds) < 1 or entries["hasContext"] != ["f"]:
        raise ValueError("it is no plain feed-forward network")
    biases = {float(bias) for bias in entries["biasActivation"][1:]}
    if counts[1:] != [feed + 1 for feed in feeds[1:]] or biases != {1}:
        raise ValueError("every layer below the output must have a bias input of 1")
    return feeds


def _read_activations(text: str, feeds: list[int]) -> tuple[Activation, Head]:
    found = re.findall(r'(?m)^"(?:[\w.]+\.)?(\w+)"((?:\|.*)?)$', text)
    if len(found) != len(feeds):
        raise ValueError(f"it has {len(found)} activations for {len(feeds)} layers; is it complete?")
    names = [name for name, _ in found]
    hidden = set(names[1:-1]) or {_HIDDEN[Activation.SIGMOID]}
    activation = next((each for each, name in _HIDDEN.items() if {name} == hidden), None)
    head = _HEADS.get(names[0])
    has_parameters = any(float(value) for _, values in found for value in values.split("|")[1:])
    has_several_values = head is Head.LINEAR_SQUARED and feeds[0] > 1
    if activation is None or head is None or has_parameters or has_several_values:
        raise ValueError(
            f"it has {listing(map(quoted, names[:-1]))}; hidden layers must all be "
            "sigmoid, tanh or plain ReLU, and the output sigmoid, softmax or one linear unit"
        )
    return activation, head
