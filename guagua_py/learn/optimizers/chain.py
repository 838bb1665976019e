"""What an update rule is, and the links that go before one: clipping and penalties."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from guagua_py.arrays import Array

State: TypeAlias = dict[str, Any]


class RuleContext(NamedTuple):
    rate: float
    """`update.rate`, after this iteration's decay."""
    rows: float
    """The training rows."""
    loss_at: Callable[[Array], float]
    """The mean loss with its L2 penalty. For other weights than the current ones, it costs a round."""


class Rule:
    """A link of the chain from the mean gradient to the step. It keeps what it remembers in its state."""

    def init(self, weights: Array) -> State:
        return {}

    def update(
        self, gradient: Array, state: State, weights: Array, context: RuleContext
    ) -> tuple[Array, State]:
        """The next link's gradient, or from the last link the step to add; and the new state."""
        raise NotImplementedError(f"{type(self).__name__} has no update method")


class Converged(Exception):
    """A rule can lower the loss no further."""


class Chain(Rule):
    def __init__(self, *links: Rule) -> None:
        self._links = {str(n): link for n, link in enumerate(links)}

    def init(self, weights: Array) -> State:
        return {key: link.init(weights) for key, link in self._links.items()}

    def update(
        self, gradient: Array, state: State, weights: Array, context: RuleContext
    ) -> tuple[Array, State]:
        after = {}
        for key, link in self._links.items():
            gradient, after[key] = link.update(gradient, state[key], weights, context)
        return gradient, after


class Processor(Rule):
    """A link without state, from a function of the gradient and the weights."""

    def __init__(self, process: Callable[[Array, Array], Array]) -> None:
        self._process = process

    def update(
        self, gradient: Array, state: State, weights: Array, context: RuleContext
    ) -> tuple[Array, State]:
        return self._process(gradient, weights), state


def clip_value(low: float, high: float) -> Rule:
    return Processor(lambda gradient, _: np.clip(gradient, low, high))


def clip_norm(bound: float) -> Rule:
    def rescale(gradient: Array, weights: Array) -> Array:
        norm = math.sqrt(dot(gradient, gradient))
        return gradient * (bound / norm) if norm > bound else gradient

    return Processor(rescale)


class Penalty(NamedTuple):
    strength: float
    exempt: Array
    """The positions of the biases."""

    def per_weight(self, factors: Array) -> Array:
        products = self.strength * factors
        products[self.exempt] = 0
        return products


class _Penalised(Rule):
    def __init__(self, rule: Rule, penalty: Penalty) -> None:
        self._rule, self._penalty = rule, penalty

    def init(self, weights: Array) -> State:
        return self._rule.init(weights)


class WithL2(_Penalised):
    """Adds strength / 2 * |weights|² to the loss that a rule sees."""

    def update(
        self, gradient: Array, state: State, weights: Array, context: RuleContext
    ) -> tuple[Array, State]:
        def loss_at(point: Array) -> float:
            return context.loss_at(point) + dot(self._penalty.per_weight(point.astype(float)), point) / 2

        pull = self._penalty.per_weight(weights)
        pull += gradient
        return self._rule.update(pull, state, weights, RuleContext(context.rate, context.rows, loss_at))


class WithL1(_Penalised):
    """Adds strength * |weights|₁. A weight stops at zero instead of crossing it, so many stay there."""

    def update(
        self, gradient: Array, state: State, weights: Array, context: RuleContext
    ) -> tuple[Array, State]:
        slope = pseudo_gradient(gradient, weights, self._penalty)
        step, state = self._rule.update(slope, state, weights, context)
        return within_orthant(step, weights, slope, self._penalty), state


def pseudo_gradient(gradient: Array, weights: Array, l1: Penalty) -> Array:
    """Andrew and Gao's: at a weight of zero, only what the gradient has beyond the penalty."""
    strengths = l1.per_weight(np.ones_like(weights))
    at_zero = gradient - np.clip(gradient, -strengths, strengths)
    return np.asarray(np.where(weights == 0, at_zero, gradient + strengths * np.sign(weights)))


def within_orthant(step: Array, weights: Array, slope: Array, l1: Penalty) -> Array:
    leaves = np.sign(weights + step) != np.sign(np.where(weights == 0, -slope, weights))
    leaves[l1.exempt] = False
    return np.where(leaves, -weights, step)


def dot(left: Array, right: Array) -> float:
    """Not BLAS, whose last bits depend on the CPU."""
    return float(np.add.reduce(np.multiply(left, right, dtype=np.float64)))
