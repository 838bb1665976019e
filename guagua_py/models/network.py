"""A trained network with its preprocessing, and the file that holds both. See docs/output.md."""

from typing import Any, Self

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.rows.batch import Features
from guagua_py.data.rows.dataframes import features_of
from guagua_py.data.table.schema import Schema
from guagua_py.errors import ConfigError
from guagua_py.learn.metrics import probabilities
from guagua_py.learn.network.architecture import Activation, Head, Network
from guagua_py.learn.network.engines import engine_for
from guagua_py.serialization.tensor_file import FileKind, TensorFile

NETWORK = FileKind("network", 1)


class Model:
    """Made by `load_model` and by `run`."""

    def __init__(self, schema: Schema, network: Network, weights: Array) -> None:
        self.schema, self.network, self.weights = schema, network, weights

    @property
    def task(self) -> str:
        """`binary`, `multiclass` or `regression`."""
        return self.schema.task

    @property
    def dtype(self) -> str:
        return self.weights.dtype.name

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

    def plain_layers(self) -> list[Array]:
        """In float64, with the standardising of the inputs and of a regression's label folded in."""
        layers, schema = self.network.layers(self.weights.astype(float)), self.schema
        if schema.standardized:
            numbers = len(schema.mean)
            layers[0][:, :-1] /= 1 if schema.sparse_scale is None else schema.sparse_scale
            layers[0][:, :numbers] /= schema.scale
            layers[0][:, -1] -= (layers[0][:, :numbers] * schema.mean).sum(axis=1)
        layers[-1] *= schema.target_scale
        layers[-1][:, -1] += schema.target_mean
        return layers

    def prediction_columns(self, features: Features) -> dict[str, Array]:
        outputs = self.outputs(features)
        if self.task == "regression":
            return {"prediction": outputs[0]}
        labels = np.array(self.schema.classes)[probabilities(outputs).argmax(axis=0)]
        if (
            self.task == "multiclass" and self.network.head is Head.SIGMOID_SQUARED
        ):  # each is a score of its own
            return {"prediction": labels} | {
                f"score_{name}": each for name, each in zip(self.schema.classes, outputs, strict=True)
            }
        return {"prediction": labels} | ({"score": outputs[0]} if self.task == "binary" else {})

    def to_bytes(self) -> bytes:
        tensors = {}
        for n, layer in enumerate(self.network.layers(self.weights)):
            tensors[f"layer{n}.weight"], tensors[f"layer{n}.bias"] = layer[:, :-1], layer[:, -1]
        schema = self.schema.as_value()
        if (sparse_scale := schema.pop("sparse_scale")) is not None:
            tensors["sparse_scale"] = sparse_scale
        schema["label_map"] = dict(sorted(schema["label_map"].items()))
        description = {
            "sizes": self.network.sizes,
            "activation": self.network.activation.name.lower(),
            "head": self.network.head.name.lower(),
            "schema": schema,
        }
        return TensorFile(NETWORK, description, tensors).to_bytes()

    @classmethod
    def from_stored(cls, stored: TensorFile) -> Self:
        _, description, tensors = stored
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
