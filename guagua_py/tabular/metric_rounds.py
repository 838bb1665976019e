"""These rounds turn scored rows into metrics, both in training and in `guagua evaluate`."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table.schema import Schema
from guagua_py.learn import histogram, metrics, score_histogram
from guagua_py.learn.evaluation import bands, delong, means
from guagua_py.learn.histogram import Histogram
from guagua_py.learn.losses import Loss
from guagua_py.learn.metrics import ScoreSummary
from guagua_py.program import MasterContext, Program, WorkerContext, add_up

_COARSENESS = 8
"""A histogram that only places the edges of bands has this many times fewer bins."""


class ScoredBlock(NamedTuple):
    raw_scores: Array
    """The scores have the shape (outputs, rows)."""
    targets: Array
    weights: Array


class ScoreMeaning(NamedTuple):
    """The metrics need to know what a model's raw scores stand for."""

    schema: Schema
    loss: Loss
    standardizes_label: bool

    def standardized(self, block: ScoredBlock) -> tuple[Array, Array]:
        """Return the outputs and the targets. Far from zero, the sums behind R² would lose their digits."""
        outputs = self.loss.outputs(block.raw_scores)
        if self.standardizes_label:
            return outputs, block.targets
        standardize = self.schema.standardize_targets
        return standardize(outputs), standardize(block.targets.astype(float))

    def in_label_units(self, block: ScoredBlock) -> tuple[Array, Array]:
        """Return the outputs and the targets."""
        outputs = self.loss.outputs(block.raw_scores)
        if not self.standardizes_label:
            return outputs, block.targets
        return self.schema.unscale_targets(outputs), self.schema.unscale_targets(block.targets.astype(float))

    def own_errors(self, block: ScoredBlock) -> dict[str, Array]:
        """Return the rows' errors, if the loss is a metric of its own."""
        name = self.loss.metric
        return {name: self.loss.row_errors(block.raw_scores, block.targets)} if name else {}

    def summary_of(self, block: ScoredBlock) -> ScoreSummary:
        outputs, targets = self.standardized(block)
        task, threshold = self.schema.task, self.schema.threshold
        summary = metrics.summarise(task, block.raw_scores, outputs, targets, block.weights, threshold)
        summary["sums"] |= means.sums_of(block.weights, self.own_errors(block))
        return summary

    def metrics_of(self, summary: ScoreSummary | None) -> metrics.Metrics:
        return metrics.metrics(summary, self.schema.target_scale, self.schema.target_mean)


class MetricRounds(Program):
    @abstractmethod
    def _scored(self, data: Any, request: Any, context: WorkerContext) -> Iterator[ScoredBlock]:
        """Yield the shard's rows that are to be measured. `request` is what `_summarise` was given."""

    @property
    @abstractmethod
    def _score_meaning(self) -> ScoreMeaning: ...

    def _summarise(self, request: Any, context: MasterContext) -> ScoreSummary | None:
        summary: ScoreSummary | None = context.round(self._sum_up_scores, request, self._merge_summaries)
        if summary and self._score_meaning.schema.task == "binary":
            summary["rankings"] = [self._without_crowded_bins(summary["rankings"][0], request, context)]
        return summary

    def _metrics_of(self, summary: ScoreSummary | None) -> metrics.Metrics:
        return self._score_meaning.metrics_of(summary)

    def _without_crowded_bins(self, ranking: Histogram, request: Any, context: MasterContext) -> Histogram:
        while bins := score_histogram.crowded_bins(ranking):
            finer = context.round(
                self._rank_within_bins, {"request": request, "bins": bins}, self._merge_rankings
            )
            ranking = score_histogram.refined(ranking, bins, finer)
        return ranking

    def _sum_up_scores(self, data: Any, request: Any, context: WorkerContext) -> ScoreSummary | None:
        return self._summary_of(self._scored(data, request, context))

    def _summary_of(self, blocks: Iterable[ScoredBlock]) -> ScoreSummary | None:
        return reduce(metrics.merge, map(self._score_meaning.summary_of, blocks), None)

    def _merge_summaries(self, left: ScoreSummary, right: ScoreSummary) -> ScoreSummary | None:
        return metrics.merge(left, right)

    def _rank_within_bins(
        self, data: Any, message: dict[str, Any], context: WorkerContext
    ) -> Histogram | None:
        ranking = None
        for (scores,), targets, weights in self._scored(data, message["request"], context):
            within = score_histogram.falls_within(scores, message["bins"])
            own = score_histogram.rank(scores[within], targets[within] == 1, weights[within].astype(float))
            ranking = histogram.merge(ranking, own)
        return ranking

    def _merge_rankings(self, left: Histogram, right: Histogram) -> Histogram:
        return histogram.merge(left, right)

    def _metrics_and_tables(
        self, summary: ScoreSummary | None, request: Any, context: MasterContext
    ) -> tuple[metrics.Metrics, bands.ScoreTables]:
        """Add what takes another pass over the rows: the AUC's interval, and the tables by score."""
        found = self._metrics_of(summary)
        meaning = self._score_meaning
        if not (summary and found) or meaning.schema.task == "multiclass":
            return found, {}
        is_binary = meaning.schema.task == "binary"
        if is_binary:
            ranking = summary["rankings"][0]
            quantiles = bands.ScoreQuantiles(ranking, lambda scores: meaning.loss.outputs(scores[None])[0])
        else:
            ranking = context.round(self._rank_predictions, request, self._merge_rankings)
            quantiles = bands.ScoreQuantiles(ranking, meaning.schema.unscale_targets)
        edges = quantiles.edges(is_binary, meaning.schema.threshold)
        message = {"request": request, "edges": edges, "ranking": ranking if is_binary else None}
        sums = context.round(self._count_by_score, message)
        if is_binary:
            found = metrics.with_auc_interval(found, sums["placements"])
        return found, bands.tables(edges, sums["bands"], is_binary)

    def _rank_predictions(self, data: Any, request: Any, context: WorkerContext) -> Histogram | None:
        ranking = None
        for block in self._scored(data, request, context):
            (predictions,), _ = self._score_meaning.standardized(block)
            no_positives = np.zeros(len(predictions), bool)
            own = score_histogram.rank(predictions, no_positives, block.weights.astype(float), _COARSENESS)
            ranking = histogram.merge(ranking, own)
        return ranking

    def _count_by_score(self, data: Any, message: dict[str, Any], context: WorkerContext) -> dict[str, Array]:
        placements = delong.Placements(message["ranking"]) if message["ranking"] else None
        sums: dict[str, Array] = {}
        for block in self._scored(data, message["request"], context):
            (scores,), targets = self._score_meaning.in_label_units(block)
            own = {"bands": bands.count_rows(message["edges"], scores, targets, block.weights)}
            if placements:
                placed = placements.of(block.raw_scores[0], targets)
                own["placements"] = delong.sums_of(placed, targets, block.weights)
            add_up(sums, own)
        return sums
