"""These are the workers' parts of the rounds that grow trees. Their sums are integers."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

import guagua_py as gg
from guagua_py.arrays import Array
from guagua_py.learn.losses import Expansion, NewtonLoss, loss_for
from guagua_py.learn.trees import leaves
from guagua_py.learn.trees.binning import CATEGORY, Binning
from guagua_py.learn.trees.ensemble import Ensemble
from guagua_py.learn.trees.kernels import kernel
from guagua_py.learn.trees.layouts import SPLIT_WIDTH
from guagua_py.learn.trees.partition import Partition
from guagua_py.learn.trees.quantisation import Quantisation
from guagua_py.programs.trees import blocks
from guagua_py.programs.trees.blocks import BlockProgress, Derivatives, StoredRows
from guagua_py.programs.trees.settings import ChosenSettings
from guagua_py.programs.trees.survey import Baseline, TreeSurvey

_BLOCK_CELLS = 1 << 24
_MAX_BLOCK_ROWS = 1 << 17
_SPARSE_BLOCK_TEXT_BYTES = 64 << 20
_HISTOGRAM_BYTES_AT_ONCE = 256 << 20
_WORKING_BYTES_PER_SCORE = 40
_GOLDEN_RATIO = 0x9E3779B9
_ALL_ROWS = np.arange(_MAX_BLOCK_ROWS, dtype=np.int32)


class TreeState(TypedDict):
    """The trees are shared values, so workers need only this much of the state."""

    iterations: int
    largest: Array
    """Each output has a bound on its next gradients and hessians, which scales them to integers."""


class GrowingTree(TypedDict):
    output: int
    splits: Array
    wanted: Array
    """These leaves need their histograms."""


class TreeRequest(TreeState):
    """A request says all that a worker needs, which may have missed the earlier ones."""

    trees: list[GrowingTree]


class Measures(TypedDict):
    """An iteration's first round measures the model so far."""

    errors: dict[str, float]
    weights: dict[str, float]
    largest: Array
    noise: Array
    """Each output has its sum of squared gradients and of hessians, if any feature is a category."""


