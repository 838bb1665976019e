"""An ONNX graph goes from raw columns to predictions. Only its middle depends on the kind of model."""

import logging
import math
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.errors import ConfigError, listing, quoted
from guagua_py.learn.losses import SigmoidSquaredLoss
from guagua_py.models.predictor import SupervisedPredictor

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError:
    raise ConfigError("ONNX export needs the onnx package: pip install onnx") from None

log = logging.getLogger(__name__)


class OnnxGraph:
    def __init__(self, model: SupervisedPredictor) -> None:
        self._model = model
        self.dtype = model.dtype
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._declared: set[str] = set()
        self._outputs: list[Any] = []
        self._constants: list[Any] = []
        self._names = set(model.features)
        if model.schema.exposure:
            self._names.add(model.schema.exposure.name)

    def add_inputs(self) -> str:
        """Declare the raw columns, and return the encoded inputs."""
        parts = [encoder.to_onnx(self) for encoder in self._model.schema.encoders]
        return parts[0] if self._model.schema.is_sparse else self.op("Concat", *parts, axis=1)

    def add_outputs(self, raw_scores: str, bias: Array | None = None) -> None:
        """Add the outputs, from raw scores that do not yet include any exposure, or this bias."""
        model = self._model
        values = raw_scores
        kind = self._number_type
        has_unknown_spread = bias is not None and not model.schema.standardized
        if model.task == "regression" and (model.label_is_far_from_zero or has_unknown_spread):
            kind = TensorProto.DOUBLE
            values = self.as_doubles(values)

        def constant(value: Array | float) -> str:
            return self._stored(np.asarray(value, helper.tensor_dtype_to_np_dtype(kind)))

        if bias is not None:
            values = self.op("Add", values, constant(bias))
        if model.task != "regression":
            self._add_class_outputs(values)
            return
        if model.log_link:
            values = self.op("Exp", values)
        if model.schema.exposure:
            exposures = self.number_input(model.schema.exposure.name)
            values = self.op("Mul", values, self.op("Cast", exposures, to=kind))
        if model.standardizes_label:
            scaled = self.op("Mul", values, constant(model.schema.target_scale))
            values = self.op("Add", scaled, constant(model.schema.target_mean))
        self._output(values, "prediction", kind)

    def add_output(self, value: str, name: str, dtype: str) -> None:
        """Add one output, for a kind of model that derives its own."""
        self._output(value, name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def to_bytes(self) -> bytes:
        self._mention_doubles()
        graph = helper.make_graph(self._nodes, "guagua", self._inputs, self._outputs, self._constants)
        # The newest opset and IR version, which onnx would stamp, shut out most runtimes.
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 2)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8, producer_name="guagua-py")
        return bytes(model.SerializeToString())

    def number_input(self, name: str, width: int = 1) -> str:
        self._declare(name, self.dtype, width)
        return name

    def column_input(self, name: str, offset: float) -> str:
        """A column with an offset keeps its digits only if that is subtracted in float64."""
        if not offset:
            return self.number_input(name)
        self._declare(name, "float64")
        return self.as_numbers(self.op("Sub", name, self._stored(np.array(offset, np.float64))))

    def text_input(self, name: str) -> str:
        self._declare(name, "object")
        return name

    def op(self, kind: str, *operands: str | Array | float, **attributes: Any) -> str:
        """Add a node, and return the name of its result. An operand that is no name is a constant."""
        inputs = [each if isinstance(each, str) else self._constant(each) for each in operands]
        result = self._unused_name(f"{kind}_{len(self._nodes)}")
        self._nodes.append(helper.make_node(kind, inputs, [result], **attributes))
        return result

    def as_numbers(self, value: str) -> str:
        return self.op("Cast", value, to=self._number_type)

    def as_doubles(self, value: str) -> str:
        return self.op("Cast", value, to=TensorProto.DOUBLE)

    @property
    def _number_type(self) -> int:
        return int(helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype)))

    def _declare(self, name: str, dtype: str, width: int = 1) -> None:
        if name in self._declared:  # a pair of columns reads them again
            return
        self._declared.add(name)
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, kind, ["rows", width]))

    def _mention_doubles(self) -> None:
        doubles = [
            quoted(value.name)
            for value in self._inputs + self._outputs
            if value.type.tensor_type.elem_type == TensorProto.DOUBLE
        ]
        if doubles and self._number_type != TensorProto.DOUBLE:
            log.warning(f"float32 would lose digits, so the graph has float64 for {listing(doubles)}")

    def _add_class_outputs(self, logits: str) -> None:
        model = self._model
        classes = model.schema.classes
        if model.task == "binary":
            logits = self.op("Concat", self.op("Mul", logits, 0.0), logits, axis=1)
        labels = self.op("Gather", np.array(classes, object), self._predicted_classes(logits))
        if model.task == "multiclass" and isinstance(model.loss, SigmoidSquaredLoss):
            logits = self._log_sigmoid(logits)
        probabilities = self.op("Softmax", logits, axis=1)
        self._output(labels, "prediction", TensorProto.STRING)
        if model.task == "binary":
            self._output(self.op("Gather", probabilities, np.array([1]), axis=1), "score", self._number_type)
        else:
            self._output(probabilities, "probabilities", self._number_type, len(classes))

    def _predicted_classes(self, logits: str) -> str:
        threshold = self._model.schema.threshold
        if threshold is None:
            return self.op("ArgMax", logits, axis=1)
        log_odds = self.op("Gather", logits, np.array([1]), axis=1)
        is_positive = self.op("GreaterOrEqual", log_odds, math.log(threshold / (1 - threshold)))
        return self.op("Cast", is_positive, to=TensorProto.INT64)

    def _log_sigmoid(self, values: str) -> str:
        """This is min(z, 0) - log(1 + exp(-|z|)), as onnxruntime has no Softplus for float64."""
        tail = self.op("Exp", self.op("Neg", self.op("Abs", values)))
        return self.op("Sub", self.op("Min", values, 0.0), self.op("Log", self.op("Add", tail, 1.0)))

    def _output(self, value: str, name: str, kind: int, width: int = 1) -> None:
        name = self._unused_name(name)
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, ["rows", width]))

    def _constant(self, value: Array | float) -> str:
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(self.dtype)
        return self._stored(array)

    def _stored(self, array: Array) -> str:
        name = self._unused_name(f"constant_{len(self._constants)}")
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def _unused_name(self, wanted: str) -> str:
        """Inputs keep their columns' names, so ours give way."""
        while wanted in self._names:
            wanted += "_"
        self._names.add(wanted)
        return wanted
