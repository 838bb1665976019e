"""A dense network, trained on the gradient over all training rows."""

import logging
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.files import InputFile
from guagua_py.data.store import BlockList
from guagua_py.data.table import RawTable
from guagua_py.errors import ConfigError, JobError
from guagua_py.learn import kernels, metrics, rules
from guagua_py.learn.network import Activation, Head, Network, from_tiles, to_tiles
from guagua_py.model.model import MODEL_FILE, Model
from guagua_py.program import MasterContext, WorkerContext, add_up
from guagua_py.programs.tabular import Dataset, TabularProgram

MAX_WEIGHTS = 1 << 30
_L2_TIMES_ROWS = 10.0

log = logging.getLogger(__name__)


class NeuralNetwork(TabularProgram):
    def configure(self, files: Sequence[InputFile]) -> None:
        super().configure(files)
        kernels.choose()  # a wrong GUAGUA_KERNEL is refused before any worker loads
        sizes = (len(self.layout.features), *self.job.model.hidden, 1)
        if (count := Network(sizes, Activation.RELU, Head.LINEAR_SQUARED).weight_count) > MAX_WEIGHTS:
            raise ConfigError(f"model.hidden makes {count:,} weights, and the limit is {MAX_WEIGHTS:,}")

    def fingerprint(self) -> str:
        if self.job.model.dtype == "float32" and (notice := kernels.why_only_numpy()):
            log.warning(notice)
        return self.kernel.fingerprint

    @cached_property
    def kernel(self) -> kernels.Kernel:
        return kernels.choose(self.job.model.dtype)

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
    def rule(self) -> rules.Rule:
        rows = self.schema["facts"]["rows"]["train"]
        recipe = rules.RULES[self.job.update.rule]
        l2 = _L2_TIMES_ROWS / rows if self.job.model.l2 is None else self.job.model.l2
        penalties = [rules.l2_penalty(l2, self.network.bias_positions())] if l2 else []
        return rules.chain(*penalties, recipe.build(self.job.update.rate or recipe.default_rate, rows))

    def prepare(self, data: RawTable, schema: Any) -> Dataset:
        return self.split(data, self.network.block_rows(), _pack)

    def start(self) -> dict[str, Any]:
        weights = self.network.initial_weights(self.job.seed, self.job.model.dtype)
        return {"weights": weights, "rule": self.rule.init(weights)}

    def broadcast(self, state: dict[str, Any]) -> Any:
        return state["weights"]

    def compute(self, data: Dataset, state: Array, context: WorkerContext) -> dict[str, Any]:
        gradient = np.zeros(len(state), np.float64)
        losses = np.array([self._loss(data.train, state, gradient), self._loss(data.test, state)])
        with np.errstate(over="ignore"):  # `update` stops a job whose gradient is not finite
            gradient = gradient.astype(state.dtype, copy=False)
        return {"gradient": gradient, "losses": losses, "rows": data.rows}

    def update(self, state: dict[str, Any], total: dict[str, Any], context: MasterContext) -> dict[str, Any]:
        context.report(**self._errors(total, context))
        loss, rows = total["losses"][0].item(), total["rows"][0].item()
        with np.errstate(over="ignore", invalid="ignore"):
            gradient = total["gradient"] / rows
            step, rule_state = self.rule.update(gradient, state["rule"], state["weights"], loss / rows)
            weights = state["weights"] + step
        if not (np.isfinite(gradient).all() and np.isfinite(weights).all()):
            raise _diverged(context)
        return {"weights": weights, "rule": rule_state}

    def finish(self, state: dict[str, Any], context: MasterContext) -> dict[str, Any]:
        total = context.round(self.assess, state["weights"], self.merge_assessments)
        errors = self._errors(total, context)
        context.save(MODEL_FILE, Model(self.columns, self.network, state["weights"]).to_bytes())
        return {
            "task": self.columns.task,
            **({"positive": self.columns.classes[1]} if self.columns.task == "binary" else {}),
            **errors,
            **self.schema["facts"],
            "test": metrics.metrics(total["scores"], self.columns.target_scale),
            "kernel": "+".join(sorted(total["kernels"])),
        }

    def assess(self, data: Dataset, weights: Array, context: WorkerContext) -> dict[str, Any]:
        loss, scores = 0.0, None
        for (tiles,) in data.test:
            block_loss, logits = self.kernel.score(self.network, weights, tiles)
            targets, row_weights = from_tiles(tiles[:, -2:])
            real = row_weights > 0
            loss += block_loss
            scores = metrics.merge(
                scores, metrics.summarise(self.columns.task, logits[:, real], targets[real])
            )
        return {
            "losses": np.array([self._loss(data.train, weights), loss]),
            "rows": data.rows,
            "scores": scores,
            "kernels": {self.kernel.name: 1},
        }

    def merge_assessments(self, left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
        scores = metrics.merge(left.pop("scores"), right.pop("scores"))
        return {**add_up(left, right), "scores": scores}

    def _loss(self, blocks: BlockList, weights: Array, gradient: Array | None = None) -> float:
        loss = 0.0
        for (tiles,) in blocks:  # not sum(), whose rounding differs between Python versions
            loss += self.kernel.run(self.network, weights, tiles, gradient)
        return loss

    def _errors(self, total: dict[str, Any], context: MasterContext) -> dict[str, float | None]:
        if not math.isfinite(total["losses"][0]):
            raise _diverged(context)
        unit = self.columns.target_scale**2
        sides = zip(
            ("train_error", "test_error"), total["losses"].tolist(), total["rows"].tolist(), strict=True
        )
        return {name: self.network.error(loss / rows) * unit if rows else None for name, loss, rows in sides}


def _pack(inputs: Array, targets: Array) -> Array:
    return to_tiles(inputs, targets, np.ones_like(targets))


def _diverged(context: MasterContext) -> JobError:
    return JobError(
        f"training diverged in iteration {context.iteration}: the numbers are no longer finite; "
        "lower update.rate, and keep input.standardize on"
    )
