"""An ensemble is exported as one ONNX graph, in which all members read the same raw columns."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.errors import ConfigError
from guagua_py.models.ensemble import EnsembleModel, Member
from guagua_py.models.exports.onnx_export import MAX_BYTES, add_glm, add_network
from guagua_py.models.exports.onnx_graph import OnnxGraph
from guagua_py.models.exports.trees_onnx import add_trees
from guagua_py.models.glm import GlmModel
from guagua_py.models.network import Model


def to_onnx(model: EnsembleModel) -> bytes:
    graph = _EnsembleGraph(model)
    terms = []
    # The constants are summed apart from the graph, because a label far from zero needs them in float64.
    bias = np.zeros(1)
    for member, share in zip(model.members, model.shares, strict=True):
        with graph.building(member):
            scores, scale, offset = _add_member(graph, member)
        terms.append(graph.op("Mul", graph.as_numbers(scores), share * scale))
        bias = bias + share * offset
    graph.add_outputs(graph.op("Sum", *terms), bias)
    return graph.to_bytes()


def _add_member(graph: OnnxGraph, member: Member) -> tuple[str, float, Array | float]:
    """Return a value, and the scale and the offset that make it the member's part of the raw scores."""
    if isinstance(member, GlmModel):
        return add_glm(graph, member), 1.0, 0.0
    if not isinstance(member, Model):
        sums, bias = add_trees(graph, member)
        return sums, 1.0, 0.0 if bias is None else bias
    if member.task == "regression":
        return add_network(graph, member), member.schema.target_scale, member.schema.target_mean
    return add_network(graph, member), 1.0, 0.0


class _EnsembleGraph(OnnxGraph):
    """It declares each raw column once, and has only one of equal nodes, such as a category's lookup."""

    def __init__(self, model: EnsembleModel) -> None:
        super().__init__(model)
        self._ensemble = model
        self._known: dict[bytes, str] = {}
        self._bytes = 0
        schemas = [model.schema, *(member.schema for member in model.members)]
        with_offset = {column.name for schema in schemas for column in schema.columns if column.offset}
        for column in model.schema.features("number", "date"):
            self._declare(column.name, "float64" if column.name in with_offset else model.dtype)
        for column in model.schema.features("sparse"):
            self._declare(column.name, model.dtype, model.schema.input_count)
        for column in model.schema.features("category"):
            self._declare(column.name, "object")
        if model.schema.exposure:
            self._declare(model.schema.exposure.name, model.dtype)

    @contextmanager
    def building(self, member: Member) -> Iterator[None]:
        """Within this, numbers and constants have the member's type."""
        self._model, self.dtype = member, member.dtype
        yield
        self._model, self.dtype = self._ensemble, self._ensemble.dtype

    def number_input(self, name: str, width: int = 1) -> str:
        schema = self._ensemble.schema
        if schema.is_sparse and width < schema.input_count:
            name = self.op("Slice", name, np.array([0]), np.array([width]), np.array([1]))
        return self.as_numbers(name)

    def column_input(self, name: str, offset: float) -> str:
        if offset:
            name = self.op("Sub", name, self._stored(np.array(offset, np.float64)))
        return self.as_numbers(name)

    def text_input(self, name: str) -> str:
        return name

    def op(self, kind: str, *operands: str | Array | float, **attributes: Any) -> str:
        name = super().op(kind, *operands, **attributes)
        node = self._nodes[-1]
        parts = [repr((kind, *node.input)).encode(), *(each.SerializeToString() for each in node.attribute)]
        return self._first_of(name, b"".join(parts), self._nodes)

    def _stored(self, array: Array) -> str:
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        form = repr((array.dtype.str, array.shape)).encode()
        return self._first_of(super()._stored(array), form + content, self._constants)

    def _first_of(self, name: str, content: bytes, added: list[Any]) -> str:
        """Return the name of the first value with this content. A later one is taken off `added` again."""
        first = self._known.setdefault(hashlib.sha256(content).digest(), name)
        if first == name:
            self._bytes += added[-1].ByteSize()
        else:
            added.pop()
            self._names.remove(name)
        if self._bytes > MAX_BYTES:
            raise ConfigError("an ONNX file holds up to 2 GiB, and this ensemble is larger")
        return first
