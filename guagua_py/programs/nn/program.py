"""A dense network: the program that joins a table, a strategy and a chain of rules."""

import json
import logging
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.rows.batch import Features
from guagua_py.data.table import train_test_split
from guagua_py.data.table.blocks import Block
from guagua_py.data.table.raw_table import RawTable
from guagua_py.errors import ConfigError, JobError, listing
from guagua_py.filenames import DETAILS_FILE, MODEL_FILE
from guagua_py.learn import importance, kernels, metrics, score_histogram
from guagua_py.learn.network.architecture import Activation, Head, Network, from_tiles
from guagua_py.learn.network.engines import DenseEngine, Engine, Scored, SparseEngine, engine_for
from guagua_py.learn.optimizers.chain import Penalty
from guagua_py.models.network import Model
from guagua_py.program import MasterContext, WorkerContext
from guagua_py.programs.nn import averaging_strategy, optimizer
from guagua_py.programs.nn.gradient_strategy import GradientStrategy, State, Total
from guagua_py.tabular import warm_start
from guagua_py.tabular.evaluation import Judging
from guagua_py.tabular.table_program import Dataset, TableProgram

MAX_WEIGHTS = 1 << 30
_SPARSE_BLOCK_TEXT_BYTES, _MOST_SPARSE_BLOCK_ROWS, _SPARSE_SHARDS = 16 << 20, 1 << 16, 16

log = logging.getLogger(__name__)


