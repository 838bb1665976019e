"""The master's part of growing trees is the same for boosting and for forests."""

import logging
import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

import guagua_py as gg
from guagua_py.arrays import Array
from guagua_py.config.job import MAX_DEPTH
from guagua_py.learn import kernels
from guagua_py.learn.trees import leaves
from guagua_py.learn.trees.binning import STATISTIC
from guagua_py.learn.trees.ensemble import Ensemble, Tree
from guagua_py.learn.trees.grower import Grower, TreeLimits, samples_of, search_kinds
from guagua_py.learn.trees.kernels import COMPILED
from guagua_py.learn.trees.layouts import UNUSED
from guagua_py.programs.trees import dependence, settings
from guagua_py.programs.trees.blocks import trees_name
from guagua_py.programs.trees.rounds import GrowingTree, Measures, TreeRequest, TreeRounds, TreeState, roots

if TYPE_CHECKING:
    from guagua_py.models.report.details import Explanation

_HEADROOM = 1.25
"""The next derivatives may be this much larger before their first round has to be repeated."""
_DIVERGED_FACTOR = 3
_SUMMARY_COLUMNS = 5

log = logging.getLogger(__name__)


class MasterState(TreeState):
    least_gains: list[float | None]
    """Each output's last tree had this `Grower.least_gain`."""
    first_error: float


