"""The program `forest` averages deep trees, each fitted to the labels of a bootstrap sample."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

import guagua_py as gg
from guagua_py.arrays import Array
from guagua_py.learn.losses import Expansion, NewtonLoss, raw_scores_of_shares
from guagua_py.learn.trees import leaves
from guagua_py.learn.trees.kernels import exp
from guagua_py.learn.trees.layouts import mixed
from guagua_py.programs.trees import settings
from guagua_py.programs.trees.blocks import BlockProgress
from guagua_py.programs.trees.program import TreeProgram

_MOST_COPIES = 12


class Forest(TreeProgram):
    """A leaf holds how far its mean label, or its share of a class, lies from that of all rows."""

    declared_keys = ("model.loss", "model.l1", "model.l2", "model.monotone", "model.init", "tree")
    is_forest = True

    def configure(self, files: Sequence[Any]) -> None:
        if self.job.model.loss not in ("auto", "log", "squared"):
            raise gg.ConfigError(
                f"a forest's leaves are means; for model.loss={self.job.model.loss}, use gbdt"
            )
        super().configure(files)

    @cached_property
    def chosen(self) -> settings.ChosenSettings:
        l2_unit = self.baseline["l2_unit"]
        chosen = settings.for_forest(self.job, self.training_rows, len(self.binning), l2_unit)
        return settings.within_memory(chosen, self.job, self.histogram_bytes)

    @property
    def largest_step(self) -> float:
        return math.inf

    def first_margins(self, loss: NewtonLoss, targets: Array, weights: Array) -> Array:
        if self.columns.task == "regression":
            return super().first_margins(loss, targets, weights)
        totals = np.bincount(targets.astype(np.intp), weights, len(self.columns.classes))
        return np.asarray(totals[-self.output_count :] / totals.sum())

    def raw_scores_of(self, progress: BlockProgress) -> Array:
        bias = self.baseline["bias"][:, None]
        means = bias + (progress.sums - bias) / max(1, self.initial_iterations + progress.iterations)
        return np.asarray(means) if self.columns.task == "regression" else raw_scores_of_shares(means)

    def fitted_derivatives(self, expansion: Expansion, targets: Array) -> tuple[Array, Array]:
        """These are the derivatives of the squared error of the overall means."""
        if self.output_count > 1:
            targets = targets == np.arange(self.output_count)[:, None]
        gradients = self.baseline["bias"][:, None] - targets
        return gradients, np.ones(gradients.shape)

    def multiplicities(self, keys: Array, salt: int) -> Array:
        """Poisson counts make a bootstrap sample without knowing the other rows."""
        return np.searchsorted(self._poisson_steps, mixed(keys, salt), "right")

    def leaf_values(self, gradients: Array, hessians: Array, total: dict[str, Array]) -> Array:
        return leaves.newton_steps(gradients, hessians, self.limits.l1, self.limits.l2)

    @cached_property
    def _poisson_steps(self) -> Array:
        """A row has one more copy for each of these that its 32 random bits reach."""
        mean = self.chosen.row_fraction
        chances = exp(np.array([-mean])) * np.cumprod([1, *(mean / np.arange(1, _MOST_COPIES))])
        return np.asarray(np.cumsum(chances) * 2**32)
