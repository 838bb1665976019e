"""A regression's weights become coefficients in the columns' own units, and against reference levels."""

from typing import NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table.schema import Schema

NO_REFERENCE = -1


class Terms(NamedTuple):
    """A term is an input that is no reference level. They stand in the order of the user's columns."""

    inputs: Array
    references: Array
    """A category is compared with the input at this position."""
    scales: Array
    means: Array
    """An input is its term less the mean, divided by the scale."""
    reference_levels: Array
    """Each category column has the input of its commonest value here."""

    def coefficients(self, layer: Array) -> tuple[Array, Array]:
        """Return each output's coefficients and intercept. The layer has a row for each, with a bias last."""
        of_references = np.where(self.references == NO_REFERENCE, 0, layer[:, self.references])
        coefficients = (layer[:, self.inputs] - of_references) / self.scales
        shifts = layer[:, self.reference_levels].sum(axis=1) - (coefficients * self.means).sum(axis=1)
        return coefficients, layer[:, -1] + shifts


def terms_of(schema: Schema) -> Terms:
    count = schema.input_count
    references = np.full(count, NO_REFERENCE)
    scales = np.ones(count)
    means = np.zeros(count)
    if schema.sparse_scale is not None:
        scales = schema.sparse_scale.astype(np.float64) if schema.standardized else scales
        return Terms(np.arange(count), references, scales, means, np.empty(0, np.intp))
    if schema.standardized and number_encoding(schema) == "zscore":
        for column, mean, scale in zip(
            schema.features("number", "date"), schema.mean, schema.scale, strict=True
        ):
            means[schema.spans[column.name].start] = mean
            scales[schema.spans[column.name].start] = scale
    levels = np.array([schema.spans[column.name].start for column in schema.features("category")], np.intp)
    for level, values in zip(levels, schema.one_hot_counts or map(len, schema.categories), strict=True):
        references[level : level + values + 1] = level
    names = dict.fromkeys([*(each.name for each in schema.columns if each.role == "feature"), *schema.spans])
    in_order = np.concatenate([np.arange(count)[schema.spans[name]] for name in names])
    inputs = in_order[~np.isin(in_order, levels)]
    return Terms(inputs, references[inputs], scales[inputs], means[inputs], levels)


def named_inputs(schema: Schema) -> list[str]:
    """Return the inputs' names, in which the category of missing values is no longer blank."""
    blank = {f"{column.name}=" for column in schema.features("category")}
    return [f"{name}(missing)" if name in blank else name for name in schema.input_names]


def number_encoding(schema: Schema) -> str:
    return schema.numbers[0]["kind"] if schema.numbers else "zscore"
