"""The `gradient` strategy: one step per iteration, on the gradient over all rows or over a sample."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.config.job import Job
from guagua_py.data.table.blocks import Block
from guagua_py.data.table.train_test_split import TEST, TRAIN, VALIDATION
from guagua_py.learn.network import mini_batches, sparse
from guagua_py.learn.network.engines import Engine
from guagua_py.learn.optimizers.chain import Converged, Rule, RuleContext
from guagua_py.program import MasterContext, WorkerContext
from guagua_py.tabular.table_program import Dataset

State = dict[str, Any]
"""`weights`, the `rule`'s state, this iteration's `rate`, and what a strategy adds."""
Total = dict[str, Any]
"""By side, the summed `losses` and `row_weights`, and what a strategy adds."""


@dataclass(frozen=True)
class GradientStrategy:
    job: Job
    engine: Engine
    rule: Rule
    training_rows: int

    def by_rows(self, side: int) -> bool:
        return self.job.update.batch_fraction < 1 and side != VALIDATION

    def start(self, weights: Array) -> State:
        return {"known": None}

    def broadcast(self, state: State) -> Any:
        """Nothing, where a line search has just been over the rows with these weights."""
        return None if state["known"] else state["weights"]

    def compute(self, data: Dataset, message: Any, context: WorkerContext) -> Total | None:
        if message is None:
            return None
        blocks: list[Iterable[Block]] = list(data.stored)
        row_weights, dropout = data.weights.copy(), self.job.model.dropout
        if self.job.update.batch_fraction < 1:
            random = np.random.Generator(np.random.PCG64([self.job.seed + context.iteration, context.shard]))
            for side in (TRAIN, TEST):
                blocks[side] = self._sample(data, side, random, row_weights)
        loss, gradient = self.engine.gradient(
            message, blocks[TRAIN], dropout, context.random if dropout else None
        )
        losses = [
            loss,
            self.engine.loss(message, blocks[VALIDATION]),
            self.engine.loss(message, blocks[TEST]),
        ]
        return {"gradient": gradient, "losses": np.array(losses), "row_weights": row_weights}

    def combine(self, left: Total, right: Total) -> Total:
        return {
            "gradient": sparse.add(left["gradient"], right["gradient"]),
            "losses": left["losses"] + right["losses"],
            "row_weights": left["row_weights"] + right["row_weights"],
        }

    def step(
        self, state: State, total: Total, context: MasterContext, try_out: Callable[[Array], Total]
    ) -> State:
        """The entries of the state that change. `try_out` runs a round at other weights."""
        weights, row_weight = state["weights"], float(total["row_weights"][TRAIN])
        tried, outcome = weights, total

        def loss_at(point: Array) -> float:
            nonlocal tried, outcome
            if np.array_equal(point, weights):
                return float(total["losses"][TRAIN]) / row_weight
            tried = np.array(point, weights.dtype)
            outcome = try_out(tried)
            loss = float(outcome["losses"][TRAIN]) / row_weight
            return loss if math.isfinite(loss) else math.inf

        gradient = sparse.dense(total["gradient"]) / row_weight
        if not np.isfinite(gradient).all():
            raise FloatingPointError
        try:
            step, rule = self.rule.update(
                gradient, state["rule"], weights, RuleContext(state["rate"], self.training_rows, loss_at)
            )
        except Converged:
            context.halt("converged")
            return {}
        moved = weights + step
        is_known = tried is not weights and np.array_equal(moved, tried) and not self.job.changed(*_RANDOM)
        return {"weights": moved, "rule": rule, "known": outcome if is_known else None}

    def _sample(
        self, data: Dataset, side: int, random: np.random.Generator, row_weights: Array
    ) -> Iterator[Block]:
        """Leaves the sample's summed weight in `row_weights`."""
        row_weights[side] = 0
        for block in mini_batches.sample(
            self.engine, data.stored[side], data.rows[side], self.job.update.batch_fraction, random
        ):
            row_weights[side] += self.engine.row_weights(block).sum(dtype=np.float64)
            yield block


_RANDOM = ("update.batch_fraction", "model.dropout")