class TreeProgram(TreeRounds):
    """An iteration adds a tree for each output. It takes a round for each level, and one for the leaves."""

    usual_shards = 16

    @property
    @abstractmethod
    def largest_step(self) -> float:
        """The search for splits bounds a leaf's Newton step by this."""

    @abstractmethod
    def leaf_values(self, gradients: Array, hessians: Array, total: dict[str, Array]) -> Array:
        """Return a tree's leaf values from the sums of its leaves. `total` is that of `leaf_round`."""

    def leaf_round(self, request: TreeRequest, context: gg.MasterContext) -> dict[str, Array]:
        return dict(context.round(self.sum_leaves, request))

    def configure(self, files: Sequence[Any]) -> None:
        settings.check(self.job)
        super().configure(files)
        settings.check_monotone(self.job, self.feature_kinds)
        kernels.choose()  # a wrong GUAGUA_KERNEL is refused before any worker loads

    def fingerprint(self) -> str:
        """Every build of the kernel, and NumPy, computes the same bits."""
        if not COMPILED:
            log.warning(kernels.NOT_BUILT)
        return "trees"

    @cached_property
    def limits(self) -> TreeLimits:
        chosen = self.chosen
        numeric = [column.name for column in self.columns.features("number", "date")]
        return TreeLimits(
            leaves=chosen.leaves,
            depth=chosen.depth,
            min_rows=chosen.min_rows,
            l1=self.job.model.l1,
            l2=chosen.l2,
            largest_step=self.largest_step,
            node_column_fraction=chosen.node_column_fraction,
            directions=settings.directions_of(self.baseline["monotone"], self.binning, numeric),
        )

    def start(self, context: gg.MasterContext) -> MasterState:
        if self.job.model.monotone and self.output_count > 1:
            raise gg.ConfigError("model.monotone needs one score to rise or fall, but each class has its own")
        log.info(f"trees of up to {self.limits.leaves} leaves, on {len(self.binning):,} features")
        total = context.round(self.measure, 0, self.combine)
        return MasterState(
            iterations=0,
            largest=total["largest"],
            least_gains=[None] * self.output_count,
            first_error=_train_error(total),
        )

    def iteration_errors(self, state: Any, total: Any, context: gg.MasterContext) -> dict[str, float | None]:
        if not (math.isfinite(total["errors"]["train"]) and np.isfinite(total["largest"]).all()):
            raise gg.JobError(
                f"training diverged in iteration {context.iteration}: the numbers are no longer finite; "
                "lower update.rate, or scale the label and the weights down"
            )
        has_risen = _train_error(total) > _DIVERGED_FACTOR * state["first_error"] > 0
        if has_risen and not self.is_forest:  # a forest's first trees may well be worse than none
            raise gg.JobError(
                f"training diverged in iteration {context.iteration}: the error has risen from "
                f"{state['first_error']:.4g} to {_train_error(total):.4g}; "
                f"lower update.rate from {self.chosen.rate:g}"
            )
        return self.mean_errors(total["errors"], total["weights"])

    def measure_errors(self, state: Any, context: gg.MasterContext) -> dict[str, float | None]:
        total = context.round(self.measure, state["iterations"], self.combine)
        return self.iteration_errors(state, total, context)

    def update(self, state: MasterState, total: Any, context: gg.MasterContext) -> MasterState:
        histograms = total["histograms"]
        if (total["largest"] > state["largest"]).any():  # some derivatives were clipped
            state = state.copy()
            state["largest"] = total["largest"]
            histograms = None
        trees: list[Tree] = []
        least_gains: list[float | None] = []
        for outputs in self.output_groups:
            growers = {output: self._grower(state, total["noise"], output, context) for output in outputs}
            if histograms is None:
                histograms = context.round(self.sum_histograms, roots(state, outputs))["histograms"]
            self._grow(growers, histograms, state, context)
            histograms = None
            request = _request(state, growers)
            sums = self.leaf_round(request, context)
            trees += [self._finished(growers[output], output, request, sums) for output in outputs]
            least_gains += [grower.least_gain for grower in growers.values()]
        iterations = state["iterations"] + 1
        context.share(trees_name(iterations), Ensemble.of(trees))
        return MasterState(
            iterations=iterations,
            largest=_HEADROOM * total["largest"],
            least_gains=least_gains,
            first_error=state["first_error"],
        )

    def make_model(self, state: Any) -> gg.TreeModel:
        trees = Ensemble(*state["trees"])
        if self.is_forest:
            trees = trees.scaled(1 / max(1, self.initial_iterations + state["iterations"]))
        baseline = self.baseline
        binning = self.binning.without_folds()
        return gg.TreeModel(
            self.columns,
            binning,
            trees,
            baseline["bias"],
            baseline["loss"],
            self.is_forest,
            baseline["monotone"],
        )

    def whole_state(self, state: Any, context: gg.MasterContext) -> Any:
        grown = [context.shared[trees_name(number + 1)] for number in range(state["iterations"])]
        trees = Ensemble.joined([Ensemble(*arrays) for arrays in (self.baseline["trees"], *grown)])
        return state | {"trees": trees}

    def summarize(self, state: Any, context: gg.MasterContext) -> dict[str, Any]:
        state = self.whole_state(state, context)
        trees: Ensemble = state["trees"]
        entries = super().summarize(state, context)
        entries["loss"] = self.baseline["loss"]["name"]
        if self.baseline["loss"]["parameter"] is not None:
            entries["loss_parameter"] = self.baseline["loss"]["parameter"]
        shares = list(self.make_model(state).gain_shares().items())
        entries["most_gain"] = {name: share for name, share in shares[:_SUMMARY_COLUMNS] if share > 0}
        depth = self.chosen.depth if self.chosen.depth < MAX_DEPTH else None
        entries["trees"] = {"count": len(trees.split_counts), **self.chosen._asdict(), "depth": depth}
        if self.baseline["monotone"]:
            entries["trees"]["monotone"] = self.baseline["monotone"]
        if self.job.iterations:
            self._warn_of_a_poor_end(trees, entries["train_error"] > state["first_error"])
        return entries

    def explain(self, state: Any, context: gg.MasterContext) -> "Explanation":
        model = self.make_model(state)
        explanation: Explanation = {"importance": model.gain_shares(), "importance_measure": "gain"}
        sample = (
            None if self.input_is_sparse else self.sample_bins(dependence.affordable_rows(model), context)
        )
        if sample:
            explanation["dependence"] = dependence.partial_dependence(model, *sample)
        return explanation

    def _warn_of_a_poor_end(self, trees: Ensemble, has_error_risen: bool) -> None:
        if not len(trees.split_counts):
            log.warning("no tree helped on the validation rows, so the model is a constant; check the label")
        elif not len(trees.splits):
            log.warning(
                "no tree found a split, so the model is a constant; "
                "lower tree.min_rows or model.l1, or raise tree.row_fraction"
            )
        elif has_error_risen and not self.is_forest:
            log.warning(
                f"the trees have raised the training error; lower update.rate from {self.chosen.rate:g}"
            )

    @cached_property
    def _kinds(self) -> Array:
        kinds = search_kinds(self.binning)
        if self.job.model.init:  # its target statistics may hold these very rows' labels
            kinds[self.binning.kinds == STATISTIC] = UNUSED
        return kinds

    def _grower(self, state: MasterState, noise: Array, output: int, context: gg.MasterContext) -> Grower:
        kinds = next(samples_of(self._kinds, self.chosen.column_fraction, context.random))
        scales = self.quantisation.scales(state["largest"][output])
        squares, hessian = noise[output].tolist()
        earlier_gain = state["least_gains"][output]
        least_gain = math.inf if earlier_gain is None else earlier_gain
        return Grower(
            self.binning, self.limits, kinds, scales, squares / (hessian or 1), least_gain, context.random
        )

    def _grow(
        self, growers: dict[int, Grower], histograms: Array, state: TreeState, context: gg.MasterContext
    ) -> None:
        while True:
            for grower in growers.values():
                count = grower.wanted_count
                grower.grow(histograms[:count])
                histograms = histograms[count:]
            growers = {output: grower for output, grower in growers.items() if grower.wanted_count}
            if not growers:
                return
            histograms = context.round(self.sum_histograms, _request(state, growers))["histograms"]

    def _finished(self, grower: Grower, output: int, request: TreeRequest, total: dict[str, Array]) -> Tree:
        gradients, hessians, rows = total[f"leaves {output}"].T
        gradient_scale, hessian_scale = self.leaf_scales(request, output)
        values = self.leaf_values(gradients / gradient_scale, hessians / hessian_scale, total)
        tree = Tree(grower.splits, np.array(grower.gains), values, np.maximum(rows, 1))
        if self.baseline["monotone"]:
            return tree._replace(values=leaves.monotone_values(tree, self.limits.directions))
        return tree


def _train_error(total: Measures) -> float:
    return total["errors"]["train"] / total["weights"]["train"]


def _request(state: TreeState, growers: dict[int, Grower]) -> TreeRequest:
    trees = [
        GrowingTree(output=output, splits=grower.splits, wanted=grower.wanted)
        for output, grower in growers.items()
    ]
    return TreeRequest(iterations=state["iterations"], largest=state["largest"], trees=trees)