class TreeRounds(TreeSurvey):
    @property
    @abstractmethod
    def chosen(self) -> ChosenSettings: ...

    @abstractmethod
    def raw_scores_of(self, progress: BlockProgress) -> Array:
        """Return the raw scores of a block's rows."""

    @abstractmethod
    def fitted_derivatives(self, expansion: Expansion, targets: Array) -> tuple[Array, Array]:
        """Return the gradients and hessians that the next trees fit. The caller changes them."""

    @abstractmethod
    def multiplicities(self, keys: Array, salt: int) -> Array | None:
        """Return how often each row is in an iteration's sample, or None for once each."""

    @cached_property
    def baseline(self) -> Baseline:
        baseline: Baseline = self.schema["baseline"]
        return baseline

    @cached_property
    def binning(self) -> Binning:
        return Binning(**self.baseline["binning"])

    @cached_property
    def loss(self) -> NewtonLoss:
        return loss_for(self.baseline["loss"], self.columns.task)

    @property
    def training_rows(self) -> int:
        return self.row_counts["train"] * self.job.input.record_scale

    @cached_property
    def quantisation(self) -> Quantisation:
        return Quantisation.for_histograms(self.training_rows)

    @property
    def histogram_bytes(self) -> int:
        return 8 * self.quantisation.lanes * self.binning.histogram_width

    @cached_property
    def output_groups(self) -> list[range]:
        """The trees of a group of outputs grow together, in the same rounds."""
        size = max(1, _HISTOGRAM_BYTES_AT_ONCE // (self.chosen.leaves * self.histogram_bytes))
        outputs = range(self.output_count)
        return [outputs[first : first + size] for first in outputs[::size]]

    def packing(self) -> gg.Packing:
        block_rows = _BLOCK_CELLS // len(self.binning)
        if self.input_is_sparse:
            block_rows = self.rows_in(_SPARSE_BLOCK_TEXT_BYTES)
        return gg.Packing(self.pack, min(block_rows, _MAX_BLOCK_ROWS), key=self.baseline["binning"])

    @property
    def working_bytes(self) -> int:
        of_the_rows = self.training_rows * self.output_count * _WORKING_BYTES_PER_SCORE
        return of_the_rows + len(self.output_groups[0]) * self.chosen.leaves * self.histogram_bytes

    def pack(self, rows: gg.TrainingRows) -> tuple[Array, ...]:
        return blocks.pack(rows, self.binning, self.job.seed)

    def compute(self, data: gg.Dataset, state: TreeState, context: gg.WorkerContext) -> Measures:
        """Measure the model so far, and sum the root histograms of the first group of outputs."""
        return self._measure(data, state["iterations"], roots(state, self.output_groups[0]), context)

    def measure(self, data: gg.Dataset, iterations: int, context: gg.WorkerContext) -> Measures:
        return self._measure(data, iterations, None, context)

    def combine(self, left: Measures, right: Measures) -> Measures:
        return Measures(
            errors={subset: error + right["errors"][subset] for subset, error in left["errors"].items()},
            weights={subset: weight + right["weights"][subset] for subset, weight in left["weights"].items()},
            largest=np.maximum(left["largest"], right["largest"]),
            noise=left["noise"] + right["noise"],
        )

    def sum_histograms(self, data: gg.Dataset, request: TreeRequest, context: gg.WorkerContext) -> None:
        for rows, progress in self._blocks(data, "train", request["iterations"], context):
            self._add_histograms(rows, progress, request, context)

    def sum_leaves(self, data: gg.Dataset, request: TreeRequest, context: gg.WorkerContext) -> None:
        """Sum each leaf's gradients, hessians and rows, at a finer scale than the histograms' own."""
        for rows, progress, tree, partition in self._partitions(data, request, context):
            output = tree["output"]
            gradients, hessians, _ = self._derivatives(rows, progress)
            sums = context.sums(f"leaves {output}", (len(partition.spans), 3))
            partition.add_leaf_sums(
                gradients[output], hessians[output], self.leaf_scales(request, output), sums
            )

    def sum_residuals(self, data: gg.Dataset, request: TreeRequest, context: gg.WorkerContext) -> None:
        """Sum the leaves, and a histogram of each one's residuals."""
        self.sum_leaves(data, request, context)
        for rows, progress, _, partition in self._partitions(data, request, context):
            residuals = (rows.targets - self.raw_scores_of(progress)[0]) / self.baseline["label_spread"]
            _, weight_scale = self.leaf_scales(request, 0)
            weights = np.floor(self._derivatives(rows, progress).hessians[0] * weight_scale)
            sums = context.sums("residuals", (len(partition.spans), leaves.RESIDUAL_BUCKETS))
            sums += leaves.residual_histograms(residuals, partition.leaf_of_row(), weights, len(sums))

    def leaf_scales(self, request: TreeRequest, output: int) -> tuple[float, float]:
        return Quantisation.for_leaves(self.training_rows).scales(request["largest"][output])

    def scoring_state(self, state: Any) -> int:
        return int(state["iterations"])

    def scored_blocks(
        self, data: gg.Dataset, subset: str, state: int, context: gg.WorkerContext
    ) -> Iterator[tuple[Array, Array, Array]]:
        for rows, progress in self._blocks(data, subset, state, context):
            yield self.raw_scores_of(progress).T, rows.targets, rows.all_weights()

    def sample_bins(self, count: int, context: gg.MasterContext) -> tuple[Array, Array] | None:
        """Bring the bins by feature and the weights of about this many dense training rows to the master."""
        picked = context.round(self.pick_rows, count / self.training_rows, self.join_samples)
        if not picked["keys"]:
            return None
        order = np.argsort(np.concatenate(picked["keys"]), kind="stable")  # however the rows are sharded
        return np.hstack(picked["bins"]).take(order, axis=1), np.concatenate(picked["weights"])[order]

    def pick_rows(self, data: gg.Dataset, share: float, context: gg.WorkerContext) -> dict[str, list[Array]]:
        picked: dict[str, list[Array]] = {"keys": [], "bins": [], "weights": []}
        for arrays in data.stored["train"]:
            rows = StoredRows.unpack(arrays, self.binning)
            weights = rows.all_weights()
            chosen = np.flatnonzero((rows.keys < share * 2**32) & (weights > 0))
            if len(chosen):
                picked["keys"].append(rows.keys[chosen])
                picked["bins"].append(rows.bins.by_feature[:, chosen])
                picked["weights"].append(weights[chosen])
        return picked

    def _blocks(
        self, data: gg.Dataset, subset: str, iterations: int, context: gg.WorkerContext
    ) -> Iterator[tuple[StoredRows, BlockProgress]]:
        for number, arrays in enumerate(data.stored[subset]):
            rows = StoredRows.unpack(arrays, self.binning)
            name = f"{subset} {number}"
            progress = context.cache.get(name)
            if progress is None or progress.iterations > iterations:
                progress = BlockProgress(rows, self.baseline["bias"], Ensemble(*self.baseline["trees"]))
                context.cache[name] = progress
            progress.advance(rows.bins, iterations, context.shared)
            yield rows, progress

    def _measure(
        self, data: gg.Dataset, iterations: int, request: TreeRequest | None, context: gg.WorkerContext
    ) -> Measures:
        errors = dict.fromkeys(data.stored, 0.0)
        largest = np.zeros((self.output_count, 2))
        noise = np.zeros((self.output_count, 2))
        for subset in errors:
            for rows, progress in self._blocks(data, subset, iterations, context):
                expansion = self.loss.expand(self.raw_scores_of(progress), rows.targets)
                row_errors = expansion.errors * rows.weights if len(rows.weights) else expansion.errors
                errors[subset] += float(row_errors.sum())
                if subset != "train":
                    continue
                gradients, hessians, _ = self._derivatives(rows, progress, expansion)
                steepest = np.maximum(gradients.max(axis=1), -gradients.min(axis=1))
                largest = np.maximum(largest, np.column_stack([steepest, hessians.max(axis=1)]))
                if self._has_categories:
                    noise += np.column_stack([np.square(gradients).sum(axis=1), hessians.sum(axis=1)])
                if request:
                    self._add_histograms(rows, progress, request, context)
        return Measures(errors=errors, weights=data.total_weights, largest=largest, noise=noise)

    @cached_property
    def _has_categories(self) -> bool:
        return CATEGORY in self.binning.kinds

    def _derivatives(
        self, rows: StoredRows, progress: BlockProgress, expansion: Expansion | None = None
    ) -> Derivatives:
        if progress.derivatives:
            return progress.derivatives
        expansion = expansion or self.loss.expand(self.raw_scores_of(progress), rows.targets)
        gradients, hessians = self.fitted_derivatives(expansion, rows.targets)
        if len(rows.weights):
            gradients *= rows.weights
            hessians *= rows.weights
        sample = _ALL_ROWS[: len(rows.keys)]
        multiplicities = self.multiplicities(rows.keys, self._salts(progress.iterations)[-1])
        if multiplicities is not None:
            gradients *= multiplicities
            hessians *= multiplicities
            sample = np.flatnonzero(multiplicities).astype(np.int32)
        progress.derivatives = Derivatives(gradients, hessians, sample)
        return progress.derivatives

    def _salts(self, iterations: int) -> list[int]:
        """Return a random number for rounding each output's derivatives, and a last one for the sample."""
        count = self.output_count + 1
        first = (self.initial_iterations + iterations) * count
        return [number * _GOLDEN_RATIO & 0xFFFFFFFF for number in range(first + 1, first + count + 1)]

    @cached_property
    def initial_iterations(self) -> int:
        return len(Ensemble(*self.baseline["trees"]).split_counts) // self.output_count

    def _partitions(
        self, data: gg.Dataset, request: TreeRequest, context: gg.WorkerContext
    ) -> Iterator[tuple[StoredRows, BlockProgress, GrowingTree, Partition]]:
        for rows, progress in self._blocks(data, "train", request["iterations"], context):
            for tree in request["trees"]:
                yield rows, progress, tree, self._partition(rows, progress, tree, request)

    def _partition(
        self, rows: StoredRows, progress: BlockProgress, tree: GrowingTree, request: TreeRequest
    ) -> Partition:
        output = tree["output"]
        partition = progress.partitions.get(output)
        scales = self.quantisation.scales(request["largest"][output])
        # After a master's crash, the same tree grows again from its root.
        if partition is None or partition.scales != scales or partition.split_count > len(tree["splits"]):
            gradients, hessians, sample = self._derivatives(rows, progress)
            salt = self._salts(progress.iterations)[output]
            levels = self.quantisation.levels
            quantised = np.empty((len(rows.keys), 2), np.int16)
            kernel.quantise(gradients[output], hessians[output], rows.keys, salt, scales, levels, quantised)
            partition = progress.partitions[output] = Partition(sample, quantised, scales)
        partition.apply(rows.bins, tree["splits"])
        return partition

    def _add_histograms(
        self, rows: StoredRows, progress: BlockProgress, request: TreeRequest, context: gg.WorkerContext
    ) -> None:
        count = sum(len(tree["wanted"]) for tree in request["trees"])
        histograms = context.sums(
            "histograms", (count, self.quantisation.lanes, self.binning.histogram_width)
        )
        for tree in request["trees"]:
            own, histograms = histograms[: len(tree["wanted"])], histograms[len(tree["wanted"]) :]
            self._partition(rows, progress, tree, request).add_histograms(rows.bins, tree["wanted"], own)


def roots(state: TreeState, outputs: range) -> TreeRequest:
    """Return the request for the first histograms of these outputs' trees."""
    no_splits = np.empty((0, SPLIT_WIDTH), np.int32)
    trees = [GrowingTree(output=output, splits=no_splits, wanted=np.zeros(1, np.intp)) for output in outputs]
    return TreeRequest(iterations=state["iterations"], largest=state["largest"], trees=trees)