class NeuralNetwork(TableProgram, Judging):
    usual_rule = "rprop"
    usual_initializer = "glorot"
    l2_times_rows = 10.0

    def configure(self, files: Sequence[InputFile]) -> None:
        optimizer.refuse(self.job, "only kmeans has clusters", "model.k")
        optimizer.check(self.job, self.rule_name)
        if self.job.stop.metric not in (None, "error", *metrics.METRIC_NAMES):
            raise ConfigError(
                f"stop.metric is {self.job.stop.metric!r}; use error, {listing(metrics.METRIC_NAMES)}, "
                "which are measured on the validation rows"
            )
        super().configure(files)
        if self.layout.format == "libsvm":
            self.usual_shards = _SPARSE_SHARDS
        kernels.choose()  # a wrong GUAGUA_KERNEL is refused before any worker loads
        if self.job.model.init:
            self._inherited = warm_start.earlier_network(self.job).schema

    def replicas(self, input_bytes: int) -> int | None:
        if self.job.update.strategy == "gradient":
            return None
        return self.job.local.replicas or averaging_strategy.default_replicas(input_bytes)

    def fingerprint(self) -> str:
        if self.layout.format == "libsvm":
            return SparseEngine.fingerprint()
        if self.job.model.dtype == "float32" and (notice := kernels.why_only_numpy()):
            log.warning(notice)
        return kernels.choose(self.job.model.dtype).fingerprint

    def survey(self, context: MasterContext) -> dict[str, Any]:
        self.schema = schema = super().survey(context)
        if (count := self.network.weight_count) > MAX_WEIGHTS:
            raise ConfigError(f"model.hidden makes {count:,} weights, and the limit is {MAX_WEIGHTS:,}")
        self._save_details(context)
        return schema

    @property
    def rule_name(self) -> str:
        return optimizer.rule_name(self.job, self.usual_rule)

    @cached_property
    def network(self) -> Network:
        settings, schema = self.job.model, self.columns
        if schema.task == "regression":
            if settings.loss == "log":
                raise ConfigError("model.loss=log needs classes; set model.task, or use model.loss=squared")
            head = Head.LINEAR_SQUARED
        elif settings.loss == "squared":
            head = Head.SIGMOID_SQUARED
        else:
            head = Head.SIGMOID_LOG if schema.task == "binary" else Head.SOFTMAX_LOG
        outputs = len(schema.classes) if schema.task == "multiclass" else 1
        sizes = (schema.input_count, *settings.hidden, outputs)
        return Network(sizes, Activation[settings.activation.upper()], head, settings.flat_spot)

    @cached_property
    def engine(self) -> Engine:
        engine = engine_for(self.columns, self.network, self.job.model.dtype)
        if self.columns.is_sparse:  # a block's gradient can be as large as the model, so blocks are large too
            engine.block_rows = min(_MOST_SPARSE_BLOCK_ROWS, self.layout.rows_in(_SPARSE_BLOCK_TEXT_BYTES))
        return engine

    @cached_property
    def strategy(self) -> GradientStrategy:
        job, counts, biases = self.job, self.schema["_facts"]["rows"], self.network.bias_positions()
        rows = (counts["train"] + counts["sampled_out"]) * job.input.record_scale
        # A regression learns its label in standard deviations, and L1, unlike L2, is not free of the unit.
        l1 = Penalty(job.model.l1 / self.columns.target_scale, biases)
        l2 = Penalty(self.l2_times_rows / rows if job.model.l2 is None else job.model.l2, biases)
        rule = optimizer.build(job, self.rule_name, self.named_code, l1, l2)
        return (
            GradientStrategy if job.update.strategy == "gradient" else averaging_strategy.AveragingStrategy
        )(job, self.engine, rule, rows)

    def prepare(self, data: RawTable, schema: Any) -> Dataset:
        def pack(side: int, features: Features, targets: Array, weights: Array) -> Block:
            targets = self.columns.encode_targets(targets)
            return self.engine.pack(features, targets, weights, self.strategy.by_rows(side))

        return self._split(data, self.engine.block_rows, pack)

    def start(self, context: MasterContext) -> State:
        settings = self.job.model
        if self.job.update.strategy != "gradient":
            for doubt in averaging_strategy.doubts(context.round(self.count_labels), self.job.local.replicas):
                log.warning(doubt)
        weights = (
            warm_start.earlier_network(self.job).weights.astype(settings.dtype)
            if settings.init
            else self.first_weights()
        )
        return {
            "weights": weights,
            "rule": self.strategy.rule.init(weights),
            "rate": self.first_rate() * (self.strategy.training_rows if self.job.update.summed else 1),
            "lowest": None,
            "first_error": None,
            **self.strategy.start(weights),
        }

    def first_rate(self) -> float:
        return optimizer.first_rate(self.job, self.rule_name)

    def first_weights(self) -> Array:
        settings = self.job.model
        initializer = self.usual_initializer if settings.initializer == "auto" else settings.initializer
        return self.network.initial_weights(self.job.seed, settings.dtype, initializer)

    def broadcast(self, state: State) -> Any:
        return self.strategy.broadcast(state)

    def compute(self, data: Dataset, state: Any, context: WorkerContext) -> Total | None:
        return self.strategy.compute(data, state, context)

    def combine(self, left: Total, right: Total) -> Total:
        return self.strategy.combine(left, right)

    def update(self, state: State, total: Total | None, context: MasterContext) -> State:
        total = total or state["known"]
        errors = self._errors(total, state, context)
        context.report(**errors, **self._watched_metric(state["weights"], context))
        following = state | {"rate": state["rate"] * self.job.update.decay}
        if (error := errors["train_error"]) is None:  # the sample is empty
            return following
        if not state["lowest"]:
            following["first_error"] = error
        if not state["lowest"] or error < state["lowest"]["error"]:
            following["lowest"] = {
                "error": error,
                "iteration": context.iteration,
                "weights": state["weights"],
            }
        if self.job.update.strategy != "gradient":
            context.report(best_train_error=following["lowest"]["error"])
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                following |= self.strategy.step(
                    state, total, context, lambda weights: context.round(self.compute, weights, self.combine)
                )
        except FloatingPointError:
            raise self._diverged(following, context) from None
        if not np.isfinite(following["weights"]).all():
            raise self._diverged(following, context)
        return following

    def finish(self, state: State, context: MasterContext) -> dict[str, Any]:
        weights, schema = state["weights"], self.columns
        total = context.round(self.measure_errors, weights)
        errors, lowest = self._errors(total, state, context), state["lowest"]
        self._warn_of_a_poor_end(state, errors["train_error"] or 0, context.iteration)
        context.save(MODEL_FILE, Model(schema, self.network, weights).to_bytes())
        summary = self.judge(context, [weights, train_test_split.TEST])
        curves = score_histogram.curves(summary["rankings"][0]) if summary and schema.task == "binary" else {}
        self._save_details(context, curves=curves, importance=self._importance(weights, context))
        return {
            "task": schema.task,
            **({"positive": schema.classes[1]} if schema.task == "binary" else {}),
            "classes": schema.classes,
            "rule": self.rule_name,
            **errors,
            "best_train_error": lowest and lowest["error"],
            "test": metrics.metrics(summary, schema.target_scale),
            "kernel": "+".join(sorted(total["kernels"])),
        }

    def scored(self, data: Dataset, subject: Any) -> Iterator[Scored]:
        weights, side = subject
        return (self.engine.score(weights, block) for block in data.stored[side])

    def judged(self) -> tuple[str, Network]:
        return self.columns.task, self.network

    def count_labels(self, data: Dataset, message: None, context: WorkerContext) -> dict[str, Array]:
        return {str(context.shard): data.label_mix}

    def measure_errors(self, data: Dataset, weights: Array, context: WorkerContext) -> Total:
        losses = np.array([self.engine.loss(weights, blocks) for blocks in data.stored])
        return {"losses": losses, "row_weights": data.weights, "kernels": {self.engine.kernel.name: 1}}

    def pick_test_rows(self, data: Dataset, share: float, context: WorkerContext) -> dict[str, Array]:
        assert isinstance(self.engine, DenseEngine)
        blocks = (from_tiles(self.engine.tiles(block)) for block in data.stored[train_test_split.TEST])
        picked = [rows[:, (rows[-1] > 0) & (context.random.random(rows.shape[1]) < share)] for rows in blocks]
        return {str(context.shard): np.concatenate(picked, axis=1)} if picked else {}

    def _watched_metric(self, weights: Array, context: MasterContext) -> dict[str, float | None]:
        if (name := self.job.stop.metric) in (None, "error"):
            return {}
        found = metrics.metrics(
            self.judge(context, [weights, train_test_split.VALIDATION]), self.columns.target_scale
        )
        if found.get(str(name)) is None:
            defined = listing(key for key in metrics.METRIC_NAMES if found.get(key) is not None)
            raise ConfigError(f"stop.metric is {name}, but the validation rows give only error, {defined}")
        return {f"validation_{name}": found[str(name)]}

    def _importance(self, weights: Array, context: MasterContext) -> dict[str, float]:
        """Shuffled on the master, because within a shard of sorted input a shuffle would change little."""
        wanted = importance.affordable_rows(self.columns, self.network)
        tests = self.schema["_facts"]["rows"]["test"]
        picked = context.round(self.pick_test_rows, wanted / tests) if wanted and tests else {}
        rows = np.concatenate(list(picked.values()), axis=1) if picked else np.empty(0)
        if not rows.size:
            return {}
        return importance.importance(
            self.columns, self.network, weights, self.engine.kernel, rows, self.job.seed
        )

    def _save_details(self, context: MasterContext, **details: Any) -> None:
        content = {"version": 1, "columns": self.schema["_descriptions"], **details}
        context.save(DETAILS_FILE, json.dumps(content).encode())

    def _errors(self, total: Total, state: State, context: MasterContext) -> dict[str, float | None]:
        if not math.isfinite(total["losses"][train_test_split.TRAIN]):
            raise self._diverged(state, context)
        unit = self.columns.target_scale**2
        by_side = zip(
            train_test_split.NAMES, total["losses"].tolist(), total["row_weights"].tolist(), strict=True
        )
        return {
            f"{name}_error": self.network.error(loss / weight) * unit if weight else None
            for name, loss, weight in by_side
            if name in self.schema["_facts"]["rows"]
        }

    def _warn_of_a_poor_end(self, state: State, error: float, iterations: int) -> None:
        if not state["lowest"]:
            if iterations and not self.job.stop.is_early:
                log.warning("every sample was empty, so the model is untrained; raise update.batch_fraction")
            return
        # A small sample's lowest error is luck.
        earlier = state["first_error"] if self.job.update.batch_fraction < 1 else state["lowest"]["error"]
        if error > 1.5 * earlier + state["first_error"] / 20:
            log.warning(
                f"the training error has risen from {earlier:.4g} to {error:.4g}; "
                f"lower update.rate from {self.first_rate():g}, or set stop.patience"
            )

    def _diverged(self, state: State, context: MasterContext) -> JobError:
        kept = ""
        if lowest := state["lowest"]:
            context.save(MODEL_FILE, Model(self.columns, self.network, lowest["weights"]).to_bytes())
            kept = (
                f"; any output folder keeps the last good model, from before iteration {lowest['iteration']}"
            )
        remedies = [f"lower update.rate from {self.first_rate():g}"]
        remedies += [] if self.job.update.clip_norm else ["set update.clip_norm"]
        remedies += [] if self.job.input.standardize else ["turn input.standardize on"]
        return JobError(
            f"training diverged in iteration {context.iteration}: the numbers are no longer finite; "
            f"{', or '.join(remedies)}{kept}"
        )
