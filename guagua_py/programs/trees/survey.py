"""Trees survey the rows once more, for their bins, their target statistics and their first scores."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

import guagua_py as gg
from guagua_py.arrays import Array
from guagua_py.learn.losses import (
    LossSetting,
    NewtonLoss,
    TweedieLoss,
    loss_for,
    starting_scores,
    weighted_quantile,
)
from guagua_py.learn.trees import features
from guagua_py.learn.trees.binning import Binning
from guagua_py.learn.trees.ensemble import Ensemble
from guagua_py.learn.trees.layouts import MAX_BINS, WORD_FEATURES, row_keys
from guagua_py.programs.trees import settings

_SAMPLE_CELLS = 1 << 23
_SAMPLE_ROWS = (1 << 13, 1 << 17)
_SPARSE_SAMPLE_BYTES = 128 << 20
_SMALL_HESSIAN = 0.05
_HUBER_DEVIATIONS = 2.0
"""This many median absolute deviations are Huber's 1.345 standard deviations of normal errors."""


class Baseline(TypedDict):
    """The trees of a job start from this. It is the shared value `baseline`."""

    binning: dict[str, Any]
    bias: Array
    loss: LossSetting
    trees: list[Array]
    """These are the arrays of the ensemble in `model.init`. A forest's values are not divided here."""
    monotone: dict[str, int]
    l2_unit: float
    """A default `model.l2` is a multiple of this, so that it follows the scale of the hessians."""
    label_spread: float


class _Sample(TypedDict):
    values: list[Any]
    """Each block has its numbers, or the three arrays of its sparse values."""
    targets: list[Array]
    weights: list[Array]
    exposures: list[Array]


