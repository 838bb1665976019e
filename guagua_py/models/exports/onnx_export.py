"""A network or a GLM is exported as an ONNX graph, with its preprocessing."""

from guagua_py.errors import ConfigError
from guagua_py.models.exports.onnx_graph import OnnxGraph
from guagua_py.models.glm import GlmModel
from guagua_py.models.network import Model

MAX_BYTES = (1 << 31) - (1 << 20)


def to_onnx(model: Model) -> bytes:
    if model.weights.nbytes > MAX_BYTES:
        raise ConfigError("an ONNX file holds up to 2 GiB, and this model is larger")
    graph = OnnxGraph(model)
    graph.add_outputs(add_network(graph, model))
    return graph.to_bytes()


def add_network(graph: OnnxGraph, model: Model) -> str:
    """Return the raw scores."""
    activation = model.network.activation.name.capitalize()
    values = graph.add_inputs()
    for n, layer in enumerate(model.network.layers(model.weights)):
        if n:
            values = graph.op(activation, values)
        values = graph.op("Gemm", values, layer[:, :-1], layer[:, -1], transB=1)
    return values


def glm_to_onnx(model: GlmModel) -> bytes:
    graph = OnnxGraph(model)
    graph.add_outputs(add_glm(graph, model))
    return graph.to_bytes()


def add_glm(graph: OnnxGraph, model: GlmModel) -> str:
    """Return the raw scores, without any exposure."""
    return graph.op("Gemm", graph.add_inputs(), model.weights[:-1, None], model.weights[-1:])
