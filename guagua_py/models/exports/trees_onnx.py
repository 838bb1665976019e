"""Trees are exported as an ONNX graph around one `TreeEnsembleRegressor`."""

from typing import Any, NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.errors import ConfigError
from guagua_py.learn.losses import LEAST_SHARE
from guagua_py.learn.trees.binning import CATEGORY, NUMBER
from guagua_py.learn.trees.ensemble import Tree
from guagua_py.learn.trees.layouts import FEATURE, HIGH
from guagua_py.models.exports.onnx_graph import OnnxGraph
from guagua_py.models.exports.tree_splits import RawSplits
from guagua_py.models.trees import TreeModel

MAX_NODES = 30_000_000
"""This many stay below the 2 GiB that an ONNX file holds."""


class _Node(NamedTuple):
    """Each field is a list attribute of the operator, with `nodes_` before its name."""

    modes: bytes
    featureids: int = 0
    values: float = 0.0
    truenodeids: int = 0
    falsenodeids: int = 0
    missing_value_tracks_true: int = 0


def to_onnx(model: TreeModel) -> bytes:
    graph = OnnxGraph(model)
    graph.add_outputs(*add_trees(graph, model))
    return graph.to_bytes()


def add_trees(graph: OnnxGraph, model: TreeModel) -> tuple[str, Array | None]:
    """Return the raw scores without any exposure, and the bias if they lack that too."""
    splits = RawSplits(model)
    matrix, position_of_feature = _add_inputs(graph, model, splits)
    attributes: dict[str, list[Any]] = {}
    for number, tree in enumerate(splits.trees):
        nodes = _nodes(tree, model, splits, position_of_feature)
        for name, values in _attributes(nodes, tree, number, number % len(model.bias)).items():
            attributes.setdefault(name, []).extend(values)
        if len(attributes["nodes_modes"]) > MAX_NODES:
            raise ConfigError(f"an ONNX file holds up to {MAX_NODES:,} nodes; export this model as lightgbm")
    matrix = graph.as_doubles(matrix)  # onnxruntime adds the leaves in the type of the input
    sums = graph.op(
        "TreeEnsembleRegressor", matrix, domain="ai.onnx.ml", n_targets=len(model.bias), **attributes
    )
    if model.margins_are_shares:
        return _raw_scores_of_shares(graph, graph.op("Add", sums, model.bias), model), None
    return sums, model.bias


def _raw_scores_of_shares(graph: OnnxGraph, shares: str, model: TreeModel) -> str:
    logs = graph.op("Log", graph.op("Max", shares, LEAST_SHARE))
    if model.task == "multiclass":
        return logs
    others = graph.op("Max", graph.op("Sub", 1.0, shares), LEAST_SHARE)
    return graph.op("Sub", logs, graph.op("Log", others))


def _add_inputs(graph: OnnxGraph, model: TreeModel, splits: RawSplits) -> tuple[str, dict[int, int]]:
    """Return a matrix of the numbers and the categories' bins, and each feature's position in it."""
    schema = model.schema
    sources = model.binning.sources[model.binning.kinds == NUMBER]
    if schema.is_sparse:
        rows = graph.number_input(model.features[0], schema.input_count)
        return graph.op("Gather", rows, sources, axis=1), dict(enumerate(range(len(sources))))
    position_of_feature = dict(enumerate(sources.tolist()))
    parts = [graph.column_input(column.name, column.offset) for column in schema.features("number", "date")]
    for encoder in splits.encoders:
        categories = encoder.onnx_numbers(graph)
        for feature in splits.features_of(encoder):
            position_of_feature[feature] = len(parts)
            parts.append(graph.op("Gather", splits.bins_by_category(feature).astype(float), categories))
    return graph.op("Concat", *parts, axis=1), position_of_feature


def _nodes(tree: Tree, model: TreeModel, splits: RawSplits, position_of: dict[int, int]) -> list[_Node]:
    """Return the splits, then the leaves, and then the further tests of splits by a set.

    Before version 5 of `ai.onnx.ml`, which few runtimes have, a set is a chain of tests for equality.
    """
    children = tree.children()
    children = np.where(children < 0, len(children) + ~children, children)
    thresholds = splits.float32_thresholds(tree.splits).tolist()
    missing_goes_left = splits.missing_goes_left(tree.splits).tolist()
    nodes = [_Node(b"LEAF")] * (len(tree.splits) + len(tree.values))
    for number, (split, (left, right)) in enumerate(zip(tree.splits, children.tolist(), strict=True)):
        position = position_of[split[FEATURE]]
        kind = model.binning.kinds[split[FEATURE]]
        if kind == NUMBER:
            missing = int(missing_goes_left[number])
            nodes[number] = _Node(b"BRANCH_LEQ", position, thresholds[number], left, right, missing)
        elif kind == CATEGORY:
            bins, are_left = splits.smaller_side(split)
            inside, outside = (left, right) if are_left else (right, left)
            next_nodes = [*range(len(nodes), len(nodes) + len(bins) - 1), outside]
            pairs = zip(bins, next_nodes, strict=True)
            chain = [_Node(b"BRANCH_EQ", position, float(each), inside, then) for each, then in pairs]
            nodes[number] = chain[0]
            nodes += chain[1:]
        else:  # no category has a statistic's bin 0, which is for missing values
            nodes[number] = _Node(b"BRANCH_LEQ", position, float(split[HIGH]), left, right)
    return nodes


def _attributes(nodes: list[_Node], tree: Tree, number: int, output: int) -> dict[str, Any]:
    leaves = len(tree.values)
    by_field = zip(_Node._fields, zip(*nodes, strict=True), strict=True)
    return {f"nodes_{name}": values for name, values in by_field} | {
        "nodes_treeids": [number] * len(nodes),
        "nodes_nodeids": range(len(nodes)),
        "target_treeids": [number] * leaves,
        "target_nodeids": range(len(tree.splits), len(tree.splits) + leaves),
        "target_ids": [output] * leaves,
        "target_weights": tree.values.tolist(),
    }