class TreeSurvey(gg.SupervisedProgram):
    takes_raw_values = True
    is_forest: bool

    def configure(self, files: Sequence[Any]) -> None:
        if self.job.model.init:
            self.inherit_encoding(self._initial_model())
        super().configure(files)

    def survey(self, context: gg.MasterContext) -> Any:
        self.schema = schema = super().survey(context)
        loss = settings.loss_setting(self.job, self.columns.task)
        sample = self._draw_sample(schema, context)
        targets = np.concatenate(sample["targets"], dtype=np.float64)
        weights = np.concatenate(sample["weights"], dtype=np.float64)
        exposures = np.concatenate(sample["exposures"], dtype=np.float64)
        monotone = settings.monotone_of(self.job)
        deviations = np.abs(targets - weighted_quantile(targets, weights, 0.5))
        spread = float(np.average(deviations, weights=weights)) or 1.0
        if self.job.model.init:
            model = self._initial_model()
            binning, bias = model.binning, model.bias
            loss = settings.inherited_loss(self.job, loss, model.loss_setting)
            monotone = settings.inherited_monotone(monotone, model.monotone)
            trees = model.ensemble.scaled(model.iterations if self.is_forest else 1)
        else:
            if loss["name"] == "huber" and not loss["parameter"]:
                loss["parameter"] = _HUBER_DEVIATIONS * weighted_quantile(deviations, weights, 0.5) or spread
            binning = self._fit_binning(sample, schema, context)
            bias = self.first_margins(
                loss_for(loss, self.columns.task), targets / exposures, weights * exposures
            )
            trees = Ensemble.joined([])
        baseline = Baseline(
            binning=binning.as_value(),
            bias=bias,
            loss=loss,
            trees=list(trees),
            monotone=monotone,
            l2_unit=float(weights.mean())
            * _flatness(loss_for(loss, self.columns.task), bias, targets, exposures),
            label_spread=spread,
        )
        return self.schema | {"baseline": context.share("baseline", baseline)}

    def first_margins(self, loss: NewtonLoss, targets: Array, weights: Array) -> Array:
        return loss.best_constant(targets, weights, self.output_count)

    @property
    def output_count(self) -> int:
        return len(self.columns.classes) if self.columns.task == "multiclass" else 1

    def forecast_row_bytes(self, numbers: int, category_counts: Sequence[int], outputs: int) -> int:
        """A dense training row has each feature's bin twice, and its label, weight and key."""
        statistics = outputs if outputs <= features.MAX_STATISTIC_CLASSES else 0
        with_statistics = sum(count > features.FEW_CATEGORIES for count in category_counts)
        width = numbers + len(category_counts) + statistics * with_statistics
        return 2 * width + -width % WORD_FEATURES + (20 if self.job.input.weight is not None else 12)

    def sample_rows(self, data: Any, message: dict[str, Any], context: gg.WorkerContext) -> _Sample:
        sample = _Sample(values=[], targets=[], weights=[], exposures=[])
        for rows in self.surveyed_rows(data, message["schema"], message["share"]):
            if self.input_is_sparse:
                matrix = rows.sparse_values
                sample["values"].append([matrix.data, matrix.indices, matrix.indptr])
            else:
                sample["values"].append(rows.numbers)
            sample["targets"].append(rows.targets)
            sample["weights"].append(rows.weights)
            sample["exposures"].append(_exposures(rows))
        return sample

    def join_samples(self, left: dict[str, list[Any]], right: dict[str, list[Any]]) -> dict[str, list[Any]]:
        return {name: blocks + right[name] for name, blocks in left.items()}

    def sum_labels_by_category(self, data: Any, schema: Any, context: gg.WorkerContext) -> list[Array] | None:
        counts = [len(categories) + 1 for categories in schema["columns"]["categories"]]
        classes = len(schema["columns"]["classes"])
        totals: list[Array] | None = None
        for rows in self.surveyed_rows(data, schema):
            keys = row_keys(rows.row_numbers, self.job.seed)
            exposed_weights = rows.weights * _exposures(rows)  # a mean is then a label per exposure
            addends = np.vstack(
                [
                    np.ones(len(rows)),
                    exposed_weights,
                    rows.weights * features.averaged_labels(rows.targets, classes),
                ]
            )
            pairs = zip(rows.category_numbers, counts, strict=True)
            sums = [features.sum_by_category(numbers, count, keys, addends) for numbers, count in pairs]
            totals = list(map(np.add, totals, sums)) if totals else sums
        return totals

    def _draw_sample(self, schema: Any, context: gg.MasterContext) -> _Sample:
        if self.input_is_sparse:
            wanted_rows = self.rows_in(_SPARSE_SAMPLE_BYTES)
        else:
            wanted_rows = _SAMPLE_CELLS // max(1, len(self.columns.mean))
        message = {"schema": schema, "share": np.clip(wanted_rows, *_SAMPLE_ROWS) / self.row_counts["train"]}
        sample: _Sample = context.round(self.sample_rows, message, self.join_samples)
        if not any(weights.any() for weights in sample["weights"]):
            raise gg.DataError("next to no training row has a weight; leave the others out with input.where")
        return sample

    def _fit_binning(self, sample: _Sample, schema: Any, context: gg.MasterContext) -> Binning:
        bins = min(self.job.tree.bins, MAX_BINS - 1)
        if self.input_is_sparse:
            return self._fit_sparse_binning(sample, bins)
        numbers = np.concatenate(sample["values"], axis=1)
        found = features.number_features(numbers, bins)
        special = self.columns.special_values
        for n, column in enumerate(self.columns.features("number", "date")):
            if column.name in special:
                codes = np.subtract(special[column.name], column.offset)
                found[n] = features.feature_with_codes(n, numbers[n], codes, bins)
        if self.columns.categories:
            for source, sums in enumerate(context.round(self.sum_labels_by_category, schema)):
                found += features.category_features(source, sums)
        return Binning.of(found)

    def _fit_sparse_binning(self, sample: _Sample, bins: int) -> Binning:
        from scipy import sparse

        width = self.columns.input_count
        blocks = [sparse.csr_array(tuple(parts), (len(parts[2]) - 1, width)) for parts in sample["values"]]
        matrix = sparse.vstack(blocks, "csr")
        rows = self.row_counts["train"]
        min_rows = settings.min_rows(self.job, rows, self.is_forest)
        found = features.sparse_features(matrix, bins, min_rows * matrix.shape[0] // rows)
        if not found:
            raise gg.DataError(
                f"no index is in {min_rows} training rows, as a leaf needs; lower tree.min_rows"
            )
        return Binning.of(found, is_sparse=True)

    def _initial_model(self) -> gg.TreeModel:
        model = gg.load_model(str(self.job.model.init))
        if not isinstance(model, gg.TreeModel) or model.is_forest != self.is_forest:
            raise gg.ConfigError(f"model.init is {model.description}, to which {self.job.program} cannot add")
        return model


def _flatness(loss: NewtonLoss, bias: Array, targets: Array, exposures: Array) -> float:
    """Return 1, or less where small labels make a log link's hessians so small that L2 would drown them."""
    if not isinstance(loss, TweedieLoss):
        return 1.0
    hessians = loss.expand(starting_scores(bias, len(targets), exposures), targets).hessians
    return min(1.0, float(hessians.mean()) / _SMALL_HESSIAN)


def _exposures(rows: gg.TrainingRows) -> Array:
    return np.ones(len(rows)) if rows.exposures is None else rows.exposures
