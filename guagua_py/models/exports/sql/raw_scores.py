"""Each kind of model has a raw score in SQL for each output, in the label's units and without exposure."""

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table.schema import Schema
from guagua_py.errors import ConfigError
from guagua_py.models.ensemble import EnsembleModel
from guagua_py.models.exports.sql.columns import SqlColumns
from guagua_py.models.exports.sql.expressions import literal, total
from guagua_py.models.exports.sql.query import SqlQuery
from guagua_py.models.exports.sql.scorecard import margin_of_scorecard
from guagua_py.models.exports.sql.trees import raw_scores_of_trees
from guagua_py.models.glm import GlmModel
from guagua_py.models.network import Model
from guagua_py.models.predictor import SupervisedPredictor
from guagua_py.models.scorecard import ScorecardModel
from guagua_py.models.trees import TreeModel


def raw_scores(query: SqlQuery, model: SupervisedPredictor) -> list[str]:
    columns = SqlColumns(query, model.schema, model.dtype)
    if isinstance(model, EnsembleModel):
        scores = _of_ensemble(query, model)
    elif isinstance(model, TreeModel):
        scores = raw_scores_of_trees(columns, model)
    elif isinstance(model, ScorecardModel):
        scores = [margin_of_scorecard(query, model)]
    elif isinstance(model, GlmModel):
        scores = [_linear(columns, model.schema, model.weights)]
    else:
        assert isinstance(model, Model)
        scores = _of_network(columns, model)
    return [query.named(score) for score in scores]


def _of_ensemble(query: SqlQuery, model: EnsembleModel) -> list[str]:
    parts = [
        [f"{literal(share)} * {score}" for score in raw_scores(query, member)]
        for member, share in zip(model.members, model.shares, strict=True)
    ]
    return [total(terms) for terms in zip(*parts, strict=True)]


def _of_network(columns: SqlColumns, model: Model) -> list[str]:
    *hidden, layer = model.network.layers(model.weights.astype(np.float64))
    if hidden:
        raise ConfigError(
            "a network with hidden layers cannot be exported as sql, nor can an ensemble that holds one; "
            "use onnx, or train logistic, linear, scorecard, gbdt or forest"
        )
    if model.task == "regression":
        layer = layer * model.schema.target_scale
        layer[:, -1] += model.schema.target_mean
    return [_linear(columns, model.schema, weights) for weights in layer]


def _linear(columns: SqlColumns, schema: Schema, weights: Array) -> str:
    """The bias is the last weight."""
    terms = [literal(weights[-1])]
    start = 0
    for encoder in schema.encoders:
        end = start + sum(encoder.widths.values())
        terms += encoder.to_sql(columns, weights[start:end])
        start = end
    return total(terms)
