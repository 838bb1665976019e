"""A dense network, trained on the gradient over all training rows."""

import json
import logging
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.files import InputFile
from guagua_py.data.table import RawTable
from guagua_py.errors import ConfigError, JobError
from guagua_py.filenames import DETAILS_FILE, MODEL_FILE
from guagua_py.learn import kernels, metrics, ranking, rules, sparse
from guagua_py.learn.network import Activation, Head, Network, from_tiles
from guagua_py.model import importance
from guagua_py.model.engines import Engine, Scored, SparseEngine, engine_for
from guagua_py.model.model import Model
from guagua_py.program import MasterContext, WorkerContext
from guagua_py.programs.judging import Judging
from guagua_py.programs.tabular import Dataset, TabularProgram

MAX_WEIGHTS = 1 << 30
_L2_TIMES_ROWS = 10.0

log = logging.getLogger(__name__)


class NeuralNetwork(TabularProgram, Judging):
    def configure(self, files: Sequence[InputFile]) -> None:
        super().configure(files)
        kernels.choose()  # a wrong GUAGUA_KERNEL is refused before any worker loads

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
        return engine_for(self.columns, self.network, self.job.model.dtype)

    @cached_property
    def rule(self) -> rules.Rule:
        rows = self.schema["facts"]["rows"]["train"] + self.schema["facts"]["rows"]["sampled_out"]
        recipe = rules.RULES[self.job.update.rule]
        l2 = _L2_TIMES_ROWS / rows if self.job.model.l2 is None else self.job.model.l2
        penalties = [rules.l2_penalty(l2, self.network.bias_positions())] if l2 else []
        return rules.chain(*penalties, recipe.build(self.job.update.rate or recipe.default_rate, rows))

    def prepare(self, data: RawTable, schema: Any) -> Dataset:
        return self.split(data, self.engine.block_rows, self.engine.pack)

    def start(self) -> dict[str, Any]:
        weights = self.network.initial_weights(self.job.seed, self.job.model.dtype)
        return {"weights": weights, "rule": self.rule.init(weights)}

    def broadcast(self, state: dict[str, Any]) -> Any:
        return state["weights"]

    def compute(self, data: Dataset, state: Array, context: WorkerContext) -> dict[str, Any]:
        loss, gradient = self.engine.gradient(state, data.train)
        return {
            "gradient": gradient,
            "sums": np.array([loss, self.engine.loss(state, data.test), *data.totals.tolist()]),
        }

    def combine(self, left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
        return {
            "gradient": sparse.add(left["gradient"], right["gradient"]),
            "sums": left["sums"] + right["sums"],
        }

    def update(self, state: dict[str, Any], total: dict[str, Any], context: MasterContext) -> dict[str, Any]:
        context.report(**self._errors(total["sums"], context))
        loss, _, _, _, weight, _ = total["sums"].tolist()
        with np.errstate(over="ignore", invalid="ignore"):
            gradient = sparse.dense(total["gradient"]) / weight
            step, rule_state = self.rule.update(gradient, state["rule"], state["weights"], loss / weight)
            weights = state["weights"] + step
        if not (np.isfinite(gradient).all() and np.isfinite(weights).all()):
            raise _diverged(context)
        return {"weights": weights, "rule": rule_state}

    def finish(self, state: dict[str, Any], context: MasterContext) -> dict[str, Any]:
        weights, schema = state["weights"], self.columns
        total = context.round(self.measure_errors, weights)
        errors = self._errors(total["sums"], context)
        context.save(MODEL_FILE, Model(schema, self.network, weights).to_bytes())
        summary = self.judge(context, weights)
        curves = ranking.curves(summary["rankings"][0]) if summary and schema.task == "binary" else {}
        self._save_details(context, curves=curves, importance=self._importance(weights, context))
        return {
            "task": schema.task,
            **({"positive": schema.classes[1]} if schema.task == "binary" else {}),
            "classes": schema.classes,
            **errors,
            **self.schema["facts"],
            "test": metrics.metrics(summary, schema.target_scale),
            "kernel": "+".join(sorted(total["kernels"])),
        }

    def scored(self, data: Dataset, weights: Array) -> Iterator[Scored]:
        return (self.engine.score(weights, block) for block in data.test)

    def judged(self) -> tuple[str, Network]:
        return self.columns.task, self.network

    def measure_errors(self, data: Dataset, weights: Array, context: WorkerContext) -> dict[str, Any]:
        losses = [self.engine.loss(weights, blocks) for blocks in (data.train, data.test)]
        return {"sums": np.array([*losses, *data.totals]), "kernels": {self.engine.kernel.name: 1}}

    def pick_test_rows(self, data: Dataset, share: float, context: WorkerContext) -> dict[str, Array]:
        random = np.random.Generator(np.random.PCG64([self.job.seed, context.shard]))
        blocks = (from_tiles(tiles) for (tiles,) in data.test)
        picked = [rows[:, (rows[-1] > 0) & (random.random(rows.shape[1]) < share)] for rows in blocks]
        return {str(context.shard): np.concatenate(picked, axis=1)} if picked else {}

    def _importance(self, weights: Array, context: MasterContext) -> dict[str, float]:
        """Shuffled on the master, because within a shard of sorted input a shuffle would change little."""
        wanted, tests = (
            importance.affordable_rows(self.columns, self.network),
            self.schema["facts"]["rows"]["test"],
        )
        picked = context.round(self.pick_test_rows, wanted / tests) if wanted and tests else {}
        rows = np.concatenate(list(picked.values()), axis=1) if picked else np.empty(0)
        return (
            importance.importance(
                self.columns, self.network, weights, self.engine.kernel, rows, self.job.seed
            )
            if rows.size
            else {}
        )

    def _save_details(self, context: MasterContext, **details: Any) -> None:
        context.save(
            DETAILS_FILE,
            json.dumps({"version": 1, "columns": self.schema["descriptions"], **details}).encode(),
        )

    def _errors(self, sums: Array, context: MasterContext) -> dict[str, float | None]:
        if not math.isfinite(sums[0]):
            raise _diverged(context)
        unit = self.columns.target_scale**2
        sides = zip(("train_error", "test_error"), sums[:2].tolist(), sums[4:].tolist(), strict=True)
        return {
            name: self.network.error(loss / weight) * unit if weight else None for name, loss, weight in sides
        }


def _diverged(context: MasterContext) -> JobError:
    return JobError(
        f"training diverged in iteration {context.iteration}: the numbers are no longer finite; "
        "lower update.rate, and keep input.standardize on"
    )
