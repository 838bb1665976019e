"""The change of each encoded input from its baseline is traced back to the user's columns."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table.encoders.target import Side, TargetEncoder
from guagua_py.data.table.feature_rows import FeatureRows
from guagua_py.data.table.schema import Schema
from guagua_py.errors import ConfigError
from guagua_py.models.explanation.baseline import baseline_inputs, baseline_row

_MOST_INDICES = 10_000


class ColumnChange(NamedTuple):
    """The column at this position moves a span of the inputs by an array of the shape (inputs, rows)."""

    column: int
    span: slice
    change: Array


class InputChanges(NamedTuple):
    inputs: Array
    """They have the shape (inputs, rows)."""
    parts: list[ColumnChange]
    column_count: int

    def by_column(self, multipliers: Array) -> Array:
        """Return each column's sum of its changes times their multipliers."""
        sums = np.zeros((self.column_count, self.inputs.shape[1]))
        for column, span, change in self.parts:
            sums[column] += (multipliers[span] * change).sum(axis=0)
        return sums


class DenseInputs:
    def __init__(self, schema: Schema, dtype: str) -> None:
        self._schema = schema
        self._row = FeatureRows(schema, baseline_row(schema, dtype))
        self.columns = [column.name for column in schema.features("number", "date", "category")]
        self._positions = {name: position for position, name in enumerate(self.columns)}
        self.baseline = baseline_inputs(schema, dtype)

    def changes(self, rows: FeatureRows) -> InputChanges:
        inputs = rows.inputs_by_column.astype(np.float64)
        changes = inputs - self.baseline[:, None]
        spans = [self._schema.spans[name] for name in self.columns]
        parts = [ColumnChange(column, span, changes[span]) for column, span in enumerate(spans)]
        return InputChanges(inputs, [*parts, *self._of_pairs(rows, changes)], len(spans))

    def _of_pairs(self, rows: FeatureRows, changes: Array) -> Iterator[ColumnChange]:
        """Share each pair's target statistic between its two columns, by their Shapley values."""
        pairs = [statistic for statistic in self._schema.statistics if len(statistic["sides"]) == 2]
        if not pairs:
            return
        encoder = self._schema.encoders[-1]
        assert isinstance(encoder, TargetEncoder)
        spans = [span for name, span in self._schema.spans.items() if name not in self._positions]
        own = rows.numbers, rows.category_numbers
        usual = self._row.numbers, self._row.category_numbers
        for statistic, span in zip(pairs, spans, strict=True):
            first, second = statistic["sides"]
            width = encoder.count_of(second)
            only_first = encoder.numbers_of(first, *own) * width + encoder.numbers_of(second, *usual)
            only_second = encoder.numbers_of(first, *usual) * width + encoder.numbers_of(second, *own)
            cells = np.stack([only_first, only_second])
            slots = np.searchsorted(statistic["cells"], cells)
            is_known = statistic["cells"].take(slots, mode="clip") == cells
            alone = statistic["table"].astype(np.float64).take(slots, axis=1, mode="clip") * is_known
            lead = alone[:, 0] - alone[:, 1]
            yield ColumnChange(self._position_of(first), span, (changes[span] + lead) / 2)
            yield ColumnChange(self._position_of(second), span, (changes[span] - lead) / 2)

    def _position_of(self, side: Side) -> int:
        kinds = ("category",) if side["thresholds"] is None else ("number", "date")
        return self._positions[self._schema.features(*kinds)[side["position"]].name]


class SparseInputs:
    """The columns of LIBSVM input are the indices that have a weight, and its baseline is the empty row."""

    def __init__(self, first_weights: Array) -> None:
        self.indices = np.flatnonzero(first_weights.any(axis=0))
        if len(self.indices) > _MOST_INDICES:
            raise ConfigError(
                f"the model has weights for {len(self.indices):,} LIBSVM indices, and contributions are for "
                f"at most {_MOST_INDICES:,}; use program=gbdt, or a regression with model.l1"
            )
        self.columns = [str(index) for index in self.indices]
        self.baseline = np.zeros(len(self.indices))

    def changes(self, rows: FeatureRows) -> InputChanges:
        inputs = rows.inputs[:, self.indices].T.astype(np.float64).toarray()
        parts = [ColumnChange(n, slice(n, n + 1), inputs[n : n + 1]) for n in range(len(inputs))]
        return InputChanges(inputs, parts, len(inputs))
