"""A column of numbers becomes inputs for its quantity, and then marks for its missing and special values."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.columns.column import Column
from guagua_py.data.rows.batch import Features
from guagua_py.data.stats.special_values import as_features
from guagua_py.data.table.encoders.base import MAX_DEVIATIONS, Encoder, OnnxBuilder, PmmlBuilder, SqlBuilder
from guagua_py.errors import ConfigError


class NumberEncoding(TypedDict):
    """A model stores this for each number and date. The values are raw, without the column's offset."""

    kind: str
    """It is a value of `input.numbers`."""
    fill: float
    """This quantity stands in for a missing or special value."""
    knots: list[float]
    levels: list[float]
    """Each kind of encoder says what its knots and levels are."""
    marks_missing: bool
    special: list[float]


@dataclass(frozen=True)
class ColumnEncoder(Encoder):
    """It encodes one number or date."""

    column: Column
    position: int
    """The column stands at this position among the numbers and dates."""
    encoding: NumberEncoding
    fills_zero: bool
    """Under `input.gaps=zero` the reader has made each missing value 0, and an export must do the same."""

    @property
    def widths(self) -> dict[str, int]:
        return {self.column.name: len(self.input_names())}

    def fold_into(self, weights: Array, biases: Array) -> None:
        kind = self.encoding["kind"]
        setting = "input.special" if kind == "zscore" else f"input.numbers={kind}"
        raise ConfigError(
            f"the model was trained with {setting}, which weights on the raw columns cannot express; "
            "export it as onnx or pmml, or train without that key"
        )


class NumberEncoder(ColumnEncoder):
    @property
    def quantity_names(self) -> list[str]:
        return [self.column.name]

    @abstractmethod
    def encode_quantities(self, values: Array, inputs: Array) -> None:
        """Fill the inputs before the marks. No value is missing, and each is less the column's offset."""

    @abstractmethod
    def quantities_to_onnx(self, graph: OnnxBuilder, values: str) -> str: ...

    @abstractmethod
    def quantities_to_pmml(self, document: PmmlBuilder, values: Any) -> list[Any]:
        """`values` is the expression of the raw values, with the offset."""

    def quantities_to_sql(self, query: SqlBuilder, values: str, weights: Array) -> str:
        """Return the inputs before the marks times these weights. `values` is as in `encode_quantities`."""
        raise ConfigError(f"input.numbers={self.encoding['kind']} has no form in SQL; export it as onnx")

    def input_names(self) -> list[str]:
        marked = [f"{code:.15g}" for code in self.encoding["special"]]
        if self.encoding["marks_missing"]:
            marked.append("(missing)")
        return self.quantity_names + [f"{self.column.name}={value}" for value in marked]

    def encode(self, features: Features, inputs: Array) -> None:
        values = features.numbers[self.position]
        is_missing = np.isnan(values)
        marks = [values == code for code in self.held(self.encoding["special"], values.dtype)]
        needs_fill = np.logical_or.reduce([*marks, is_missing]) if marks else is_missing
        if needs_fill.any():
            values = np.where(needs_fill, self.held(self.encoding["fill"], values.dtype), values)
        if self.encoding["marks_missing"]:
            marks.append(is_missing)
        first_mark = len(inputs) - len(marks)
        self.encode_quantities(values, inputs[:first_mark])
        if marks:
            inputs[first_mark:] = marks

    def to_onnx(self, graph: OnnxBuilder) -> str:
        offset = self.column.offset
        values = graph.column_input(self.column.name, offset)
        if self.fills_zero:
            values = graph.op("Where", graph.op("IsNaN", values), -offset, values)
        is_missing = needs_fill = graph.op("IsNaN", values)
        marks = [graph.op("Equal", values, code - offset) for code in self.encoding["special"]]
        for mark in marks:
            needs_fill = graph.op("Or", needs_fill, mark)
        if self.encoding["marks_missing"]:
            marks.append(is_missing)
        filled = graph.op("Where", needs_fill, self.encoding["fill"] - offset, values)
        quantities = self.quantities_to_onnx(graph, filled)
        return graph.op("Concat", quantities, *map(graph.as_numbers, marks), axis=1)

    def to_pmml(self, document: PmmlBuilder) -> list[Any]:
        offset = self.column.offset
        fill = float(self.held(self.encoding["fill"], document.dtype)) + offset
        raw = document.number_field(self.column.name, 0.0 if self.fills_zero else None)
        is_missing = document.apply("isMissing", raw)
        present = values = document.apply("if", is_missing, fill, raw)
        marks = []
        for code in self.held(self.encoding["special"], document.dtype):
            # PMML computes in float64, and the model takes all that rounds to a code for that code.
            distance = document.apply("abs", document.apply("-", present, float(code) + offset))
            is_code = document.apply("lessOrEqual", distance, float(np.spacing(abs(code))) / 2)
            marks.append(document.apply("if", is_missing, 0.0, document.apply("if", is_code, 1.0, 0.0)))
            values = document.apply("if", is_code, fill, values)
        if self.encoding["marks_missing"]:
            marks.append(document.apply("if", is_missing, 1.0, 0.0))
        return self.quantities_to_pmml(document, values) + marks

    def to_sql(self, query: SqlBuilder, weights: Array) -> list[str]:
        values = query.number(self.column.name)
        codes = self.held(self.encoding["special"], query.dtype)
        needs_fill = [*(f"{values} = {query.literal(code)}" for code in codes), f"{values} IS NULL"]
        fill = query.literal(float(self.held(self.encoding["fill"], query.dtype)))
        filled = query.named(query.case([(" OR ".join(needs_fill), fill)], values))
        first_mark = len(self.quantity_names)
        terms = [self.quantities_to_sql(query, filled, weights[:first_mark])]
        for mark, weight in zip(needs_fill, weights[first_mark:], strict=False):
            terms.append(query.case([(mark, query.literal(weight))], query.literal(0)))
        return terms

    def count_missing(self, features: Features) -> dict[str, int]:
        """A missing value that has a mark is as ordinary as any other."""
        if self.encoding["marks_missing"]:
            return {}
        return {self.column.name: int(np.isnan(features.numbers[self.position]).sum())}

    def held(self, raw: float | list[float], dtype: Any) -> Array:
        """Return raw values as `Features` holds them."""
        return as_features(raw, self.column, dtype)


