"""The program `forest` averages deep trees, each fitted to the labels of a bootstrap sample."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

import guagua_py as gg
from guagua_py.arrays import Array
from guagua_py.learn.losses import Expansion
from guagua_py.learn.trees import leaves
from guagua_py.learn.trees.kernels import exp, log
from guagua_py.learn.trees.layouts import mixed
from guagua_py.programs.trees import settings
from guagua_py.programs.trees.blocks import BlockProgress
from guagua_py.programs.trees.program import TreeProgram

_MOST_COPIES = 12
_LEAST_SHARE = 1e-9


class Forest(TreeProgram):
    """For classes, a leaf holds the logarithm of its odds or share, so that the model is a sum of trees."""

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
        mean_weight = self.baseline["mean_weight"]
        chosen = settings.for_forest(self.job, self.training_rows, len(self.binning), mean_weight)
        return settings.within_memory(chosen, self.job, self.histogram_bytes)

    @property
    def largest_step(self) -> float:
        return math.inf

    def margins(self, progress: BlockProgress) -> Array:
        bias = self.baseline["bias"][:, None]
        return np.asarray(
            bias + (progress.sums - bias) / max(1, self.initial_iterations + progress.iterations)
        )

    def fitted_derivatives(self, expansion: Expansion, targets: Array) -> tuple[Array, Array]:
        """These are the derivatives of the squared error of the overall means."""
        if self.output_count > 1:
            targets = targets == np.arange(self.output_count)[:, None]
        gradients = self._means[:, None] - targets
        return gradients, np.ones(gradients.shape)

    def multiplicities(self, keys: Array, salt: int) -> Array:
        """Poisson counts make a bootstrap sample without knowing the other rows."""
        return np.searchsorted(self._poisson_steps, mixed(keys, salt), "right")

    def leaf_values(self, output: int, gradients: Array, hessians: Array, total: dict[str, Array]) -> Array:
        steps = leaves.newton_steps(gradients, hessians, self.limits.l1, self.limits.l2)
        if self.columns.task == "regression":
            return steps
        shares = np.clip(self._means[output] + steps, _LEAST_SHARE, 1 - _LEAST_SHARE)
        raw_scores = log(shares / (1 - shares) if self.columns.task == "binary" else shares)
        return np.asarray(raw_scores - self.baseline["bias"][output])

    @cached_property
    def _means(self) -> Array:
        bias = self.baseline["bias"]
        if self.columns.task == "regression":
            return bias
        return 1 / (1 + exp(-bias)) if self.columns.task == "binary" else exp(bias)

    @cached_property
    def _poisson_steps(self) -> Array:
        """A row has one more copy for each of these that its 32 random bits reach."""
        mean = self.chosen.row_fraction
        chances = exp(np.array([-mean])) * np.cumprod([1, *(mean / np.arange(1, _MOST_COPIES))])
        return np.asarray(np.cumsum(chances) * 2**32)
