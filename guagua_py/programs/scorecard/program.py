"""A scorecard's iterations are Newton steps of a logistic regression on the weights of evidence."""

import logging
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

import guagua_py as gg
from guagua_py.arrays import Array
from guagua_py.errors import quoted
from guagua_py.learn import importance
from guagua_py.learn.scorecard import regression, selection
from guagua_py.learn.scorecard.evidence import NEGATIVES, POSITIVES
from guagua_py.learn.scorecard.points import Scale
from guagua_py.learn.trees import kernels
from guagua_py.program import add_up
from guagua_py.programs.scorecard.notices import one_sided_bins
from guagua_py.programs.scorecard.survey import ScorecardSurvey, left_out

if TYPE_CHECKING:
    from guagua_py.models.card.table import CardTable, LeftOut
    from guagua_py.models.report.details import Explanation

_LOOKUP_COST = 40
"""Looking up a bin's points takes as long as this many multiplications in a matrix product."""
_TOLERANCE = 1e-12
"""The fit ends where a further step would lower the mean loss by less."""

log = logging.getLogger(__name__)


class Point(TypedDict):
    """A round measures the regression here."""

    chosen: list[int]
    """These candidates are in the regression."""
    coefficients: Array
    """The intercept comes first."""


class State(Point):
    """The state's own point is the best so far."""

    error: float
    hessian: Array
    trial: Array
    """The next iteration tries these coefficients."""
    left_out: list["LeftOut"]


