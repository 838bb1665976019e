"""The model as an ONNX graph, preprocessing included: an input per raw column, predictions out."""

from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table.schema import FURTHEST
from guagua_py.errors import ConfigError
from guagua_py.learn.network.architecture import Head
from guagua_py.models.network import Model

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError:
    raise ConfigError("ONNX export needs the onnx package: pip install onnx") from None

_MAX_BYTES = (1 << 31) - (1 << 20)


class _Graph:
    def __init__(self, model: Model) -> None:
        self.dtype = model.weights.dtype
        self.number_type = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.nodes: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self.constants: list[Any] = []
        self._names = set(model.features)

    def name(self, wanted: str) -> str:
        """Inputs keep their columns' names, so ours give way."""
        while wanted in self._names:
            wanted += "_"
        self._names.add(wanted)
        return wanted

    def input(self, name: str, kind: int, width: int = 1) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["rows", width]))
        return name

    def output(self, value: str, name: str, kind: int, width: int = 1) -> None:
        name = self.name(name)
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, kind, ["rows", width]))

    def op(self, kind: str, *operands: str | Array | float, **attributes: Any) -> str:
        inputs = [each if isinstance(each, str) else self._constant(each) for each in operands]
        result = self.name(f"{kind}_{len(self.nodes)}")
        self.nodes.append(helper.make_node(kind, inputs, [result], **attributes))
        return result

    def _constant(self, value: Array | float) -> str:
        array, name = np.asarray(value), self.name(f"constant_{len(self.constants)}")
        self.constants.append(
            numpy_helper.from_array(array.astype(self.dtype) if array.dtype.kind == "f" else array, name)
        )
        return name


def to_onnx(model: Model) -> bytes:
    if model.weights.nbytes > _MAX_BYTES:
        raise ConfigError("an ONNX file holds up to 2 GiB, and this model is larger")
    graph, network = _Graph(model), model.network
    values = _inputs(graph, model)
    for n, layer in enumerate(network.layers(model.weights)):
        values = graph.op(network.activation.name.capitalize(), values) if n else values
        values = graph.op("Gemm", values, layer[:, :-1], layer[:, -1], transB=1)
    _outputs(graph, model, values)
    built = helper.make_graph(graph.nodes, "guagua", graph.inputs, graph.outputs, graph.constants)
    # The newest opset and IR version, which onnx would stamp, shut out most runtimes.
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 2)]
    return bytes(
        helper.make_model(
            built, opset_imports=opsets, ir_version=8, producer_name="guagua-py"
        ).SerializeToString()
    )


def _inputs(graph: _Graph, model: Model) -> str:
    schema = model.schema
    if schema.sparse_scale is not None:
        values = graph.input(model.features[0], graph.number_type, schema.input_count)
        return (
            graph.op("Clip", graph.op("Div", values, schema.sparse_scale), -FURTHEST, FURTHEST)
            if schema.standardized
            else values
        )
    parts = []
    if numeric := schema.features("number", "date"):
        mean = np.array(schema.mean)
        values = graph.op(
            "Concat", *(graph.input(column.name, graph.number_type) for column in numeric), axis=1
        )
        values = graph.op("Where", graph.op("IsNaN", values), mean, values)
        if schema.standardized:
            values = graph.op(
                "Clip",
                graph.op("Div", graph.op("Sub", values, mean), np.array(schema.scale)),
                -FURTHEST,
                FURTHEST,
            )
        parts.append(values)
    for n, column in enumerate(schema.features("category")):
        spellings, other = schema.spellings(n), len(schema.categories[n])
        slot = graph.op(
            "LabelEncoder",
            graph.input(column.name, TensorProto.STRING),
            domain="ai.onnx.ml",
            keys_strings=list(spellings),
            values_int64s=list(spellings.values()),
            default_int64=other,
        )
        parts.append(graph.op("Cast", graph.op("Equal", slot, np.arange(other + 1)), to=graph.number_type))
    return graph.op("Concat", *parts, axis=1)


def _outputs(graph: _Graph, model: Model, logits: str) -> None:
    schema = model.schema
    if model.task == "regression":
        graph.output(
            graph.op("Add", graph.op("Mul", logits, schema.target_scale), schema.target_mean),
            "prediction",
            graph.number_type,
        )
        return
    if model.task == "binary":
        logits = graph.op("Concat", graph.op("Mul", logits, 0.0), logits, axis=1)
    elif model.network.head is Head.SIGMOID_SQUARED:  # the logarithms of the sigmoids
        logits = graph.op("Neg", graph.op("Softplus", graph.op("Neg", logits)))
    shares = graph.op("Softmax", logits, axis=1)
    graph.output(
        graph.op("Gather", np.array(schema.classes, object), graph.op("ArgMax", logits, axis=1)),
        "prediction",
        TensorProto.STRING,
    )
    if model.task == "binary":
        graph.output(graph.op("Gather", shares, np.array([1]), axis=1), "score", graph.number_type)
    else:
        graph.output(shares, "probabilities", graph.number_type, len(schema.classes))
