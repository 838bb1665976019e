"""For `guagua calibrate`, each shard keeps its rows' margins, and each Newton step is a round over those."""

import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.errors import ConfigError, DataError
from guagua_py.learn.evaluation import calibration, means
from guagua_py.learn.evaluation.calibration import NoBestFit, Rescaling
from guagua_py.learn.losses import BinaryLogLoss, NewtonLoss, SquaredLoss, TweedieLoss
from guagua_py.learn.metrics import Metrics
from guagua_py.learn.trees.kernels import log as logarithm
from guagua_py.models.predictor import SupervisedPredictor
from guagua_py.program import Blocks, MasterContext, WorkerContext, add_up
from guagua_py.scoring.evaluation.labelled_rows import LabelledCounts, LabelledRows, LabelledScoring

_NOTABLE_SHARE = 0.05
"""A mean prediction that is off by less than this share of the rate, or of twice the RMSE, will do."""
_NOTABLE_HALF_INTERVALS = 1.5
"""That is about three standard errors."""

log = logging.getLogger(__name__)


class CalibrationFit(TypedDict):
    """calibration.json holds this. A pair has the figure before the calibration, and after it."""

    slope: float
    shift: float
    rows: dict[str, int]
    observed: float
    predicted: list[float]
    metric: str
    error: list[float]


class _Margins(NamedTuple):
    counts: LabelledCounts
    blocks: Blocks
    """Each has margins, the logarithms of any exposures, targets and weights."""


class Calibrate(LabelledScoring):
    def __init__(self, model: SupervisedPredictor, shift_only: bool) -> None:
        super().__init__(model)
        self.loss = calibration_loss(model)
        self.shift_only = shift_only

    def load(self, shard: Any) -> _Margins:
        rows = LabelledRows(self, shard)
        blocks = shard.blocks()
        for piece in rows:
            scores = self.model.raw_scores(piece.rows)[0].astype(np.float64)
            if self.model.standardizes_label:
                scores = self.model.schema.unscale_targets(scores)
            exposures = piece.rows.exposures
            offsets = np.zeros(len(scores)) if exposures is None else logarithm(exposures)
            blocks.append(scores - offsets, offsets, piece.targets.astype(np.float64), piece.weights)
        return _Margins(rows.counts, blocks)

    def compute(self, data: _Margins, state: None, context: WorkerContext) -> LabelledCounts:
        return data.counts

    def finish(self, state: LabelledCounts, context: MasterContext) -> dict[str, Any]:
        rows = self.report_rows(state)
        before = context.round(self._sum_means, [1.0, 0.0, 0.0])
        if not before or not means.row_count(before["observed"]):
            raise DataError("there is no row to calibrate on")
        observed = means.mean(before["observed"])
        rescaling, *errors = self._fit(means.mean(before["margin"]), observed, context)
        after = context.round(self._sum_means, list(rescaling))
        metric = "log_loss" if self.model.task == "binary" else self.loss.metric or "rmse"
        mean_errors = [error / means.total_weight(before["observed"]) for error in errors]
        found: CalibrationFit = {
            "slope": rescaling.slope,
            "shift": rescaling.intercept,
            "rows": rows,
            "observed": observed,
            "predicted": [means.mean(before["predicted"]), means.mean(after["predicted"])],
            "metric": metric,
            "error": list(map(math.sqrt, mean_errors)) if metric == "rmse" else mean_errors,
        }
        return {"calibration": found}

    def _fit(self, centre: float, observed: float, context: MasterContext) -> tuple[Rescaling, float, float]:
        is_linear = isinstance(self.loss, SquaredLoss)
        if not is_linear and (observed == 0 or (observed == 1 and self.model.task == "binary")):
            raise DataError("all the rows have the same label; calibrate on more rows")
        unchanged = Rescaling(1.0, 0.0, centre)
        spread = math.sqrt(means.mean(context.round(self._sum_means, list(unchanged))["squares"]))
        if not self.shift_only and spread <= 1e-12 * abs(centre):
            raise DataError(
                "all the rows have the same score, so there is no slope to fit; pass --shift-only"
            )
        size = max(spread, abs(centre), abs(observed)) or 1.0
        unit = size / 100 if is_linear else 1.0

        def sums_at(rescaling: Rescaling) -> Array:
            return np.asarray(context.round(self._sum_for_newton, list(rescaling)))

        # Where the old scores are all near 0 or 1, the hessian vanishes. At the mean label it does not.
        level = float(_margins_of(np.array([observed]), self.model)[0])
        start = Rescaling(1.0 if self.shift_only else 0.0, level - centre, centre)
        try:
            best, error = calibration.fit(sums_at, start, self.shift_only, spread, unit)
        except NoBestFit:
            raise DataError(
                "no finite slope fits these rows, as happens when the scores separate the labels; "
                "calibrate on more rows, or pass --shift-only"
            ) from None
        if best.slope <= 0:
            raise DataError(
                f"the best slope is {best.slope:.3g}, so the model does not rank these rows; "
                "check the label, train again, or pass --shift-only"
            )
        return best, float(sums_at(unchanged)[0]), error

    def _sum_means(self, data: _Margins, message: list[float], context: WorkerContext) -> dict[str, Array]:
        rescaling = Rescaling(*message)
        sums: dict[str, Array] = {}
        for margins, offsets, targets, weights in data.blocks:
            figures = {
                "margin": margins,
                "squares": np.square(margins - rescaling.centre),
                "predicted": self.loss.outputs(rescaling.apply(margins) + offsets),
                "observed": targets,
            }
            add_up(sums, means.sums_of(weights, figures))
        return sums

    def _sum_for_newton(self, data: _Margins, message: list[float], context: WorkerContext) -> Array:
        rescaling = Rescaling(*message)
        with np.errstate(over="ignore", invalid="ignore"):  # a step that is too long is taken back
            sums = (calibration.newton_sums(self.loss, rescaling, *block) for block in data.blocks)
            return sum(sums, np.zeros(calibration.SUM_COUNT))


