"""AdamW is Adam with a weight decay that bypasses the moments. It can also learn a scale for each input."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from guagua_py.arrays import Array
from guagua_py.learn.optimizers.chain import Penalty, Rule, RuleContext, State

SCALE_RATE = 3.0
"""The scales learn at this multiple of the weights' learning rate."""
SCALE_DECAY = 0.1
LEAST_SCALE = 0.01


@dataclass(frozen=True)
class WithWeightDecay(Rule):
    """This wrapper shrinks each weight by the learning rate times the strength, in each step."""

    rule: Rule
    decay: Penalty

    def init(self, weights: Array) -> State:
        return self.rule.init(weights)

    def update(
        self, gradient: Array, state: State, weights: Array, context: RuleContext
    ) -> tuple[Array, State]:
        step, state = self.rule.update(gradient, state, weights, context)
        shrinkage = Penalty(context.rate * self.decay.strength, self.decay.exempt)
        return step - shrinkage.per_weight(weights), state


@dataclass(frozen=True)
class WithInputScales(Rule):
    """This wrapper trains as if a layer in front of the network multiplied each input by a learned scale.

    That is RealMLP's soft selection of features (Holzmüller et al., 2024). Here the first layer's weights
    always include the scales, so the model stays a plain network. The rule must be blind to the scale of a
    gradient, as Adam is.
    """

    rule: Rule
    inputs: int
    units: int

    def init(self, weights: Array) -> State:
        scales = np.ones(self.inputs, weights.dtype)
        return self.rule.init(weights) | {"inputs": {"scales": scales, "rule": self.rule.init(scales)}}

    def update(
        self, gradient: Array, state: State, weights: Array, context: RuleContext
    ) -> tuple[Array, State]:
        old = state["inputs"]["scales"]
        first_weights = self._first_layer(weights)
        by_unit = self._first_layer(gradient) * first_weights
        slopes = reduce(np.add, by_unit) / old  # NumPy's own sum may take another order than the C kernel
        rate = context.rate * SCALE_RATE
        scale_step, moments = self.rule.update(
            slopes, state["inputs"]["rule"], old, context._replace(rate=rate)
        )
        scales = np.maximum(old + scale_step - rate * SCALE_DECAY * old, LEAST_SCALE)

        step, state = self.rule.update(gradient, state, weights, context)
        first_step = self._first_layer(step)
        first_step *= scales
        first_step += first_weights * (scales / old - 1)
        return step, state | {"inputs": {"scales": scales, "rule": moments}}

    def _first_layer(self, flat: Array) -> Array:
        """Return a view of the shape (units, inputs), without the biases."""
        return flat[: self.units * (self.inputs + 1)].reshape(self.units, -1)[:, :-1]
