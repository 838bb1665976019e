"""A network or a GLM is exported as PMML with its preprocessing. A single layer is a regression."""

import numpy as np

from guagua_py.arrays import Array
from guagua_py.errors import ConfigError
from guagua_py.learn.network.architecture import Activation, Head
from guagua_py.models.exports.pmml_document import NUMBER, PmmlDocument, Section
from guagua_py.models.exports.xml_text import element
from guagua_py.models.glm import GlmModel
from guagua_py.models.network import Model

MAX_WEIGHTS = 2_000_000

_ACTIVATIONS = {Activation.SIGMOID: "logistic", Activation.TANH: "tanh", Activation.RELU: "rectifier"}
_NORMALIZATIONS = {"regression": "none", "binary": "logit", "multiclass": "softmax"}


def to_pmml(model: Model) -> bytes:
    _check_size(model.weights)
    layers = model.network.layers(model.weights.astype(np.float64))
    if model.task == "regression":
        layers[-1] *= model.schema.target_scale
        layers[-1][:, -1] += model.schema.target_mean
    if len(layers) == 1 and not _has_a_sigmoid_per_class(model):
        return _regression_model(model, layers[0]).to_bytes()
    return _neural_network(model, layers).to_bytes()


def glm_to_pmml(model: GlmModel) -> bytes:
    _check_size(model.weights)
    return _regression_model(model, model.weights[None]).to_bytes()


def _check_size(weights: Array) -> None:
    if len(weights) > MAX_WEIGHTS:
        raise ConfigError(f"PMML export takes up to {MAX_WEIGHTS:,} weights; export this model as ONNX")


def _has_a_sigmoid_per_class(model: Model) -> bool:
    """PMML's RegressionModel cannot say that."""
    return model.task == "multiclass" and model.network.head is Head.SIGMOID_SQUARED


def _regression_model(model: Model | GlmModel, layer: Array) -> PmmlDocument:
    normalization = "exp" if model.log_link else _NORMALIZATIONS[model.task]
    document = PmmlDocument(model, "RegressionModel", normalizationMethod=normalization)
    numeric: list[tuple[int, str]] = []
    categorical: list[tuple[int, str, str]] = []
    is_used = np.asarray(layer[:, :-1].any(axis=0))
    for position, expression in enumerate(document.add_inputs()):
        if expression.field and expression.value is not None:
            categorical.append((position, expression.field, expression.value))
        elif is_used[position]:
            name = f"input({model.schema.input_names[position]})"
            numeric.append((position, document.field_of(expression, name)))
    log_exposure = document.add_log_exposure()
    document.add_label()

    body = document.body
    classes = model.schema.classes[::-1] if model.task == "binary" else model.schema.classes
    for unit, weights in enumerate(layer):
        target = {"targetCategory": classes[unit]} if classes else {}
        with body.within("RegressionTable", intercept=weights[-1], **target):
            if log_exposure:
                body.add(element("NumericPredictor", name=log_exposure, coefficient=1.0))
            for position, field in numeric:
                body.add(element("NumericPredictor", name=field, coefficient=weights[position]))
            for position, field, value in categorical:
                body.add(
                    element("CategoricalPredictor", name=field, value=value, coefficient=weights[position])
                )
    if model.task == "binary":  # the other label gets the rest of the probability
        body.add(element("RegressionTable", intercept=0.0, targetCategory=classes[1]))
    return document


def _neural_network(model: Model, layers: list[Array]) -> PmmlDocument:
    document = PmmlDocument(model, "NeuralNetwork", activationFunction=_ACTIVATIONS[model.network.activation])
    body = document.body
    with body.within("NeuralInputs"):
        for number, expression in enumerate(document.add_inputs()):
            derived = element("DerivedField", expression.xml, **NUMBER)
            body.add(element("NeuralInput", derived, id=f"0,{number}"))
    label = document.add_label()

    *hidden, last = layers
    for number, weights in enumerate(hidden, 1):
        _add_layer(body, number, weights)
    if model.task == "binary":
        last = np.vstack([np.zeros_like(last), last])  # the softmax of 0 and z is the sigmoid of z
    if _has_a_sigmoid_per_class(model):
        _add_layer(body, len(layers), last, activationFunction="logistic", normalizationMethod="simplemax")
    else:
        normalization = "none" if model.task == "regression" else "softmax"
        _add_layer(body, len(layers), last, activationFunction="identity", normalizationMethod=normalization)

    targets = [element("NormDiscrete", field=label, value=name) for name in model.schema.classes]
    with body.within("NeuralOutputs"):
        for unit, target in enumerate(targets or [element("FieldRef", field=label)]):
            derived = element("DerivedField", target, **document.label_type)
            body.add(element("NeuralOutput", derived, outputNeuron=f"{len(layers)},{unit}"))
    return document


def _add_layer(body: Section, number: int, layer: Array, **attributes: str) -> None:
    with body.within("NeuralLayer", **attributes):
        for unit, weights in enumerate(layer):
            with body.within("Neuron", id=f"{number},{unit}", bias=weights[-1]):
                for source, weight in enumerate(weights[:-1].tolist()):
                    body.add(f'<Con from="{number - 1},{source}" weight="{weight}"/>')
