"""`GlmModel` is a generalized linear model with a log link, and its preprocessing."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table.feature_rows import FeatureRows
from guagua_py.data.table.schema import Schema
from guagua_py.errors import DataError
from guagua_py.learn.losses import LossSetting, NewtonLoss, loss_for, starting_scores
from guagua_py.models.explanation.layered_predictor import LayeredPredictor
from guagua_py.models.explanation.layers import LayerContributions
from guagua_py.serialization.schema_versions import kind_for
from guagua_py.serialization.tensor_file import FileKind, TensorFile
from guagua_py.serialization.values import plain


class GlmModel(LayeredPredictor):
    """The program `linear` saves this kind of model under the losses `poisson`, `gamma` and `tweedie`."""

    kind = FileKind("glm", 3)

    def __init__(self, schema: Schema, weights: Array, loss_setting: LossSetting, dtype: str) -> None:
        self.schema = schema
        self.weights = weights
        """Each encoded input has one, and the bias is last. They are float64, whatever the inputs are."""
        self.loss_setting = loss_setting
        self.dtype = dtype

    @property
    def description(self) -> str:
        return f"a {self.loss_setting['name']} GLM"

    @cached_property
    def loss(self) -> NewtonLoss:
        return loss_for(self.loss_setting, self.task)

    def raw_scores(self, rows: FeatureRows) -> Array:
        scores = starting_scores(self.weights[-1:], len(rows), rows.exposures)
        if self.schema.is_sparse:
            scores += rows.inputs @ self.weights[:-1]
            return scores
        # With a matrix product, a row's last bits would depend on the rows that are scored with it.
        for weight, column in zip(self.weights[:-1], rows.inputs_by_column, strict=True):
            scores += np.multiply(weight, column, dtype=np.float64)
        return scores

    def rescaled(self, slope: float, shift: float) -> Self:
        weights = self.weights * slope
        weights[-1] += shift
        return type(self)(self.schema, weights, self.loss_setting, self.dtype)

    def contribution_values(self, rows: FeatureRows) -> Array:
        return self._contributions.values(rows).reshape(-1, len(rows))

    def _new_contributions(self) -> LayerContributions:
        return LayerContributions(self.schema, self.dtype, [self.weights[None]])

    def only_layer(self) -> Array:
        return self.weights[None]

    def to_bytes(self) -> bytes:
        schema = self.schema.as_value()
        schema["label_map"] = dict(sorted(schema["label_map"].items()))
        content = {"schema": schema, "weights": self.weights, "loss": self.loss_setting, "dtype": self.dtype}
        return TensorFile.of_value(kind_for(self.kind, schema), plain(content, "the model")).to_bytes()

    @classmethod
    def from_file(cls, file: TensorFile, program: Any) -> Self:
        content = file.value()
        schema = Schema.from_value(content["schema"])
        if content["weights"].shape != (schema.input_count + 1,):
            raise DataError("the model's weights do not fit its columns; copy or train it again")
        return cls(schema, content["weights"], content["loss"], content["dtype"])
