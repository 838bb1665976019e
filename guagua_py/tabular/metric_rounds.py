"""These rounds turn scored rows into metrics, both in training and in `guagua evaluate`."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from guagua_py.arrays import Array
from guagua_py.data.table.schema import Schema
from guagua_py.learn import histogram, metrics, score_histogram
from guagua_py.learn.histogram import Histogram
from guagua_py.learn.losses import Loss
from guagua_py.learn.metrics import ScoreSummary
from guagua_py.program import MasterContext, Program, WorkerContext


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
        return metrics.metrics(summary, self._score_meaning.schema.target_scale)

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
        schema, loss, standardizes_label = self._score_meaning
        summary = None
        for raw_scores, targets, weights in blocks:
            outputs = loss.outputs(raw_scores)
            own_sums = {}
            if loss.metric:
                own_sums[loss.metric] = float((loss.row_errors(raw_scores, targets) * weights).sum())
            if not standardizes_label:
                # Far from zero, the sums of squares behind R² would lose their digits.
                outputs = schema.standardize_targets(outputs)
                targets = schema.standardize_targets(targets.astype(float))
            of_the_block = metrics.summarise(
                schema.task, raw_scores, outputs, targets, weights, schema.threshold
            )
            of_the_block["sums"] |= own_sums
            summary = metrics.merge(summary, of_the_block)
        return summary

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
