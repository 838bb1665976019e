"""The program `auto` cross-validates a regression, trees and networks, and blends them."""

import itertools
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from guagua_py.config.job import LOG_LINK_LOSSES, InputSettings, Job
from guagua_py.config.resolve import resolve
from guagua_py.config.sources import from_mapping
from guagua_py.errors import ConfigError
from guagua_py.learn.losses import NewtonLoss
from guagua_py.program import MasterContext, WorkerContext
from guagua_py.search import portfolio, space
from guagua_py.search.blending import blend_weights
from guagua_py.search.program import Search, members_by_fold, members_of
from guagua_py.search.results import Member
from guagua_py.search.rows import SearchRows
from guagua_py.search.space import Candidate
from guagua_py.search.trials import TrialProgress
from guagua_py.tabular.survey import MeasuredTable

_LOSS_KEYS = ("model.task", "model.loss", "model.quantile", "model.power", "model.delta", "model.monotone")
_STOP_KEYS = ("stop.patience", "stop.tolerance", "stop.metric", "stop.mode")
_ENCODING_KEYS = ("input.numbers", "input.categories")
_REGRESSIONS = ("logistic", "linear")
_BLENDED_SCORES = 1 << 21
"""The blend's weights come from a sample of the rows that has about this many scores."""
_PROPOSALS_PER_TRIAL = 20
_FEWEST_ITERATIONS = 100


class Auto(Search):
    declared_keys = _LOSS_KEYS

    def configure(self, files: Sequence[Any]) -> None:
        job = self.job
        for key in job.changed("search.space", "ensemble.size", *_ENCODING_KEYS):
            raise ConfigError(
                f"{key} is set, but auto chooses its own models; leave it out, or name a program"
            )
        if not job.search.folds:
            raise ConfigError("auto blends its models by cross-validation; set search.folds to 2 or more")
        super().configure(files)

    def propose(self, is_sparse: bool) -> list[Candidate]:
        """The task is not yet known, so there are enough candidates without either kind of regression."""
        found: dict[str, Candidate] = {}
        for settings in itertools.islice(
            portfolio.proposals(self.job.seed), _PROPOSALS_PER_TRIAL * self._budget
        ):
            if is_sparse:
                settings = {key: value for key, value in settings.items() if key not in _ENCODING_KEYS}
            if "iterations" in settings:
                settings = settings | {"iterations": min(settings["iterations"], self.job.iterations)}
            if self._suits(settings["program"]) and str(settings) not in found:
                found[str(settings)] = Candidate(settings, self._job_of(settings))
            programs = [candidate.job.program for candidate in found.values()]
            if len(programs) - max(map(programs.count, _REGRESSIONS)) >= self._budget:
                break
        return list(found.values())

    def choose(self, table: MeasuredTable) -> list[int]:
        unfit = "logistic" if table.task.name == "regression" else "linear"
        return [number for number, each in enumerate(self.candidates) if each.job.program != unfit][
            : self._budget
        ]

    def iteration_limit(self, candidate: int) -> int:
        """Each class has trees of its own, so with many classes the trees would take all the time."""
        limit = super().iteration_limit(candidate)
        if self.columns.task != "multiclass":
            return limit
        return min(limit, max(_FEWEST_ITERATIONS, self.job.iterations // len(self.columns.classes)))

    def comparisons(self) -> list[int]:
        """An iteration of one program says nothing of another's, and a poor model may yet help the blend."""
        return []

    def release_losers(self, done: list[TrialProgress]) -> None:
        """Any trial may be part of the blend."""

    def shares_of_the_result(self, contenders: list[TrialProgress], context: MasterContext) -> list[float]:
        by_trial = [self.scoring_members(members_of(trial, 1)) for trial in contenders]
        wanted_rows = _BLENDED_SCORES / len(contenders) / max(1, len(self.columns.classes) - 1)
        message = {"trials": by_trial, "stride": int(self.row_counts["train"] / wanted_rows) + 1}
        blocks = context.round(self.sample_scores, message, self._join_lists)
        scores, targets, weights = (np.concatenate(parts, axis=-1) for parts in zip(*blocks, strict=True))
        assert isinstance(self.loss, NewtonLoss)
        shares = blend_weights(scores, targets, weights, self.loss)
        if self._is_behind_the_leader(contenders, shares, context):
            return super().shares_of_the_result(contenders, context)
        return shares

    def _is_behind_the_leader(
        self, contenders: list[TrialProgress], shares: list[float], context: MasterContext
    ) -> bool:
        """The blend minimizes the loss, so by `stop.metric` it may be worse than the best trial alone."""
        best = contenders[0]["best"]
        if not (self.job.stop.metric and best):
            return False
        name = best["metric"].removeprefix("validation_")
        blend, leader = (
            self.cross_validation(members_by_fold(blended), context).get(name)
            for blended in (list(zip(contenders, shares, strict=True)), [(contenders[0], 1.0)])
        )
        if not (blend and leader):
            return False
        return bool(
            blend["mean"] < leader["mean"] if best["mode"] == "max" else blend["mean"] > leader["mean"]
        )

    def sample_scores(self, data: SearchRows, message: dict[str, Any], context: WorkerContext) -> list[Any]:
        """Return, for each fold, every trial's scores of some of its rows, and their targets and weights."""
        by_trial: list[list[Member]] = message["trials"]
        chosen = slice(None, None, message["stride"])
        blocks = []
        for members in zip(*by_trial, strict=True):
            scored = [self.out_of_fold(data, [member], context) for member in members]
            scores = np.stack([own.raw_scores[:, chosen] for own in scored])
            blocks.append([scores, scored[0].targets[chosen], scored[0].weights[chosen]])
        return blocks

    @property
    def _budget(self) -> int:
        return self.job.search.trials or portfolio.DEFAULT_TRIALS

    def _suits(self, program: str) -> bool:
        model = self.job.model
        if program == "gbdt":
            return True
        if model.monotone:  # a blend keeps a constraint only if all its models do
            return False
        is_usual_loss = model.loss in ("auto", "log", "squared")
        if program == "logistic":
            return model.loss in ("auto", "log") and model.task != "regression"
        if program == "linear":
            is_for_quantities = model.loss != "log" and model.task in ("auto", "regression")
            return is_for_quantities and (is_usual_loss or model.loss in LOG_LINK_LOSSES)
        return is_usual_loss

    def _job_of(self, settings: dict[str, Any]) -> Job:
        """Return the job of a program with its own defaults, and with what the user has set for all."""
        job = self.job
        own_defaults = resolve(from_mapping({"program": "auto"}, "auto"))
        keys = [f"input.{key.name}" for key in fields(InputSettings)]
        keys += [*_LOSS_KEYS, *_STOP_KEYS, "model.threshold", "select.top", "seed"]
        given = {key: job.value(key) for key in keys}
        given = {key: value for key, value in given.items() if value != own_defaults.value(key)}
        member = space.with_settings(resolve(from_mapping(settings, "auto")), given)
        iterations = min(member.iterations, job.iterations)
        return space.one_model(replace(member, iterations=iterations))