def calibration_loss(model: SupervisedPredictor) -> NewtonLoss:
    """Return the loss that a calibration minimizes, or refuse a model that cannot take one."""
    if model.task == "multiclass":
        raise ConfigError(
            "calibrate takes a model of two classes or of a quantity, and this one has "
            f"{len(model.schema.classes)} classes; train it again on the newer rows"
        )
    model.rescaled(1.0, 0.0)
    if model.task == "binary":
        return BinaryLogLoss()
    if not isinstance(model.loss, SquaredLoss | TweedieLoss):
        raise ConfigError(
            "calibrate fits a mean, and model.loss=absolute, huber or quantile predicts none; "
            "train the model again on the newer rows"
        )
    return model.loss


def calibrated(model: SupervisedPredictor, slope: float, shift: float) -> SupervisedPredictor:
    """Return the rescaled model. The bins of its reference move along, so that they hold the same rows."""
    rescaled = model.rescaled(slope, shift)
    reference = model.schema.reference
    if not reference:
        return rescaled
    if model.schema.exposure and slope != 1:
        log.warning(
            "with an exposure, a slope reorders the predictions, so drift needs --reference for the new "
            "model; --shift-only avoids that"
        )
        return rescaled.with_schema(replace(model.schema, reference={}))
    margins = _margins_of(np.array(reference["score"]["edges"], np.float64), model)
    edges = model.loss.outputs(slope * margins + shift)
    reference = reference | {"score": reference["score"] | {"edges": edges.tolist()}}
    return rescaled.with_schema(replace(model.schema, reference=reference))


def _margins_of(outputs: Array, model: SupervisedPredictor) -> Array:
    if model.task == "binary":
        return np.asarray(logarithm(outputs) - logarithm(1 - outputs))
    return logarithm(outputs) if model.log_link else outputs


def miscalibration(model: SupervisedPredictor, found: Metrics) -> Iterator[str]:
    """Yield a notice if the mean prediction is off by more than chance explains, and by enough to matter."""
    interval = found["intervals"].get("mean_gap")
    if not interval or abs(found["mean_gap"]) <= _NOTABLE_HALF_INTERVALS * (interval[1] - interval[0]) / 2:
        return
    if model.task == "binary":
        rate = found["observed_rate"]
        size = min(rate, 1 - rate)
        finding = f"the mean score is {found['mean_score']:.3g}, but the observed rate is {rate:.3g}"
    elif isinstance(model.loss, SquaredLoss | TweedieLoss):
        size = found["mean_label"] if model.log_link else 2 * found["rmse"]
        side = "above" if found["mean_gap"] > 0 else "below"
        gap = abs(found["mean_gap"])
        finding = f"the mean prediction is {gap:.3g} {side} the mean label, {found['mean_label']:.6g}"
    else:  # a median or another quantile is not meant to meet the mean
        return
    if abs(found["mean_gap"]) <= _NOTABLE_SHARE * size:
        return
    remedy = "train the model again, as guagua calibrate does not take its kind"
    with suppress(ConfigError):
        calibration_loss(model)
        remedy = "guagua calibrate fits the model to rows like these"
    yield f"{finding}; {remedy}"
