"""A trained network with its preprocessing, and the file that holds both. See docs/output.md."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors
import safetensors.numpy

from guagua_py.arrays import Array
from guagua_py.data.batch import Features
from guagua_py.data.frames import features_of
from guagua_py.data.schema import Schema
from guagua_py.errors import ConfigError, DataError
from guagua_py.filenames import MODEL_FILE
from guagua_py.learn.metrics import probabilities
from guagua_py.learn.network import Activation, Head, Network
from guagua_py.model.engines import engine_for

FORMAT_VERSION = 1

# One key holds all metadata, because safetensors writes several in a random order.
_METADATA_KEY = "guagua"


class Model:
    """Made by `load_model` and by `run`."""

    def __init__(self, schema: Schema, network: Network, weights: Array) -> None:
        self.schema, self.network, self.weights = schema, network, weights

    @property
    def task(self) -> str:
        """`binary`, `multiclass` or `regression`."""
        return self.schema.task

    @property
    def features(self) -> list[str]:
        return [column.name for column in self.schema.columns if column.role == "feature"]

    @property
    def classes(self) -> Array:
        """Numbers or truth values where all labels are, else text. With two, the positive one is last."""
        if sorted(self.schema.classes) == ["false", "true"]:
            return np.array([name == "true" for name in self.schema.classes])
        for kind in (int, float):
            try:
                values = [kind(name) for name in self.schema.classes]
            except ValueError:
                continue
            if list(map(str, values)) == self.schema.classes or kind is float:
                return np.array(values)
        return np.array(self.schema.classes)

    def predict(self, table: Any) -> Array:
        """The label or value of each row of an Arrow table, a DataFrame or a 2-D array."""
        if self.task != "regression":
            return np.asarray(self.classes[self.predict_proba(table).argmax(axis=1)])
        return np.asarray(self.outputs(features_of(table, self.schema, self.weights.dtype))[0])

    def predict_proba(self, table: Any) -> Array:
        """Of shape (rows, classes), in the order of `classes`."""
        if self.task == "regression":
            raise ConfigError("a regression model has no probabilities; use predict")
        return probabilities(self.outputs(features_of(table, self.schema, self.weights.dtype))).T

    def logits(self, features: Features) -> Array:
        engine = engine_for(self.schema, self.network, self.weights.dtype.name)
        logits = np.empty((self.network.sizes[-1], features.rows), self.weights.dtype)
        for start in range(0, features.rows, engine.block_rows):
            rows = np.arange(start, min(features.rows, start + engine.block_rows))
            block = engine.pack(features.take(rows), np.zeros(len(rows)), np.ones(len(rows)))
            logits[:, rows] = engine.score(self.weights, block).logits
        return logits

    def outputs(self, features: Features) -> Array:
        """Probabilities or values, of shape (outputs, rows)."""
        return (
            self.network.outputs(self.logits(features)) * self.schema.target_scale + self.schema.target_mean
        )

    def to_bytes(self) -> bytes:
        tensors = {}
        for n, layer in enumerate(self.network.layers(self.weights)):
            # safetensors saves a strided array with wrong values and no error.
            tensors[f"layer{n}.weight"] = np.ascontiguousarray(layer[:, :-1])
            tensors[f"layer{n}.bias"] = np.ascontiguousarray(layer[:, -1])
        schema = self.schema.as_value()
        if (sparse_scale := schema.pop("sparse_scale")) is not None:
            tensors["sparse_scale"] = sparse_scale
        description: dict[str, Any] = {
            "version": FORMAT_VERSION,
            "kind": "network",
            "sizes": self.network.sizes,
            "activation": self.network.activation.name.lower(),
            "head": self.network.head.name.lower(),
            "schema": schema,
        }
        description["sha256"] = _checksum(description, tensors)
        return safetensors.numpy.save(tensors, {_METADATA_KEY: json.dumps(description, sort_keys=True)})

    @classmethod
    def from_file(cls, file: Path) -> Self:
        try:
            with safetensors.safe_open(file, "numpy") as stored:
                description = json.loads((stored.metadata() or {})[_METADATA_KEY])
                tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
            if description["version"] > FORMAT_VERSION:
                raise DataError(
                    f"{file} has format version {description['version']}; upgrade guagua-py to read it"
                )
            intact = description.pop("sha256") == _checksum(description, tensors)
        except (safetensors.SafetensorError, OSError, KeyError, ValueError, TypeError) as error:
            raise DataError(f"{file} is not a whole guagua model ({error}); copy or train it again") from None
        if not intact:
            raise DataError(f"{file} is damaged: its checksum does not match; copy or train it again")
        sizes, activation, head = (description[key] for key in ("sizes", "activation", "head"))
        network = Network(tuple(sizes), Activation[activation.upper()], Head[head.upper()])
        layers = [
            np.column_stack([tensors[f"layer{n}.weight"], tensors[f"layer{n}.bias"]])
            for n in range(len(sizes) - 1)
        ]
        return cls(
            Schema.from_value(description["schema"] | {"sparse_scale": tensors.get("sparse_scale")}),
            network,
            np.concatenate(layers, axis=None),
        )


def load_model(path: str | os.PathLike[str]) -> Model:
    """Open the model in an output folder, or a model file."""
    file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise ConfigError(f"there is no model at {file}; name the output folder of a finished job")
    return Model.from_file(file)


def _checksum(description: dict[str, Any], tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].data)
    return digest.hexdigest()
