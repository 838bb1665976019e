"""Under the strategies `average` and `diloco`, each replica fits its own rows, and the master averages."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, NotRequired

import numpy as np

import guagua_py as gg
from guagua_py.arrays import Array
from guagua_py.learn.network import mini_batches, sparse
from guagua_py.learn.network.engines import Block
from guagua_py.learn.optimizers.rules import Sgd
from guagua_py.program import add_up
from guagua_py.programs.nn.state import TRAIN, LossTotal, NetworkState, row_weights_of
from guagua_py.programs.nn.strategy import RoundAt, Strategy

_MIN_REPLICAS = 8
_MAX_REPLICAS = 1024
_REPLICA_BYTES = 2 << 30


class AveragingTotal(LossTotal):
    """A shard without training rows gives the losses alone."""

    sums: NotRequired[dict[str, Any]]
    """The move of the `weights` and the optimizer's state, `rule`, are weighted by the replica's rows."""
    seconds: NotRequired[list[float]]


class _Fit(NamedTuple):
    weights: Array
    optimizer_state: Any
    mean_loss: float
    """Each mini-batch's loss is from before its step."""


def default_replicas(input_bytes: int) -> int:
    """Return 8 up to 16 GiB, and twice as many for each doubling."""
    doublings = math.ceil(math.log2(max(1, input_bytes / _REPLICA_BYTES)))
    return min(_MAX_REPLICAS, max(_MIN_REPLICAS, 1 << doublings))


def replica_warnings(label_counts: dict[str, Array], replicas: int | None) -> Iterator[str]:
    """Say what may ruin the averaging, from each shard's training rows by label."""
    with_rows = sum(counts.any() for counts in label_counts.values())
    if with_rows <= (replicas or _MIN_REPLICAS) // 2:
        yield (
            f"only {with_rows} of the replicas got rows, as the input has few parts that can be read apart; "
            "decompress it, write smaller Parquet row groups, or lower local.replicas"
        )
    overall = np.sum(list(label_counts.values()), axis=0)
    for shard, counts in label_counts.items():
        expected = overall * (counts.sum() / overall.sum())
        tolerance = np.maximum(expected / 2, 5 * np.sqrt(expected))
        if (np.abs(counts - expected) > tolerance).any():
            yield (
                f"replica {shard} has a very different mix of labels from the whole input, which can ruin "
                "averaging; shuffle the rows, decompress sorted files, or use update.strategy=gradient"
            )
            return


class AveragingStrategy(Strategy):
    def picks_rows_of(self, subset: str) -> bool:
        return subset == "train"

    def start(self, state: NetworkState) -> None:
        if self.job.update.strategy == "diloco":
            state["outer"] = self._outer_optimizer().init(state["weights"])

    def broadcast(self, state: NetworkState) -> Any:
        return {"weights": state["weights"], "rule": state["rule"], "rate": state["rate"]}

    def compute(self, data: gg.Dataset, message: Any, context: gg.WorkerContext) -> AveragingTotal:
        weights = message["weights"]
        held_out = [self.engine.loss(weights, data.stored[subset]) for subset in ("validation", "test")]
        total: AveragingTotal = {"losses": np.array([0, *held_out]), "row_weights": row_weights_of(data)}
        row_weight = data.total_weights["train"]
        if not row_weight:
            return total
        began = time.perf_counter()
        with np.errstate(over="ignore", invalid="ignore"):  # the master stops a job that is not finite
            fit = self._fit(data, message, context.random)
            outcome = {"weights": fit.weights - weights, "rule": fit.optimizer_state}
            total["losses"][TRAIN] = fit.mean_loss * row_weight
            total["sums"] = _map_numbers(lambda value: value * row_weight, outcome)
        total["seconds"] = [time.perf_counter() - began]
        return total

    def combine(self, left: AveragingTotal, right: AveragingTotal) -> AveragingTotal:
        seconds = left.pop("seconds", []) + right.pop("seconds", [])
        with np.errstate(over="ignore", invalid="ignore"):
            total: AveragingTotal = add_up(left, right)
        total["seconds"] = seconds
        return total

    def step(
        self, state: NetworkState, total: AveragingTotal, context: gg.MasterContext, round_at: RoundAt
    ) -> None:
        seconds = total["seconds"]
        context.report(
            fit_min_seconds=round(min(seconds), 6),
            fit_mean_seconds=round(sum(seconds) / len(seconds), 6),
            fit_max_seconds=round(max(seconds), 6),
        )
        row_weight = float(total["row_weights"][TRAIN])
        mean = _map_numbers(lambda value: value / row_weight, total["sums"])
        step = mean["weights"]
        if "outer" in state:
            outer_context = gg.RuleContext(self.job.local.outer_rate, self.training_rows, lambda _: math.nan)
            outer = self._outer_optimizer()
            step, state["outer"] = outer.update(-step, state["outer"], state["weights"], outer_context)
        state["weights"] = state["weights"] + step
        state["rule"] = mean["rule"]

    def _outer_optimizer(self) -> Sgd:
        return Sgd(self.job.local.outer_momentum, nesterov=True)

    def _fit(self, data: gg.Dataset, message: Any, random: np.random.Generator) -> _Fit:
        weights = message["weights"]
        optimizer_state = _map_numbers(lambda value: value * 1, message["rule"])  # the shard's own copy
        summed_loss = 0.0
        summed_weight = 0.0
        for batch in self._batches(data, random):
            batch_weight = float(self.engine.row_weights(batch).sum(dtype=np.float64))
            if not batch_weight:
                continue
            loss, gradient = self.engine.gradient(weights, [batch], self.job.model.dropout, random)
            assert gradient is not None
            loss_at = partial(self._mean_loss, batch, batch_weight)
            context = gg.RuleContext(message["rate"], self.training_rows, loss_at)
            mean_gradient = sparse.dense(gradient) / batch_weight
            step, optimizer_state = self.optimizer.update(mean_gradient, optimizer_state, weights, context)
            weights = weights + step
            summed_loss += loss
            summed_weight += batch_weight
        return _Fit(weights, optimizer_state, summed_loss / (summed_weight or 1))

    def _batches(self, data: gg.Dataset, random: np.random.Generator) -> Iterator[Block]:
        local = self.job.local
        epochs = itertools.count() if local.steps else range(local.epochs or 1)
        one_epoch = partial(
            mini_batches.mini_batches, self.engine, data.stored["train"], local.batch_size, random
        )
        batches = itertools.chain.from_iterable(one_epoch() for _ in epochs)
        return itertools.islice(batches, local.steps)

    def _mean_loss(self, batch: Block, batch_weight: float, weights: Array) -> float:
        return self.engine.loss(weights, [batch]) / batch_weight


def _map_numbers(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_numbers(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_numbers(change, item) for item in value]
    return None if value is None else change(value)
