"""Trees are exported as LightGBM's text model. It takes only numbers, so a second file maps the columns."""

import json
import logging
import math
import re
from functools import cached_property
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table.encoders.one_hot import OneHotEncoder
from guagua_py.errors import quoted
from guagua_py.learn.trees.binning import NUMBER
from guagua_py.learn.trees.ensemble import Tree
from guagua_py.learn.trees.layouts import FEATURE, goes_left
from guagua_py.models.exports.tree_splits import RawSplits
from guagua_py.models.trees import TreeModel

_CATEGORICAL, _DEFAULT_LEFT, _NAN_IS_MISSING = 1, 2, 8
"""These are the bits of a split's `decision_type`."""
_MOST_ROWS = (1 << 31) - 1
_REGRESSION_OBJECTIVES = {"squared": "regression", "absolute": "regression_l1"}
"""The other losses have LightGBM's names."""
_NOT_IN_A_NAME = re.compile(r'[\s\x00-\x1f",:=\\\[\]{}]')

log = logging.getLogger(__name__)


def to_lightgbm(model: TreeModel) -> bytes:
    if model.schema.exposure:
        name = quoted(model.schema.exposure.name)
        log.warning(f"LightGBM's prediction is per unit of exposure; multiply it by {name}")
    if model.margins_are_shares and model.task == "multiclass":
        log.warning("for a forest's probabilities, divide LightGBM's predictions by each row's sum")
    return _LightgbmModel(model).text().encode()


def to_lightgbm_columns(model: TreeModel) -> bytes:
    mapping = _LightgbmModel(model).column_mapping()
    return f"{json.dumps(mapping, indent=1, ensure_ascii=False)}\n".encode()


