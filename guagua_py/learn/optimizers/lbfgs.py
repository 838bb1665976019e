"""L-BFGS with a backtracking line search, and under an L1 penalty OWL-QN (Andrew and Gao, 2007)."""

import math
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.optimizers.chain import (
    Converged,
    Penalty,
    Rule,
    RuleContext,
    State,
    dot,
    pseudo_gradient,
    within_orthant,
)

_FEWEST_PAIRS, _MOST_PAIRS, _REMEMBERED_NUMBERS = 10, 100, 1 << 20
_ENOUGH_OF_THE_PROMISE = 1e-4
_RECENT_PAIRS = 20
_MOST_TRIALS = 40


class Lbfgs(Rule):
    """`rate` is the length of the first step."""

    def __init__(self, l1: Penalty | None = None) -> None:
        self._l1 = l1

    def init(self, weights: Array) -> State:
        return {"pairs": [], "step": None, "gradient": None}

    def update(
        self, gradient: Array, state: State, weights: Array, context: RuleContext
    ) -> tuple[Array, State]:
        pairs = state["pairs"]
        if state["step"] is not None:
            change = gradient - state["gradient"]
            if (curvature := dot(state["step"], change)) > 1e-10 * dot(change, change):
                room = min(_MOST_PAIRS, max(_FEWEST_PAIRS, _REMEMBERED_NUMBERS // len(weights)))
                pairs = [*pairs, [state["step"], change, curvature]][-room:]
        slope = pseudo_gradient(gradient, weights, self._l1) if self._l1 else gradient
        # Old pairs can mislead; the newest alone still gives the steepest descent a fitting length.
        for remembered in (pairs, pairs[-1:]) if pairs[1:] else (pairs,):
            direction = self._direction(slope, remembered, weights, context.rate)
            if (step := self._search(direction, slope, weights, context)) is not None:
                return step, {"pairs": remembered, "step": (weights + step) - weights, "gradient": gradient}
        raise Converged

    def _direction(self, slope: Array, pairs: list[list[Any]], weights: Array, rate: float) -> Array:
        direction = -slope.astype(np.float64)
        if not pairs:
            return direction * (rate / (math.sqrt(dot(slope, slope)) or 1))
        if self._l1:
            # The curvature among the weights that can move is what counts for the step.
            free = (weights != 0) | (slope != 0)
            parts = [(step * free, change * free) for step, change, _ in pairs]
            pairs = [[*part, curvature] for part in parts if (curvature := dot(*part)) > 0] or pairs
        shares = []
        for step, change, curvature in reversed(pairs):
            shares.append(dot(step, direction) / curvature)
            direction -= shares[-1] * change
        # Unexplored directions are usually taken to curve like the last one. On a problem that takes long
        # they are flatter, and a bolder guess saves iterations.
        guesses = pairs[-1:] if len(pairs) <= _RECENT_PAIRS else pairs[-_RECENT_PAIRS:]
        direction *= max(curvature / dot(change, change) for _, change, curvature in guesses)
        for step, change, curvature in pairs:
            direction += (shares.pop() - dot(change, direction) / curvature) * step
        return direction

    def _search(self, direction: Array, slope: Array, weights: Array, context: RuleContext) -> Array | None:
        """A step that keeps enough of the fall that the slope promises; None once rounding hides any."""
        start, length = self._objective(weights, context), 1.0
        rounding = float(np.finfo(weights.dtype).eps) * max(abs(start), 1e-6) / 64
        for _ in range(_MOST_TRIALS):
            if -length * dot(slope, direction) <= rounding:
                return None
            step = (length * direction).astype(weights.dtype)
            step = within_orthant(step, weights, slope, self._l1) if self._l1 else step
            promise = -dot(slope, step)
            fall = start - self._objective(weights + step, context) if promise > 0 else math.nan
            if fall > 0 and fall >= _ENOUGH_OF_THE_PROMISE * promise:
                return step
            # The minimum of the parabola through what was promised and what came.
            length *= min(0.5, max(0.1, promise / 2 / (promise - fall))) if math.isfinite(fall) else 0.1
        return None

    def _objective(self, weights: Array, context: RuleContext) -> float:
        penalty = self._l1.per_weight(np.abs(weights, dtype=np.float64)).sum() if self._l1 else 0
        return context.loss_at(weights) + float(penalty)
