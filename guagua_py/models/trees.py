"""`TreeModel` is a sum of trees, with the binning that their splits refer to."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table.feature_rows import FeatureRows
from guagua_py.data.table.schema import Schema
from guagua_py.errors import ConfigError, DataError
from guagua_py.learn.losses import LossSetting, NewtonLoss, loss_for, raw_scores_of_shares, starting_scores
from guagua_py.learn.trees.binning import NUMBER, Binning
from guagua_py.learn.trees.ensemble import Ensemble
from guagua_py.learn.trees.explanation.shap import TreeShap
from guagua_py.learn.trees.kernels import log
from guagua_py.learn.trees.layouts import FEATURE, HIGH, LOW, SET, SPLIT_WIDTH
from guagua_py.models.predictor import SupervisedPredictor
from guagua_py.serialization.schema_versions import kind_for
from guagua_py.serialization.tensor_file import FileKind, TensorFile
from guagua_py.serialization.values import plain


class TreeModel(SupervisedPredictor):
    """The programs `gbdt` and `forest` save this kind of model.

    An output's margin is its bias plus a leaf value of each of its trees. A forest's leaf values are
    already divided by the number of trees.
    """

    kind = FileKind("trees", 3)
    dtype = "float32"
    takes_raw_values = True
    scores_on_threads = True

    def __init__(
        self,
        schema: Schema,
        binning: Binning,
        ensemble: Ensemble,
        bias: Array,
        loss_setting: LossSetting,
        is_forest: bool,
        monotone: Mapping[str, int] | None = None,
    ) -> None:
        self.schema = schema
        self.binning = binning
        self.ensemble = ensemble
        self.bias = bias
        self.loss_setting = loss_setting
        self.is_forest = is_forest
        self.monotone = dict(monotone or {})

    @property
    def description(self) -> str:
        return "a forest" if self.is_forest else "a model of boosted trees"

    @property
    def iterations(self) -> int:
        """Each iteration added a tree for each output."""
        return len(self.ensemble.split_counts) // len(self.bias)

    @cached_property
    def loss(self) -> NewtonLoss:
        return loss_for(self.loss_setting, self.task)

    @cached_property
    def column_of_feature(self) -> list[str]:
        """Each feature of the binning comes from this column, or is this index of LIBSVM input."""
        sources = self.binning.sources.tolist()
        if self.schema.is_sparse:
            return [str(index) for index in sources]
        numeric = self.schema.features("number", "date")
        categorical = self.schema.features("category")
        pairs = zip(self.binning.kinds.tolist(), sources, strict=True)
        return [(numeric if kind == NUMBER else categorical)[source].name for kind, source in pairs]

    def gain_shares(self) -> dict[str, float]:
        """Return each column's share of the gain of all splits, the largest first."""
        ensemble = self.ensemble
        gains = np.bincount(ensemble.splits[:, FEATURE], ensemble.gains, len(self.binning))
        shares = dict.fromkeys(self.column_of_feature, 0.0)
        for name, share in zip(self.column_of_feature, gains / (gains.sum() or 1), strict=True):
            shares[name] += float(share)
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    def raw_scores(self, rows: FeatureRows) -> Array:
        margins = starting_scores(self.bias, len(rows), rows.exposures)
        self.ensemble.add_to(margins, self.binning.bin(rows))
        return self.raw_scores_of(margins)

    @property
    def margins_are_shares(self) -> bool:
        """A forest's margins are its classes' shares of the leaves. Other margins are the raw scores."""
        return self.is_forest and self.task != "regression"

    def raw_scores_of(self, margins: Array) -> Array:
        return raw_scores_of_shares(margins) if self.margins_are_shares else margins

    def contribution_values(self, rows: FeatureRows) -> Array:
        values = np.zeros((len(self.bias), len(self.players) + 1, len(rows)))
        self._shap.add_to(values, self.binning.bin(rows))
        if rows.exposures is not None:
            values[:, -2] = log(rows.exposures)
        values[:, -1] = (self.bias + self._shap.means)[:, None]
        return values.reshape(-1, len(rows))

    @cached_property
    def players(self) -> list[str]:
        """These columns get contributions. Of LIBSVM input, they are the indices that a tree splits."""
        players = self.features
        if self.schema.is_sparse:
            players = [self.column_of_feature[n] for n in np.unique(self.ensemble.splits[:, FEATURE])]
        return [*players, self.schema.exposure.name] if self.schema.exposure else players

    @cached_property
    def _shap(self) -> TreeShap:
        numbers = {name: number for number, name in enumerate(self.players)}
        player_of_feature = np.array([numbers.get(name, -1) for name in self.column_of_feature])
        return TreeShap(self.ensemble, len(self.bias), player_of_feature)

    def rescaled(self, slope: float, shift: float) -> Self:
        if self.margins_are_shares:
            raise ConfigError(
                "a forest cannot be calibrated, as its leaves hold probabilities and not log-odds; "
                "train it again on the newer rows, or use gbdt"
            )
        ensemble = self.ensemble.scaled(slope)
        bias = self.bias * slope + shift
        return type(self)(
            self.schema, self.binning, ensemble, bias, self.loss_setting, self.is_forest, self.monotone
        )

    def to_bytes(self) -> bytes:
        splits = self.ensemble.splits
        schema = self.schema.as_value()
        schema["label_map"] = dict(sorted(schema["label_map"].items()))
        content = {
            "schema": schema,
            "binning": self.binning.as_value(),
            "trees": self.ensemble._asdict() | {"splits": splits[:, :SET]},
            "sets": splits[splits[:, LOW] > splits[:, HIGH], SET:],
            "bias": self.bias,
            "loss": self.loss_setting,
            "is_forest": self.is_forest,
            "monotone": self.monotone,
        }
        return TensorFile.of_value(kind_for(self.kind, schema), plain(content, "the model")).to_bytes()

    @classmethod
    def from_file(cls, file: TensorFile, program: Any) -> Self:
        content = file.value()
        stored = content["trees"]
        splits = np.zeros((len(stored["splits"]), SPLIT_WIDTH), np.int32)
        splits[:, :SET] = stored["splits"]
        splits[splits[:, LOW] > splits[:, HIGH], SET:] = content["sets"]
        model = cls(
            Schema.from_value(content["schema"]),
            Binning(**content["binning"]),
            Ensemble(**stored | {"splits": splits}),
            content["bias"],
            content["loss"],
            content["is_forest"],
            content["monotone"],
        )
        if not model._is_valid():
            raise DataError("the model's trees do not fit its columns; copy or train it again")
        return model

    @property
    def _numbers_per_row(self) -> int:
        return 1 if self.schema.is_sparse else len(self.binning)

    def _is_valid(self) -> bool:
        schema = self.schema
        numeric_columns = schema.input_count if schema.is_sparse else len(schema.mean)
        category_counts = [len(categories) + 1 for categories in schema.categories]
        fits_columns = self.binning.is_valid(numeric_columns, category_counts)
        return fits_columns and self.ensemble.is_valid(len(self.binning), self.binning.is_sparse)
