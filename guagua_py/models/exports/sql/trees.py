"""Each tree becomes a CASE expression."""

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.losses import LEAST_SHARE
from guagua_py.learn.trees.binning import CATEGORY, NUMBER
from guagua_py.learn.trees.ensemble import Tree
from guagua_py.learn.trees.layouts import FEATURE, HIGH, goes_left
from guagua_py.models.exports.sql.columns import SqlColumns
from guagua_py.models.exports.sql.expressions import case, literal, lookup, total
from guagua_py.models.exports.tree_splits import RawSplits
from guagua_py.models.trees import TreeModel

_LONGEST_LIST = 4
"""DuckDB makes a join of each longer IN list, and thousands of joins are too deep for it."""


def raw_scores_of_trees(columns: SqlColumns, model: TreeModel) -> list[str]:
    splits = RawSplits(model)
    writer = _TreeWriter(columns, model, splits)
    margins = []
    for output, bias in enumerate(model.bias):
        trees = map(writer.expression, splits.trees[output :: len(model.bias)])
        margins.append(columns.named(total([literal(bias), *trees])))
    if not model.margins_are_shares:
        return margins
    if model.task == "multiclass":
        return [_log_of_share(share) for share in margins]
    return [f"{_log_of_share(margins[0])} - {_log_of_share(f'1 - {margins[0]}')}"]


def _log_of_share(share: str) -> str:
    return f"LN(GREATEST({share}, {literal(LEAST_SHARE)}))"


class _TreeWriter:
    def __init__(self, columns: SqlColumns, model: TreeModel, splits: RawSplits) -> None:
        self._binning = model.binning
        self._splits = splits
        self._inputs: dict[int, str] = {}
        """Each feature has a raw number, or its category's bin."""
        for feature in np.flatnonzero(model.binning.kinds == NUMBER).tolist():
            self._inputs[feature] = columns.raw_number(model.column_of_feature[feature])
        for encoder in splits.encoders:
            numbers = encoder.sql_numbers(columns)
            for feature in splits.features_of(encoder):
                *bins, of_others = map(str, splits.bins_by_category(feature).tolist())
                self._inputs[feature] = columns.named(lookup(numbers, dict(enumerate(bins)), of_others))

    def expression(self, tree: Tree) -> str:
        """A split's larger side continues the same CASE, so even a deep tree nests only a few."""
        children = tree.children().tolist()
        leaves = tree.side_sums(np.ones(len(tree.values), int)).tolist()
        thresholds = self._splits.float64_thresholds(tree.splits).tolist()
        missing_goes_left = self._splits.missing_goes_left(tree.splits).tolist()

        def subtree(node: int) -> str:
            branches = []
            while node >= 0:
                tests_left = leaves[node][0] <= leaves[node][1]
                test = self._test(tree.splits[node], thresholds[node], missing_goes_left[node], tests_left)
                smaller, node = children[node] if tests_left else reversed(children[node])
                branches.append((test, subtree(smaller)))
            return case(branches, literal(tree.values[~node]))

        return subtree(0 if children else ~0)

    def _test(self, split: Array, threshold: float, missing_goes_left: bool, tests_left: bool) -> str:
        """Return the condition that a row goes left, or that it goes right."""
        feature = int(split[FEATURE])
        values = self._inputs[feature]
        kind = self._binning.kinds[feature]
        if kind == CATEGORY:
            bin_count = len(self._binning[feature].thresholds)
            return _is_among(values, goes_left(split)[:bin_count] == tests_left)
        comparison = "<=" if tests_left else ">"
        if kind != NUMBER:
            return f"{values} {comparison} {split[HIGH]}"
        test = f"{values} {comparison} {literal(threshold)}"
        return f"{test} OR {values} IS NULL" if missing_goes_left == tests_left else test


def _is_among(bins: str, is_member: Array) -> str:
    for operator, listed in (("IN", is_member), ("NOT IN", ~is_member)):
        if 0 < listed.sum() <= _LONGEST_LIST:
            return f"{bins} {operator} ({', '.join(map(str, np.flatnonzero(listed)))})"
    flags = "".join(map(str, is_member.astype(int)))
    return f"SUBSTR('{flags}', {bins} + 1, 1) = '1'"