class MarkedZScoreEncoder(NumberEncoder):
    """It makes one column's z-scores. The fill is the mean, and the one level is the scale."""

    def encode_quantities(self, values: Array, inputs: Array) -> None:
        with np.errstate(over="ignore"):
            np.subtract(values, self.held(self.encoding["fill"], values.dtype), out=inputs[0])
            inputs /= self._scale
        np.clip(inputs, -MAX_DEVIATIONS, MAX_DEVIATIONS, out=inputs)

    def quantities_to_onnx(self, graph: OnnxBuilder, values: str) -> str:
        deviations = graph.op("Sub", values, self.encoding["fill"] - self.column.offset)
        return graph.op("Clip", graph.op("Div", deviations, self._scale), -MAX_DEVIATIONS, MAX_DEVIATIONS)

    def quantities_to_pmml(self, document: PmmlBuilder, values: Any) -> list[Any]:
        mean = float(self.held(self.encoding["fill"], document.dtype)) + self.column.offset
        scores = document.apply("/", document.apply("-", values, mean), self._scale)
        return [document.apply("min", document.apply("max", scores, -MAX_DEVIATIONS), MAX_DEVIATIONS)]

    def quantities_to_sql(self, query: SqlBuilder, values: str, weights: Array) -> str:
        mean = query.literal(float(self.held(self.encoding["fill"], query.dtype)))
        scores = query.clip(f"({values} - {mean}) / {query.literal(self._scale)}", MAX_DEVIATIONS)
        return f"{query.literal(weights[0])} * {scores}"

    def unscale(self, inputs: Array) -> None:
        inputs[:, 0] = inputs[:, 0] * self._scale + self.encoding["fill"]

    def fold_into(self, weights: Array, biases: Array) -> None:
        if self.encoding["special"]:
            super().fold_into(weights, biases)
        weights /= self._scale
        biases -= weights[:, 0] * self.encoding["fill"]

    @property
    def _scale(self) -> float:
        return self.encoding["levels"][0]
