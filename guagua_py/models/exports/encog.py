"""Encog's `.eg` files of feed-forward networks. Their lists run from the output layer to the input."""

import itertools
import logging
import re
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
    """As Java prints a double. Encog reads 1.5e-05 and 1.5E+16 as 1.5, without a word."""
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(float(value))
    sign, digits, _ = (exact := Decimal(repr(float(value))).normalize()).as_tuple()
    return f"{'-' * sign}{digits[0]}.{''.join(map(str, digits[1:])) or 0}E{exact.adjusted()}"


def to_encog(model: Model) -> bytes:
    """With the standardising folded into the weights."""
    network, schema = model.network, model.schema
    if schema.categories or schema.features("date"):
        log.warning(
            f"Encog takes numbers alone, with dates as days since 1970; "
            f"its inputs are {listing(schema.input_names, 50)}"
        )
    if network.activation is Activation.RELU and network.sizes[2:]:
        log.warning("Encog 3.0 has no ReLU; for that version, train with model.activation=sigmoid or tanh")
    feeds = network.sizes[::-1]
    counts = [feeds[0], *(feed + 1 for feed in feeds[1:])]
    layers, zeros = model.plain_layers()[::-1], [0] * len(feeds)
    entries = {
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
    head = Head.SIGMOID_SQUARED if network.head is Head.SIGMOID_LOG else network.head
    names = [
        {each: name for name, each in _HEADS.items()}[head],
        *[_HIDDEN[network.activation]] * (len(layers) - 1),
    ]
    lines = ["encog,BasicNetwork,java,3.0.0,1,0", "[BASIC]", "[BASIC:PARAMS]", "[BASIC:NETWORK]"]
    lines += [f"{name}={','.join(map(str, values))}" for name, values in entries.items()]  # type: ignore[call-overload]
    lines += [
        "[BASIC:ACTIVATION]",
        *(f'"{name}"' + "|0|0" * name.endswith("ReLU") for name in [*names, "ActivationLinear"]),
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def from_encog(file: Path) -> Model:
    """Its rows are a label, where there is one, and then the inputs."""
    try:
        network, weights = _read(file.read_text("utf-8-sig"))
    except KeyError as error:
        raise DataError(f"{file} is not a whole Encog network: it lacks {error}") from None
    except (ValueError, OSError) as error:
        raise DataError(f"cannot use the Encog file {file}: {error}") from None
    inputs, outputs = network.sizes[0], network.sizes[-1]
    classes = [] if network.head is Head.LINEAR_SQUARED else [str(n) for n in range(max(2, outputs))]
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
        task="regression" if not classes else "binary" if outputs == 1 else "multiclass",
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
    # Encog 3.4 spreads a long list over lines.
    body = re.sub(
        r"##\d+\s+##double#\d+\s+(.*?)\s*##end",
        lambda long: re.sub(r",?\s+", ",", long[1]),
        body,
        flags=re.DOTALL,
    )
    entries = {
        name.strip(): values.strip().split(",") for name, values in re.findall(r"(?m)^(.+?)=(.*)$", body)
    }
    feeds, counts = ([int(size) for size in entries[name]] for name in ("layerFeedCounts", "layerCounts"))
    if len(feeds) < 2 or min(feeds) < 1 or entries["hasContext"] != ["f"]:
        raise ValueError("it is no plain feed-forward network")
    if counts[1:] != [feed + 1 for feed in feeds[1:]] or set(map(float, entries["biasActivation"][1:])) != {
        1
    }:
        raise ValueError("every layer below the output must have a bias input of 1")
    names = re.findall(r'(?m)^"(?:[\w.]+\.)?(\w+)"((?:\|.*)?)$', activations)
    if len(names) != len(feeds):
        raise ValueError(f"it has {len(names)} activations for {len(feeds)} layers; is it complete?")
    head, hidden = names[0][0], {name for name, _ in names[1:-1]} or {_HIDDEN[Activation.SIGMOID]}
    activation = next((each for each, name in _HIDDEN.items() if {name} == hidden), None)
    has_settings = any(float(value) for _, values in names for value in values.split("|")[1:])
    if (
        activation is None
        or head not in _HEADS
        or has_settings
        or (_HEADS[head] is Head.LINEAR_SQUARED and feeds[0] > 1)
    ):
        raise ValueError(
            f"it has {listing(quoted(name) for name, _ in names[:-1])}; hidden layers must all be "
            "sigmoid, tanh or plain ReLU, and the output sigmoid, softmax or one linear unit"
        )
    network, weights = (
        Network(tuple(feeds[::-1]), activation, _HEADS[head]),
        np.array(entries["weights"], float),
    )
    if len(weights) != network.weight_count or not np.isfinite(weights).all():
        raise ValueError(
            f"its layers need {network.weight_count:,} finite weights, "
            f"and it has {np.isfinite(weights).sum():,}"
        )
    ends = np.cumsum([units * (inputs + 1) for units, inputs in itertools.pairwise(feeds)])
    return network, np.concatenate(np.split(weights, ends[:-1])[::-1])
