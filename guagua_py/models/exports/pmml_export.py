"""A network is exported as a PMML neural network, with its preprocessing."""

from xml.etree.ElementTree import Element, SubElement

import numpy as np

from guagua_py.errors import ConfigError
from guagua_py.learn.network.architecture import Activation, Head
from guagua_py.models.exports.pmml_document import NUMBER, PmmlDocument, add
from guagua_py.models.network import Model

MAX_WEIGHTS = 2_000_000

_ACTIVATIONS = {Activation.SIGMOID: "logistic", Activation.TANH: "tanh", Activation.RELU: "rectifier"}


def to_pmml(model: Model) -> bytes:
    if len(model.weights) > MAX_WEIGHTS:
        raise ConfigError(f"PMML export takes up to {MAX_WEIGHTS:,} weights; export this model as ONNX")
    activation = _ACTIVATIONS[model.network.activation]
    document = PmmlDocument(model.schema, "NeuralNetwork", activationFunction=activation)
    inputs = add(document.model, "NeuralInputs")
    for number, expression in enumerate(document.add_inputs()):
        neuron = add(inputs, "NeuralInput", id=f"0,{number}")
        add(neuron, "DerivedField", **NUMBER).append(expression)
    label = document.add_label()
    _add_layers(document.model, model)
    outputs = add(document.model, "NeuralOutputs")
    last_layer = len(model.network.sizes) - 1
    for unit, name in enumerate(model.schema.classes or [label]):
        neuron = add(outputs, "NeuralOutput", outputNeuron=f"{last_layer},{unit}")
        derived = add(neuron, "DerivedField", **document.label_type)
        if model.task == "regression":
            add(derived, "FieldRef", field=label)
        else:
            add(derived, "NormDiscrete", field=label, value=name)
    return document.to_bytes()


def _add_layers(network: Element, model: Model) -> None:
    *hidden, last = model.network.layers(model.weights.astype(np.float64))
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
        attributes = ending if weights is last else {}
        layer = add(network, "NeuralLayer", **attributes)
        for unit, (*row, bias) in enumerate(weights.tolist()):
            neuron = add(layer, "Neuron", id=f"{number},{unit}", bias=repr(bias))
            for source, weight in enumerate(row):
                SubElement(neuron, "Con", {"from": f"{number - 1},{source}", "weight": repr(weight)})
