"""Update rules: two pure functions each, with their state as named arrays.

A rule takes the mean gradient and returns the step to add to the weights. Guagua defined RPROP, Manhattan
and Quickprop on the gradient summed over rows, and their constants depend on that scale, so they are
told the number of rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from guagua_py.arrays import Array

State: TypeAlias = dict[str, Any]


class Rule(NamedTuple):
    init: Callable[[Array], State]
    update: Callable[[Array, State, Array, float], tuple[Array, State]]
    """(gradient, state, weights, loss) -> (step, state)"""


def chain(*links: Rule) -> Rule:
    """Each link's output is the next one's gradient."""

    def init(weights: Array) -> State:
        return {str(n): link.init(weights) for n, link in enumerate(links)}

    def update(gradient: Array, state: State, weights: Array, loss: float) -> tuple[Array, State]:
        after = {}
        for n, link in enumerate(links):
            gradient, after[str(n)] = link.update(gradient, state[str(n)], weights, loss)
        return gradient, after

    return Rule(init, update)


def _stateless(transform: Callable[[Array, Array], Array]) -> Rule:
    return Rule(lambda _: {}, lambda gradient, state, weights, _: (transform(gradient, weights), state))


def l2_penalty(strength: float, exempt: Array) -> Rule:
    """Adds the gradient of strength / 2 * |weights|², without the positions in `exempt`."""

    def penalise(gradient: Array, weights: Array) -> Array:
        pull = strength * weights
        pull[exempt] = 0
        return np.add(pull, gradient, out=pull)

    return _stateless(penalise)


def sgd(rate: float, rows: float) -> Rule:
    return _stateless(lambda gradient, _: -rate * gradient)


def manhattan(rate: float, rows: float) -> Rule:
    return _stateless(lambda gradient, _: -rate * _sign(gradient, 1e-17 / rows))


def rprop(rate: float, rows: float) -> Rule:
    """RPROP with weight backtracking. `rate` is the first step's size."""

    def init(weights: Array) -> State:
        zeros = np.zeros_like(weights)
        return {"gradient": zeros, "step": zeros, "size": np.full_like(weights, rate)}

    def update(gradient: Array, state: State, weights: Array, loss: float) -> tuple[Array, State]:
        summed = gradient * rows
        agreement = summed * state["gradient"]
        kept, flipped = agreement >= 1e-13, agreement <= -1e-13
        size = np.where(kept, np.minimum(state["size"] * 1.2, 50), state["size"])
        size = np.where(flipped, np.maximum(size * 0.5, 1e-6), size)
        step = -np.where(flipped, state["step"], _sign(summed, 1e-13) * size)
        return step, {"gradient": np.where(flipped, 0, summed), "step": step, "size": size}

    return Rule(init, update)


def quickprop(rate: float, rows: float) -> Rule:
    """Fahlman's Quickprop with Encog's constants. `rate` bounds a step's growth over the last."""

    def init(weights: Array) -> State:
        return {"gradient": np.zeros_like(weights), "step": np.zeros_like(weights)}

    def update(gradient: Array, state: State, weights: Array, loss: float) -> tuple[Array, State]:
        last, last_slope = state["step"], state["gradient"]
        slope = gradient + (1e-4 / rows) * weights
        direction = np.sign(last)
        descent = np.where((slope * direction < 0) | (last == 0), -0.35 * slope, 0)
        # Equal slopes have no parabola through them; such a weight takes the bounded step.
        bend = last_slope - slope
        bounded = (slope * direction <= rate / (1 + rate) * last_slope * direction) | (bend == 0)
        step = descent + np.where(bounded, rate * last, last * slope / np.where(bounded, 1, bend))
        return step, {"gradient": gradient, "step": step}

    return Rule(init, update)


def _sign(values: Array, zero_below: float) -> Array:
    return np.where(np.abs(values) < zero_below, 0, np.sign(values))


class Recipe(NamedTuple):
    build: Callable[[float, float], Rule]
    default_rate: float


RULES = {
    "rprop": Recipe(rprop, 0.1),
    "sgd": Recipe(sgd, 0.5),
    "manhattan": Recipe(manhattan, 0.01),
    "quickprop": Recipe(quickprop, 0.5),
}
