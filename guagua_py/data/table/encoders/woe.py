"""Under `input.numbers=woe`, a number becomes the weight of evidence of its bin."""

from functools import cached_property
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.rows.batch import Features
from guagua_py.data.table.encoders.base import OnnxBuilder, PmmlBuilder, SqlBuilder
from guagua_py.data.table.encoders.number import ColumnEncoder
from guagua_py.data.table.encoders.slots import NumberSlots


class WoeEncoder(ColumnEncoder):
    """The knots are the cuts, and each slot has its WoE as a level: missing and special values too."""

    @cached_property
    def slots(self) -> NumberSlots:
        encoding = self.encoding
        return NumberSlots(
            self.column, self.position, encoding["knots"], encoding["special"], self.fills_zero
        )

    def input_names(self) -> list[str]:
        return [self.column.name]

    def encode(self, features: Features, inputs: Array) -> None:
        inputs[0] = np.take(self.encoding["levels"], self.slots.of(features))

    def to_onnx(self, graph: OnnxBuilder) -> str:
        return graph.op("Gather", np.array(self.encoding["levels"]), self.slots.to_onnx(graph))

    def to_pmml(self, document: PmmlBuilder) -> list[Any]:
        ends, slots = self.slots.raw_ranges(document.dtype)
        if not ends:  # a range must have an end
            ends, slots = [0.0], slots * 2
        slots.append(self.slots.missing_slot(document.dtype))
        document.number_field(self.column.name, None)
        field = document.bin_field(self.column.name, ends)
        levels = self.encoding["levels"]
        return [document.table([field], {(number,): levels[slot] for number, slot in enumerate(slots)}, 0.0)]

    def to_sql(self, query: SqlBuilder, weights: Array) -> list[str]:
        results = [query.literal(float(weights[0]) * level) for level in self.encoding["levels"]]
        return [self.slots.lookup_in_sql(query, results)]