class Scorecard(ScorecardSurvey):
    @cached_property
    def scale(self) -> Scale:
        settings = self.job.scorecard
        return Scale.of(settings.points, settings.odds, settings.pdo)

    def start(self, context: gg.MasterContext) -> State:
        """The derivatives of the constant model give the correlations, and the first step too."""
        totals = self.schema["candidates"]["totals"]
        coefficients = np.zeros(len(self.bins) + 1)
        coefficients[:1] = kernels.log(totals[[POSITIVES]] / totals[NEGATIVES])
        everything = Point(chosen=list(range(len(self.bins))), coefficients=coefficients)
        total = context.round(self.compute, everything)
        chosen, reasons = self._select(*regression.without_intercept(total["gradient"], total["hessian"]))
        kept = [0, *(number + 1 for number in chosen)]
        of_the_chosen = {"gradient": total["gradient"][kept], "hessian": total["hessian"][np.ix_(kept, kept)]}
        point = Point(chosen=chosen, coefficients=coefficients[kept])
        error, gradient, hessian = self._with_added_rows(total | of_the_chosen, point)
        return State(
            chosen=chosen,
            coefficients=coefficients[kept],
            error=error,
            hessian=hessian,
            trial=regression.newton_point(coefficients[kept], gradient, hessian),
            left_out=reasons,
        )

    def broadcast(self, state: State) -> Point:
        return Point(chosen=state["chosen"], coefficients=state["trial"])

    def compute(self, data: gg.Dataset, point: Point, context: gg.WorkerContext) -> dict[str, Any]:
        errors = dict.fromkeys(data.stored, 0.0)
        total = {"errors": errors, "weights": dict(data.total_weights)}
        for subset in errors:
            for binned, targets, weights in data.rows_of(subset):
                inputs = self._inputs(binned, point["chosen"])
                margins = point["coefficients"] @ inputs
                errors[subset] += float(self.loss.row_errors(margins[None], targets) @ weights)
                if subset == "train":
                    add_up(total, regression.derivatives(inputs, margins, targets, weights))
        return total

    def iteration_errors(self, state: Any, total: Any, context: gg.MasterContext) -> dict[str, float | None]:
        return self.mean_errors(total["errors"], total["weights"])

    def update(self, state: State, total: Any, context: gg.MasterContext) -> State:
        tolerance = _TOLERANCE * total["weights"]["train"]
        reached = state["trial"]
        error, gradient, hessian = self._with_added_rows(total, self.broadcast(state))
        if not error <= state["error"] + tolerance:  # the step was too long
            state["trial"] = (state["coefficients"] + reached) / 2
            return state
        trial = regression.newton_point(reached, gradient, hessian)
        if gradient @ (reached - trial) <= tolerance:
            context.halt("converged")
            reached = trial
        return State(
            chosen=state["chosen"],
            coefficients=reached,
            error=error,
            hessian=hessian,
            trial=trial,
            left_out=state["left_out"],
        )

    def scoring_state(self, state: State) -> Point:
        return Point(chosen=state["chosen"], coefficients=state["coefficients"])

    def raw_scores(self, state: Point, inputs: Array) -> Array:
        """The scores are those of the whole points, as the saved model's are."""
        intercept, *slopes = state["coefficients"].tolist()
        points = np.full(len(inputs), self.scale.base_points(intercept))
        for number, slope in zip(state["chosen"], slopes, strict=True):
            points += self.scale.bin_points(slope, self.woe[number]).take(inputs[:, number])
        return self.scale.margins(points)

    def make_model(self, state: State) -> gg.ScorecardModel:
        coefficients = state["coefficients"].tolist()
        used = [0, *(n for n in range(1, len(coefficients)) if coefficients[n])]
        errors = regression.standard_errors(state["hessian"][np.ix_(used, used)]).tolist()
        terms: list[Any] = []
        for position, error in zip(used, errors, strict=True):
            terms.append({"coefficient": coefficients[position], "standard_error": error})
        base, *columns = terms
        base["points"] = self.scale.base_points(coefficients[0])
        for position, column in zip(used[1:], columns, strict=True):
            number = state["chosen"][position - 1]
            points = self.scale.bin_points(coefficients[position], self.woe[number])
            column |= {**self.bins[number], "points": points.tolist()}
        unused = self.columns.spans.keys() - {column["name"] for column in columns}
        # A model needs a feature to count rows by, so a constant card keeps them all.
        schema = self.columns.without_features(unused, "it is not in the card") if columns else self.columns
        return gg.ScorecardModel(schema, columns, base, self.scale, self.job.model.dtype)

    def summarize(self, state: State, context: gg.MasterContext) -> dict[str, Any]:
        model = self.make_model(state)
        if not model.bins:
            log.warning("no column is left in the scorecard, so it is a constant; check the label")
        for notice in one_sided_bins(model):
            log.warning(notice)
        for name, content in model.readable_files().items():
            context.save(name, content)
        return super().summarize(state, context) | {"scorecard": self._table(state)}

    def explain(self, state: State, context: gg.MasterContext) -> "Explanation":
        return super().explain(state, context) | {"scorecard": self._table(state)}

    def column_importance(self, state: State, context: gg.MasterContext) -> dict[str, float]:
        slopes = zip(state["chosen"], state["coefficients"][1:], strict=True)
        spans = {self.bins[n]["name"]: slice(n, n + 1) for n, slope in slopes if slope}
        count = importance.affordable_rows(len(spans), _LOOKUP_COST * len(spans)) if spans else 0
        rows = self.sample_test_rows(count, context)
        if not rows:
            return {}

        def mean_error(binned: Array) -> float:
            errors = self.loss.row_errors(self.raw_scores(state, binned)[None], rows.targets)
            return float(np.average(errors, weights=rows.weights))

        shuffled = rows.inputs[importance.shuffled_order(len(rows.weights), self.job.seed)]
        return importance.loss_rises(np.asfortranarray(rows.inputs), shuffled, spans, mean_error)

    def _table(self, state: State) -> "CardTable":
        reasons = list(state["left_out"])
        for number, slope in zip(state["chosen"], state["coefficients"][1:], strict=True):
            if not slope:
                reasons.append(left_out(self.bins[number], "its coefficient would have the wrong sign"))
        reasons += self.schema["candidates"]["left_out"]
        for column in self.columns.columns:
            if column.note:
                reasons.append({"column": column.name, "iv": None, "reason": column.note})
        return self.make_model(state).table(reasons)

    def _with_added_rows(self, total: Any, point: Point) -> tuple[float, Array, Array]:
        """Return the training error, its gradient and its Hessian, which the fit goes by."""
        woe = [self.one_sided_woe[number] for number in point["chosen"]]
        inputs, targets, weights = regression.added_rows(woe, self.schema["candidates"]["totals"])
        margins = point["coefficients"] @ inputs
        error = total["errors"]["train"] + float(self.loss.row_errors(margins[None], targets) @ weights)
        added = regression.derivatives(inputs, margins, targets, weights)
        return error, total["gradient"] + added["gradient"], total["hessian"] + added["hessian"]

    def _inputs(self, binned: Array, chosen: list[int]) -> Array:
        """Return a row of ones and then each column's WoE, in the shape (coefficients, rows)."""
        inputs = np.empty((len(chosen) + 1, len(binned)))
        inputs[0] = 1
        for own, number in zip(inputs[1:], chosen, strict=True):
            self.woe[number].take(binned[:, number], out=own, mode="clip")  # "raise" would buffer
        return inputs

    def _select(self, covariance: Array, pull: Array) -> tuple[list[int], list["LeftOut"]]:
        """Return the candidates that enter the regression, and why the others do not."""
        bins = self.bins
        reasons = {}
        if not self.job.scorecard.bins:
            for number, (kept, correlation) in selection.correlated_columns(covariance).items():
                reasons[number] = f"its WoE correlates at {correlation:.2f} with {quoted(bins[kept]['name'])}"
        chosen = [number for number in range(len(bins)) if number not in reasons]
        top = self.job.select.top
        if top and top < len(chosen):
            best = selection.forward_selection(covariance[np.ix_(chosen, chosen)], pull[chosen], top)
            for position in sorted(set(range(len(chosen))).difference(best)):
                reasons[chosen[position]] = f"it is not among the select.top={top} most useful"
            chosen = [chosen[position] for position in best]
        return chosen, [left_out(bins[number], reason) for number, reason in reasons.items()]
