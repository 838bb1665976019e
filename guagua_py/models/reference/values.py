"""`RowValues` holds what is binned of some rows: their features, and the score that a model gives them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.rows.batch import Features
from guagua_py.data.table.feature_rows import FeatureRows
from guagua_py.models.predictor import SupervisedPredictor

MISSING_CATEGORY = -1


class RowValues(NamedTuple):
    """The rows run along the last axis. LIBSVM rows have only scores."""

    scores: Array
    """A score is the probability of the positive label, the quantity, or the predicted class's number."""
    numbers: Array
    """These are `Features.numbers`."""
    categories: Array
    """These are `FeatureRows.category_numbers`, but for missing values."""

    @classmethod
    def of(cls, model: SupervisedPredictor, features: Features) -> Self:
        schema = model.schema
        scores = np.empty(features.rows)
        for span, rows in model.pieces(FeatureRows(schema, features)):
            outputs = model.outputs(rows)
            scores[span] = outputs.argmax(axis=0) if schema.task == "multiclass" else outputs[0]
        categories = np.empty((len(schema.categories), features.rows), np.int32)
        for encoder, numbers, cells in zip(
            schema.category_encoders, categories, features.others, strict=False
        ):
            numbers[:] = encoder.category_numbers(cells)
            if cells.null_count:
                numbers[cells.is_null().to_numpy(zero_copy_only=False)] = MISSING_CATEGORY
        return cls(scores, features.numbers, categories)

    @classmethod
    def joined(cls, parts: Sequence[Sequence[Array]]) -> Self:
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))

    def take(self, rows: Array) -> Self:
        return type(self)(*(array[..., rows] for array in self))
