"""The update rules. Each takes the mean gradient, and returns the step to add to the weights.

Guagua defined RPROP, Manhattan and Quickprop on the gradient summed over rows, and their constants depend
on that scale. The others follow torch.optim.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.optimizers.chain import Rule, RuleContext, State
from guagua_py.learn.optimizers.lbfgs import Lbfgs


@dataclass(frozen=True)
class Sgd(Rule):
    momentum: float = 0.0
    nesterov: bool = False

    def init(self, weights: Array) -> State:
        return {"velocity": np.zeros_like(weights)} if self.momentum else {}

    def update(
        self, gradient: Array, state: State, weights: Array, context: RuleContext
    ) -> tuple[Array, State]:
        if not self.momentum:
            return -context.rate * gradient, state
        velocity = self.momentum * state["velocity"] + gradient
        direction = gradient + self.momentum * velocity if self.nesterov else velocity
        return -context.rate * direction, {"velocity": velocity}


@dataclass(frozen=True)
class Adam(Rule):
    momentum: float = 0.9

    def init(self, weights: Array) -> State:
        # Running products, as the last bits of a power depend on the C library.
        return {"mean": np.zeros_like(weights), "square": np.zeros_like(weights), "faded": [1.0, 1.0]}

    def update(
        self, gradient: Array, state: State, weights: Array, context: RuleContext
    ) -> tuple[Array, State]:
        mean = self.momentum * state["mean"] + (1 - self.momentum) * gradient
        square = 0.999 * state["square"] + 0.001 * gradient * gradient
        faded = [state["faded"][0] * self.momentum, state["faded"][1] * 0.999]
        root = math.sqrt(1 - faded[1])
        step = (-context.rate * root / (1 - faded[0])) * mean / (np.sqrt(square) + 1e-8 * root)
        return step, {"mean": mean, "square": square, "faded": faded}


class Adagrad(Rule):
    def init(self, weights: Array) -> State:
        return {"squares": np.zeros_like(weights)}

    def update(
        self, gradient: Array, state: State, weights: Array, context: RuleContext
    ) -> tuple[Array, State]:
        squares = state["squares"] + gradient * gradient
        return -context.rate * gradient / (np.sqrt(squares) + 1e-10), {"squares": squares}


class Rmsprop(Sgd):
    def init(self, weights: Array) -> State:
        return {"square": np.zeros_like(weights), **super().init(weights)}

    def update(
        self, gradient: Array, state: State, weights: Array, context: RuleContext
    ) -> tuple[Array, State]:
        square = 0.99 * state["square"] + 0.01 * gradient * gradient
        step, state = super().update(gradient / (np.sqrt(square) + 1e-8), state, weights, context)
        return step, state | {"square": square}


class Manhattan(Rule):
    def update(
        self, gradient: Array, state: State, weights: Array, context: RuleContext
    ) -> tuple[Array, State]:
        return -context.rate * _sign(gradient, 1e-17 / context.rows), state


class Rprop(Rule):
    """RPROP with weight backtracking. `rate` is the first step's size."""

    def init(self, weights: Array) -> State:
        zeros = np.zeros_like(weights)
        return {"gradient": zeros, "step": zeros, "size": zeros}

    def update(
        self, gradient: Array, state: State, weights: Array, context: RuleContext
    ) -> tuple[Array, State]:
        size = state["size"] if state["size"][0] else np.full_like(weights, context.rate)
        summed = gradient * context.rows
        agreement = summed * state["gradient"]
        kept, flipped = agreement >= 1e-13, agreement <= -1e-13
        # Masks as factors of 0 and 1: np.where would guess wrong at every other weight.
        steady, grows, shrinks = (mask.astype(size.dtype) for mask in (~(kept | flipped), kept, flipped))
        size = steady * size + grows * np.minimum(size * 1.2, 50) + shrinks * np.maximum(size * 0.5, 1e-6)
        summed *= 1 - shrinks
        step = -(shrinks * state["step"] + _sign(summed, 1e-13) * size)
        return step, {"gradient": summed, "step": step, "size": size}


class Quickprop(Rule):
    """Fahlman's Quickprop with Encog's constants. `rate` bounds a step's growth over the last."""

    def init(self, weights: Array) -> State:
        return {"gradient": np.zeros_like(weights), "step": np.zeros_like(weights)}

    def update(
        self, gradient: Array, state: State, weights: Array, context: RuleContext
    ) -> tuple[Array, State]:
        rate, last, last_slope = context.rate, state["step"], state["gradient"]
        slope = gradient + (1e-4 / context.rows) * weights
        direction = np.sign(last)
        descent = np.where((slope * direction < 0) | (last == 0), -0.35 * slope, 0)
        # Equal slopes have no parabola through them; such a weight takes the bounded step.
        bend = last_slope - slope
        bounded = (slope * direction <= rate / (1 + rate) * last_slope * direction) | (bend == 0)
        step = descent + np.where(bounded, rate * last, last * slope / np.where(bounded, 1, bend))
        return step, {"gradient": gradient, "step": step}


def _sign(values: Array, zero_below: float) -> Array:
    return np.subtract(values >= zero_below, values <= -zero_below, dtype=values.dtype)


class BuiltInRule(NamedTuple):
    build: Callable[..., Rule]
    default_rate: float
    takes_momentum: bool = False
    sizes_its_steps: bool = False
    """Then a decay of the rate would mean nothing."""


RULES = {
    "rprop": BuiltInRule(Rprop, 0.1, sizes_its_steps=True),
    "lbfgs": BuiltInRule(Lbfgs, 1.0, sizes_its_steps=True),
    "sgd": BuiltInRule(Sgd, 0.5, takes_momentum=True),
    "momentum": BuiltInRule(partial(Sgd, momentum=0.9), 0.1, takes_momentum=True),
    "nesterov": BuiltInRule(partial(Sgd, momentum=0.9, nesterov=True), 0.1, takes_momentum=True),
    "adam": BuiltInRule(Adam, 0.01, takes_momentum=True),
    "adagrad": BuiltInRule(Adagrad, 0.1),
    "rmsprop": BuiltInRule(Rmsprop, 0.01, takes_momentum=True),
    "manhattan": BuiltInRule(Manhattan, 0.01),
    "quickprop": BuiltInRule(Quickprop, 0.5, sizes_its_steps=True),
}
