"""A scorecard is exported as an ONNX graph that looks up each column's points, and adds them."""

import numpy as np

from guagua_py.models.exports.onnx_graph import OnnxGraph
from guagua_py.models.scorecard import ScorecardModel


def to_onnx(model: ScorecardModel) -> bytes:
    model.check_has_columns()
    graph = OnnxGraph(model)
    columns = zip(model.slots, model.points_of_slots, strict=True)
    by_column = [graph.op("Gather", points, slots.to_onnx(graph)) for slots, points in columns]
    sums = graph.op("ReduceSum", graph.op("Concat", *by_column, axis=1), np.array([1]))
    points = graph.op("Add", sums, np.array(model.base_points))
    above_even = graph.op("Sub", graph.as_numbers(points), model.scale.offset)
    odds = graph.op("Exp", graph.op("Div", above_even, model.scale.factor))
    negative, positive = (np.array([label], object) for label in model.schema.classes)
    is_positive = graph.op("LessOrEqual", points, np.array(model.cutoff_points))
    graph.add_output(graph.op("Where", is_positive, positive, negative), "prediction", "object")
    graph.add_output(graph.op("Div", 1.0, graph.op("Add", odds, 1.0)), "score", model.dtype)
    graph.add_output(points, "points", "int64")
    return graph.to_bytes()
