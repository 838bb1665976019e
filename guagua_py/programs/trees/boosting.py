"""The program `gbdt` fits each tree to the derivatives of the loss of the trees before it."""

from functools import cached_property

import numpy as np

import guagua_py as gg
from guagua_py.arrays import Array
from guagua_py.learn.losses import Expansion, QuantileLoss
from guagua_py.learn.trees import leaves
from guagua_py.learn.trees.layouts import mixed
from guagua_py.programs.trees import settings
from guagua_py.programs.trees.blocks import BlockProgress
from guagua_py.programs.trees.program import TreeProgram
from guagua_py.programs.trees.rounds import TreeRequest


class BoostedTrees(TreeProgram):
    declared_keys = (
        "model.loss",
        "model.delta",
        "model.quantile",
        "model.power",
        "model.l1",
        "model.l2",
        "model.monotone",
        "model.init",
        "tree",
        "update.rate",
    )
    is_forest = False
    takes_exposure = True

    @cached_property
    def chosen(self) -> settings.ChosenSettings:
        chosen = settings.for_boosting(
            self.job, self.training_rows, self.output_count, self.baseline["l2_unit"]
        )
        return settings.within_memory(chosen, self.job, self.histogram_bytes)

    @property
    def largest_step(self) -> float:
        return self.loss.largest_step

    def raw_scores_of(self, progress: BlockProgress) -> Array:
        return progress.sums

    def fitted_derivatives(self, expansion: Expansion, targets: Array) -> tuple[Array, Array]:
        return expansion.gradients, expansion.hessians

    def multiplicities(self, keys: Array, salt: int) -> Array | None:
        fraction = self.chosen.row_fraction
        return mixed(keys, salt) < int(fraction * 2**32) if fraction < 1 else None

    def leaf_round(self, request: TreeRequest, context: gg.MasterContext) -> dict[str, Array]:
        if isinstance(self.loss, QuantileLoss):
            return dict(context.round(self.sum_residuals, request))
        return super().leaf_round(request, context)

    def leaf_values(self, gradients: Array, hessians: Array, total: dict[str, Array]) -> Array:
        steps = leaves.newton_steps(gradients, hessians, self.limits.l1, self.limits.l2)
        if isinstance(self.loss, QuantileLoss):  # its gradient has the right sign, but says nothing of size
            quantiles = leaves.residual_quantiles(total["residuals"], self.loss.quantile)
            steps = np.where(steps == 0, 0, quantiles * self.baseline["label_spread"])
        return np.asarray(self.chosen.rate * np.clip(steps, -self.largest_step, self.largest_step))