class _LightgbmModel:
    """It has one feature for each of the user's columns, so that its contributions are theirs too."""

    def __init__(self, model: TreeModel) -> None:
        self._model = model
        self._splits = RawSplits(model)
        self._columns = model.features
        if model.schema.is_sparse:
            self._columns = [str(index) for index in range(model.schema.input_count)]
        position_of = {name: position for position, name in enumerate(self._columns)}
        self._position_of_feature = np.array([position_of[name] for name in model.column_of_feature])

    def text(self) -> str:
        bias = self._model.bias
        trees = []
        for number, tree in enumerate(self._splits.trees):
            if number < len(bias):  # the format has no intercept
                tree = tree._replace(values=tree.values + bias[number])
            trees.append(f"Tree={number}\n{_lines(self._tree_fields(tree))}\n\n")
        header = {
            "version": "v4",
            "num_class": len(bias),
            "num_tree_per_iteration": len(bias),
            "label_index": 0,
            "max_feature_idx": len(self._columns) - 1,
            "objective": self._objective,
            "feature_names": self._feature_names,
            "feature_infos": self._feature_infos,
            "tree_sizes": [len(tree) for tree in trees],
        }
        return f"tree\n{_lines(header)}\n{''.join(trees)}end of trees\n\npandas_categorical:null\n"

    def column_mapping(self) -> dict[str, Any]:
        schema = self._model.schema
        columns = schema.features("number", "date", "category", "sparse")
        entries: dict[str, dict[str, Any]] = {
            column.name: {"column": column.name, "kind": column.kind} for column in columns
        }
        for column in schema.features("date"):
            entries[column.name]["unit"] = "days since 1970-01-01 UTC"
        for column in schema.features("sparse"):
            entries[column.name]["width"] = schema.input_count
        for encoder in self._splits.encoders:
            codes = self._codes[encoder.name].tolist()
            by_spelling = {"": codes[-1]} | {text: codes[n] for text, n in encoder.likely_spellings.items()}
            entries[encoder.name] |= {"other": codes[-1], "codes": by_spelling}
        exposure = schema.exposure.name if schema.exposure else None
        mapping = {"classes": schema.classes, "per_unit_of": exposure, "features": list(entries.values())}
        return mapping if schema.threshold is None else mapping | {"threshold": schema.threshold}

    @property
    def _objective(self) -> str:
        model = self._model
        if model.task == "regression":
            return _REGRESSION_OBJECTIVES.get(model.loss_setting["name"], model.loss_setting["name"])
        if model.margins_are_shares:  # these two objectives leave the sums as they are
            return "regression" if model.task == "binary" else "custom"
        return "binary sigmoid:1" if model.task == "binary" else f"multiclass num_class:{len(model.bias)}"

    @property
    def _feature_names(self) -> list[str]:
        """LightGBM separates names by spaces, and writes them into JSON as they are."""
        if self._model.schema.is_sparse:
            return [f"feature_{index}" for index in self._columns]
        taken = set(self._columns)
        names = []
        for column in self._columns:
            name = _NOT_IN_A_NAME.sub("_", column)
            while name != column and name in taken:
                name += "_"
            taken.add(name)
            names.append(name)
        return names

    @property
    def _feature_infos(self) -> list[str]:
        """A number has its range, and a category its codes. Only tools that read the model use them."""
        schema = self._model.schema
        infos = dict.fromkeys(self._columns, "none")
        if schema.is_sparse:
            assert schema.sparse_scale is not None
            for index in self._model.binning.sources.tolist():
                infos[str(index)] = f"[{-schema.sparse_scale[index]}:{schema.sparse_scale[index]}]"
        numeric = schema.features("number", "date")
        for column, lowest, highest in zip(numeric, schema.minimum, schema.maximum, strict=True):
            infos[column.name] = f"[{lowest}:{highest}]"
        for name, codes in self._codes.items():
            infos[name] = ":".join(map(str, range(-1, codes.max() + 1)))
        return list(infos.values())

    @cached_property
    def _codes(self) -> dict[str, Array]:
        return {encoder.name: self._codes_of(encoder) for encoder in self._splits.encoders}

    def _codes_of(self, encoder: OneHotEncoder) -> Array:
        """Return each category's code. Those with the same bins share one, which keeps the bitsets short."""
        own = self._splits.features_of(encoder)
        tables = [self._splits.bins_by_category(feature).tolist() for feature in own]
        code_of: dict[tuple[int, ...], int] = {}
        return np.array([code_of.setdefault(bins, len(code_of)) for bins in zip(*tables, strict=True)])

    @cached_property
    def _bins_by_code(self) -> dict[int, Array]:
        tables = {}
        for encoder in self._splits.encoders:
            first_categories = np.unique(self._codes[encoder.name], return_index=True)[1]
            for feature in self._splits.features_of(encoder):
                tables[feature] = self._splits.bins_by_category(feature)[first_categories]
        return tables

    def _tree_fields(self, tree: Tree) -> dict[str, Any]:
        features = tree.splits[:, FEATURE]
        children = tree.children()
        thresholds = self._splits.float64_thresholds(tree.splits).tolist()
        decisions = _NAN_IS_MISSING + _DEFAULT_LEFT * self._splits.missing_goes_left(tree.splits)
        bitsets: list[Array] = []
        for number in np.flatnonzero(self._model.binning.kinds[features] != NUMBER):
            bitset, is_swapped = self._bitset(tree.splits[number])
            if is_swapped:
                children[number] = children[number, ::-1]
            thresholds[number] = len(bitsets)
            decisions[number] = _NAN_IS_MISSING + _CATEGORICAL
            bitsets.append(bitset)
        counts = _within_int32(tree.rows)
        internal_counts = tree.side_sums(counts).sum(axis=1)
        fields = {
            "num_leaves": len(tree.values),
            "num_cat": len(bitsets),
            "split_feature": self._position_of_feature[features],
            "split_gain": tree.gains,
            "threshold": thresholds,
            "decision_type": decisions,
            "left_child": children[:, 0],
            "right_child": children[:, 1],
            "leaf_value": tree.values,
            "leaf_weight": counts,
            "leaf_count": counts,
            "internal_value": tree.side_sums(tree.values * counts).sum(axis=1) / internal_counts,
            "internal_weight": internal_counts,
            "internal_count": internal_counts,
        }
        if bitsets:
            fields["cat_boundaries"] = np.cumsum([0, *map(len, bitsets)])
            fields["cat_threshold"] = np.concatenate(bitsets)
        return fields | {"is_linear": 0, "shrinkage": 1}

    def _bitset(self, split: Array) -> tuple[Array, bool]:
        """Return the codes of LightGBM's left side, and whether that is our right side.

        LightGBM sends NaN and every code that it does not know right, so that must be the side of "other".
        """
        feature = int(split[FEATURE])
        is_left = goes_left(split)
        is_swapped = bool(is_left[self._splits.bins_by_category(feature)[-1]])
        is_member = is_left[self._bins_by_code[feature]] != is_swapped
        whole_words = np.append(is_member, np.zeros(-len(is_member) % 32, bool))
        return np.packbits(whole_words, bitorder="little").view("<u4"), is_swapped


def _within_int32(rows: Array) -> Array:
    """Contributions depend only on the leaves' shares of the rows."""
    divisor = math.ceil(rows.sum() / (_MOST_ROWS - len(rows)))
    return np.asarray(np.maximum(rows // divisor, 1))


def _lines(fields: dict[str, Any]) -> str:
    return "".join(f"{key}={' '.join(map(str, _as_list(value)))}\n" for key, value in fields.items())


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return list(value.tolist())
    return value if isinstance(value, list) else [value]
