"""`Model` is a trained network with its preprocessing."""

from typing import Any, Self

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table.feature_rows import FeatureRows
from guagua_py.data.table.schema import Schema
from guagua_py.learn.losses import Loss
from guagua_py.learn.network.architecture import Activation, Head, Network
from guagua_py.learn.network.engines import DenseEngine, SparseEngine
from guagua_py.models.explanation.layered_predictor import LayeredPredictor
from guagua_py.models.explanation.layers import LayerContributions
from guagua_py.serialization.schema_versions import kind_for
from guagua_py.serialization.tensor_file import FileKind, TensorFile

_STATISTIC_ARRAYS = ("cells", "table")


class Model(LayeredPredictor):
    """The programs `nn`, `logistic` and `linear` save this kind of model."""

    kind = FileKind("network", 4)
    standardizes_label = True

    def __init__(self, schema: Schema, network: Network, weights: Array) -> None:
        self.schema = schema
        self.network = network
        self.weights = weights
        self.dtype = weights.dtype.name

    @property
    def description(self) -> str:
        return "a network"

    @property
    def loss(self) -> Loss:
        return self.network.loss

    def raw_scores(self, rows: FeatureRows) -> Array:
        engine = (
            SparseEngine(self.network) if self.schema.is_sparse else DenseEngine(self.network, self.dtype)
        )
        logits = np.empty((self.network.sizes[-1], len(rows)), self.dtype)
        for start in range(0, len(rows), engine.block_rows):
            positions = np.arange(start, min(len(rows), start + engine.block_rows))
            block = engine.pack(rows.take(positions), np.zeros(len(positions)), np.ones(len(positions)))
            logits[:, positions] = engine.score(self.weights, block).logits
        return logits

    def rescaled(self, slope: float, shift: float) -> Self:
        weights = self.weights.astype(np.float64)
        last = self.network.layers(weights)[-1]
        last *= slope
        last[:, -1] += (shift + (slope - 1) * self.schema.target_mean) / self.schema.target_scale
        return type(self)(self.schema, self.network, weights.astype(self.dtype))

    def contribution_values(self, rows: FeatureRows) -> Array:
        values = self._contributions.values(rows) * self.schema.target_scale
        values[:, -1] += self.schema.target_mean
        return values.reshape(-1, len(rows))

    def _new_contributions(self) -> LayerContributions:
        layers = self.network.layers(self.weights)
        return LayerContributions(self.schema, self.dtype, layers, self.network.activation)

    def only_layer(self) -> Array:
        layer, *upper = self.network.layers(self.weights.astype(np.float64))
        if upper:
            raise AttributeError("a network with hidden layers has no coefficients; see its contributions")
        layer *= self.schema.target_scale
        layer[:, -1] += self.schema.target_mean
        return layer

    def plain_layers(self) -> list[Array]:
        """Return the layers in float64, with the standardising of the inputs and the label folded in."""
        layers = self.network.layers(self.weights.astype(float))
        self.schema.fold_scaling_into(layers[0][:, :-1], layers[0][:, -1])
        layers[-1] *= self.schema.target_scale
        layers[-1][:, -1] += self.schema.target_mean
        return layers

    def to_bytes(self) -> bytes:
        tensors = {}
        for n, layer in enumerate(self.network.layers(self.weights)):
            tensors[f"layer{n}.weight"] = layer[:, :-1]
            tensors[f"layer{n}.bias"] = layer[:, -1]
        schema = self.schema.as_value()
        sparse_scale = schema.pop("sparse_scale")
        if sparse_scale is not None:
            tensors["sparse_scale"] = sparse_scale
        for n, statistic in enumerate(schema.get("statistics", ())):
            tensors |= {f"statistic{n}.{name}": statistic.pop(name) for name in _STATISTIC_ARRAYS}
        schema["label_map"] = dict(sorted(schema["label_map"].items()))
        description = {
            "sizes": self.network.sizes,
            "activation": self.network.activation.name.lower(),
            "head": self.network.head.name.lower(),
            "schema": schema,
        }
        return TensorFile(kind_for(self.kind, schema), description, tensors).to_bytes()

    @classmethod
    def from_file(cls, file: TensorFile, program: Any) -> Self:
        _, description, tensors = file
        network = Network(
            tuple(description["sizes"]),
            Activation[description["activation"].upper()],
            Head[description["head"].upper()],
        )
        layers = [
            np.column_stack([tensors[f"layer{n}.weight"], tensors[f"layer{n}.bias"]])
            for n in range(len(network.sizes) - 1)
        ]
        # The members of an ensemble share equal parts of their descriptions, so none may be changed.
        statistics = [
            statistic | {name: tensors[f"statistic{n}.{name}"] for name in _STATISTIC_ARRAYS}
            for n, statistic in enumerate(description["schema"].get("statistics", ()))
        ]
        arrays = {"sparse_scale": tensors.get("sparse_scale"), "statistics": statistics}
        schema = Schema.from_value(description["schema"] | arrays)
        return cls(schema, network, np.concatenate(layers, axis=None))
