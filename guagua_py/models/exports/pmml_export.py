"""The model as a PMML 4.4 neural network, preprocessing included."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from guagua_py.data.table.schema import FURTHEST, Schema
from guagua_py.errors import ConfigError, DataError, quoted
from guagua_py.learn.network.architecture import Activation, Head
from guagua_py.models.network import Model

MAX_WEIGHTS = 2_000_000

_ACTIVATIONS = {Activation.SIGMOID: "logistic", Activation.TANH: "tanh", Activation.RELU: "rectifier"}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def to_pmml(model: Model) -> bytes:
    if len(model.weights) > MAX_WEIGHTS:
        raise ConfigError(f"PMML export takes up to {MAX_WEIGHTS:,} weights; export this model as ONNX")
    schema, is_regression = model.schema, model.task == "regression"
    root = Element("PMML", xmlns="http://www.dmg.org/PMML-4_4", version="4.4")
    _add(_add(root, "Header"), "Application", name="guagua-py")
    dictionary = _add(root, "DataDictionary")
    network = _add(
        root,
        "NeuralNetwork",
        functionName="regression" if is_regression else "classification",
        activationFunction=_ACTIVATIONS[model.network.activation],
    )
    mining, output, transformations, inputs = (
        _add(network, tag) for tag in ("MiningSchema", "Output", "LocalTransformations", "NeuralInputs")
    )
    fields = _Fields(schema, dictionary, mining, transformations, inputs)
    fields.add_features()
    target = fields.add_target()
    if not len(transformations):
        network.remove(transformations)

    kind = (
        {"optype": "continuous", "dataType": "double"}
        if is_regression
        else {"optype": "categorical", "dataType": "string"}
    )
    _add(output, "OutputField", name=fields.fresh("prediction"), feature="predictedValue", **kind)
    scores = (
        {"score": schema.classes[1]}
        if model.task == "binary"
        else {f"probability({name})": name for name in schema.classes}
    )
    for name, value in scores.items():
        _add(
            output,
            "OutputField",
            name=fields.fresh(name),
            optype="continuous",
            dataType="double",
            feature="probability",
            value=value,
        )

    last = _add_layers(network, model)
    outputs = _add(network, "NeuralOutputs")
    for unit, name in enumerate(schema.classes or [target]):
        derived = _add(_add(outputs, "NeuralOutput", outputNeuron=f"{last},{unit}"), "DerivedField", **kind)
        if is_regression:
            _add(derived, "FieldRef", field=target)
        else:
            _add(derived, "NormDiscrete", field=target, value=name)
    indent(root, " ")
    return bytes(tostring(root, "utf-8", xml_declaration=True))


class _Fields:
    """Declares the raw columns, and derives the network's inputs from them."""

    def __init__(
        self, schema: Schema, dictionary: Element, mining: Element, transformations: Element, inputs: Element
    ) -> None:
        self._schema, self._dictionary, self._mining = schema, dictionary, mining
        self._transformations, self._inputs = transformations, inputs
        self._names = {column.name for column in schema.columns}

    def fresh(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def add_features(self) -> None:
        schema = self._schema
        if schema.sparse_scale is not None:
            for index, scale in enumerate(schema.sparse_scale.tolist()):
                self._add_number(f"feature_{index}", 0.0, scale)
        for column, mean, scale in zip(
            schema.features("number", "date"), schema.mean, schema.scale, strict=True
        ):
            self._add_number(column.name, mean, scale)
        for n, column in enumerate(schema.features("category")):
            self._add_category(column.name, schema.spellings(n), len(schema.categories[n]))

    def add_target(self) -> str:
        name = next(column.name for column in self._schema.columns if column.role == "label")
        optype, kind = ("categorical", "string") if self._schema.classes else ("continuous", "double")
        field = _add(self._dictionary, "DataField", name=name, optype=optype, dataType=kind)
        for value in self._schema.classes:
            _add(field, "Value", value=value)
        _add(self._mining, "MiningField", name=name, usageType="target")
        return name

    def _add_number(self, name: str, mean: float, scale: float) -> None:
        _add(self._dictionary, "DataField", name=name, optype="continuous", dataType="double")
        _add(
            self._mining,
            "MiningField",
            name=name,
            missingValueReplacement=repr(mean),
            missingValueTreatment="asMean",
        )
        steps = (
            [("min", FURTHEST), ("max", -FURTHEST), ("/", scale), ("-", mean)]
            if self._schema.standardized
            else []
        )
        chain = [self._new_input()]
        for function, _ in steps:
            chain.append(_add(chain[-1], "Apply", function=function))
        _add(chain[-1], "FieldRef", field=name)
        for step, (_, operand) in zip(chain[1:], steps, strict=True):
            _add(step, "Constant", dataType="double").text = repr(operand)

    def _add_category(self, name: str, spellings: dict[str, int], other: int) -> None:
        _add(self._dictionary, "DataField", name=name, optype="categorical", dataType="string")
        _add(self._mining, "MiningField", name=name)
        slot = self.fresh(f"category({name})")
        derived = _add(
            self._transformations, "DerivedField", name=slot, optype="categorical", dataType="string"
        )
        mapping = _add(
            derived,
            "MapValues",
            outputColumn="slot",
            dataType="string",
            defaultValue=str(other),
            mapMissingTo=str(spellings.get("", other)),
        )
        _add(mapping, "FieldColumnPair", field=name, column="value")
        table = _add(mapping, "InlineTable")
        for spelling, number in spellings.items():
            if spelling and not _NOT_IN_XML.search(spelling):  # no PMML engine could be given such a value
                row = _add(table, "row")
                _add(row, "value").text, _add(row, "slot").text = spelling, str(number)
        for number in range(other + 1):
            _add(self._new_input(), "NormDiscrete", field=slot, value=str(number))

    def _new_input(self) -> Element:
        neuron = _add(self._inputs, "NeuralInput", id=f"0,{len(self._inputs)}")
        return _add(neuron, "DerivedField", optype="continuous", dataType="double")


def _add_layers(network: Element, model: Model) -> int:
    """Returns the last one's number."""
    *hidden, last = (layer.astype(np.float64) for layer in model.network.layers(model.weights))
    ending = {"activationFunction": "identity", "normalizationMethod": "softmax"}
    if model.task == "regression":
        last *= model.schema.target_scale
        last[:, -1] += model.schema.target_mean
        ending["normalizationMethod"] = "none"
    elif model.task == "binary":
        last = np.vstack([np.zeros_like(last), last])  # the softmax of 0 and z is the sigmoid of z
    elif model.network.head is Head.SIGMOID_SQUARED:
        ending = {"activationFunction": "logistic", "normalizationMethod": "simplemax"}
    for number, weights in enumerate([*hidden, last], 1):
        layer = _add(network, "NeuralLayer", **(ending if weights is last else {}))
        for unit, (*row, bias) in enumerate(weights.tolist()):
            neuron = _add(layer, "Neuron", id=f"{number},{unit}", bias=repr(bias))
            for source, weight in enumerate(row):
                SubElement(neuron, "Con", {"from": f"{number - 1},{source}", "weight": repr(weight)})
    return len(hidden) + 1


def _add(parent: Element, tag: str, **attributes: str) -> Element:
    for text in attributes.values():
        if _NOT_IN_XML.search(text):
            raise DataError(
                f"{quoted(text)} holds a control character, which XML cannot carry; export as ONNX"
            )
    return SubElement(parent, tag, attributes)
