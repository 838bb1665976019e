"""The `average` and `diloco` strategies: each replica fits its own rows, and the master averages them."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table.blocks import Block
from guagua_py.data.table.train_test_split import TEST, TRAIN, VALIDATION
from guagua_py.learn.network import mini_batches, sparse
from guagua_py.learn.optimizers.chain import RuleContext
from guagua_py.learn.optimizers.rules import Sgd
from guagua_py.program import MasterContext, WorkerContext, add_up
from guagua_py.programs.nn.gradient_strategy import GradientStrategy, State, Total
from guagua_py.tabular.table_program import Dataset

_FEWEST_REPLICAS, _REPLICA_BYTES, _MOST_REPLICAS = 8, 2 << 30, 1024


def default_replicas(input_bytes: int) -> int:
    """8 up to 16 GiB, and twice as many for each doubling."""
    wanted = 1 << math.ceil(math.log2(max(1, input_bytes / _REPLICA_BYTES)))
    return min(_MOST_REPLICAS, max(_FEWEST_REPLICAS, wanted))


def doubts(mixes: dict[str, Array], replicas: int | None) -> Iterator[str]:
    """From each shard's training rows by label."""
    overall = np.sum(list(mixes.values()), axis=0)
    if (busy := sum(mix.any() for mix in mixes.values())) <= (replicas or _FEWEST_REPLICAS) // 2:
        yield (
            f"only {busy} of the replicas got rows, as the input has few parts that can be read apart; "
            "decompress it, write smaller Parquet row groups, or lower local.replicas"
        )
    for shard, mix in mixes.items():
        expected = overall * (mix.sum() / overall.sum())
        if (np.abs(mix - expected) > np.maximum(expected / 2, 5 * np.sqrt(expected))).any():
            yield (
                f"replica {shard} has a very different mix of labels from the whole input, which can ruin "
                "averaging; shuffle the rows, decompress sorted files, or use update.strategy=gradient"
            )
            return


class AveragingStrategy(GradientStrategy):
    def by_rows(self, side: int) -> bool:
        return side == TRAIN

    def start(self, weights: Array) -> State:
        return {"outer": self._outer_rule().init(weights)} if self.job.update.strategy == "diloco" else {}

    def broadcast(self, state: State) -> Any:
        return {key: state[key] for key in ("weights", "rule", "rate")}

    def compute(self, data: Dataset, message: Any, context: WorkerContext) -> Total:
        held_out = [self.engine.loss(message["weights"], data.stored[side]) for side in (VALIDATION, TEST)]
        total = {"losses": np.array([0, *held_out]), "row_weights": data.weights.copy()}
        if not (weight := float(data.weights[TRAIN])):
            return total
        began = time.perf_counter()
        with np.errstate(over="ignore", invalid="ignore"):  # the master stops a job that is not finite
            weights, rule, score = self._fit(data, message, context.random)
            fit = {"weights": weights - message["weights"], "rule": rule}
            total["losses"][TRAIN] = score * weight
            sums = _map_numbers(lambda value: value * weight, fit)
        seconds = time.perf_counter() - began
        return total | {
            "sums": sums,
            "seconds": seconds,
            "replicas": 1,
            "fastest": seconds,
            "slowest": seconds,
        }

    def combine(self, left: Total, right: Total) -> Total:
        extremes = {
            key: pick(found)
            for key, pick in (("fastest", min), ("slowest", max))
            if (found := [part[key] for part in (left, right) if key in part])
        }
        with np.errstate(over="ignore", invalid="ignore"):
            return dict(add_up(left, right)) | extremes

    def step(
        self, state: State, total: Total, context: MasterContext, try_out: Callable[[Array], Total]
    ) -> State:
        context.report(
            fit_min_seconds=round(total["fastest"], 6),
            fit_mean_seconds=round(total["seconds"] / total["replicas"], 6),
            fit_max_seconds=round(total["slowest"], 6),
        )
        weight = float(total["row_weights"][TRAIN])
        mean = _map_numbers(lambda value: value / weight, total["sums"])
        if "outer" not in state:
            return {"weights": state["weights"] + mean["weights"], "rule": mean["rule"]}
        outer_context = RuleContext(self.job.local.outer_rate, self.training_rows, lambda _: math.nan)
        step, outer = self._outer_rule().update(
            -mean["weights"], state["outer"], state["weights"], outer_context
        )
        return {"weights": state["weights"] + step, "rule": mean["rule"], "outer": outer}

    def _outer_rule(self) -> Sgd:
        return Sgd(self.job.local.outer_momentum, nesterov=True)

    def _fit(self, data: Dataset, message: State, random: np.random.Generator) -> tuple[Array, Any, float]:
        """The weights, the rule's state, and the mean loss of the batches, each before its step."""
        engine, weights = self.engine, message["weights"]
        rule = _map_numbers(lambda value: value * 1, message["rule"])  # its own copy
        losses = seen = 0.0
        for batch in self._batches(data, random):
            if weight := float(engine.row_weights(batch).sum(dtype=np.float64)):
                loss, gradient = engine.gradient(weights, [batch], self.job.model.dropout, random)
                assert gradient is not None
                context = RuleContext(
                    message["rate"], self.training_rows, partial(self._loss_of, batch, weight)
                )
                step, rule = self.rule.update(sparse.dense(gradient) / weight, rule, weights, context)
                weights, losses, seen = weights + step, losses + loss, seen + weight
        return weights, rule, losses / (seen or 1)

    def _batches(self, data: Dataset, random: np.random.Generator) -> Iterator[Block]:
        local = self.job.local
        epochs = itertools.count() if local.steps else range(local.epochs or 1)
        shuffled = (
            mini_batches.mini_batches(self.engine, data.stored[TRAIN], local.batch_size, random)
            for _ in epochs
        )
        return itertools.islice(itertools.chain.from_iterable(shuffled), local.steps)

    def _loss_of(self, batch: Block, weight: float, weights: Array) -> float:
        return self.engine.loss(weights, [batch]) / weight


def _map_numbers(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_numbers(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_numbers(change, item) for item in value]
    return None if value is None else change(value)
