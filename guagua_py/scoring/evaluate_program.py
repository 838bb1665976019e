"""For `guagua evaluate`, each shard scores its rows once, and keeps the scores for further rounds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NotRequired, cast

from guagua_py.arrays import Array
from guagua_py.config.job import ColumnName
from guagua_py.data.files.input_files import InputFile
from guagua_py.errors import DataError
from guagua_py.learn import metrics, score_histogram
from guagua_py.learn.evaluation import delong, means
from guagua_py.learn.evaluation.bands import ScoreTables
from guagua_py.learn.histogram import Histogram
from guagua_py.learn.metrics import Metrics, ScoreSummary
from guagua_py.models.predictor import SupervisedPredictor
from guagua_py.program import Blocks, MasterContext, WorkerContext, add_up
from guagua_py.scoring.evaluation import comparison
from guagua_py.scoring.evaluation.calibrate_program import miscalibration
from guagua_py.scoring.evaluation.comparison import MetricDifference, RivalScores
from guagua_py.scoring.evaluation.labelled_rows import LabelledCounts, LabelledRows, LabelledScoring
from guagua_py.scoring.groups import in_natural_order, rows_by_code
from guagua_py.scoring.scoring_program import ScoringCounts, merge_scoring_counts
from guagua_py.tabular.metric_rounds import MetricRounds, ScoredBlock, ScoreMeaning

_MODEL = "model"
_RIVAL = "rival"
"""A round's request says whose scores it is about."""

_COARSENESS_IN_GROUPS = 8
"""A group's histogram has this many times fewer bins, as all the groups travel in one message."""


class GroupMetrics(Metrics):
    group: str
    rows: int


class Evaluation(Metrics, ScoreTables):
    """`guagua evaluate --json` prints this."""

    task: str
    classes: list[str]
    rows: dict[str, int]
    threshold: NotRequired[float]
    by: NotRequired[str]
    groups: NotRequired[list[GroupMetrics]]
    against: NotRequired[list[MetricDifference]]
    notices: list[str]


@dataclass
class _ScoredShard:
    counts: LabelledCounts
    groups: dict[str, int]
    blocks: Blocks
    """Each has targets, weights and groups, and then the raw scores of each model."""
    summaries: dict[str, ScoreSummary | None] = field(default_factory=dict)
    paired: dict[str, Array] = field(default_factory=dict)
    rivals_counts: ScoringCounts | None = None


class Evaluate(LabelledScoring, MetricRounds):
    """A `rival` is another `Evaluate` with a job of its own. It only reads and scores."""

    def __init__(
        self, model: SupervisedPredictor, by: ColumnName | None = None, rival: "Evaluate | None" = None
    ) -> None:
        super().__init__(model, by=by)
        self.rival = rival

    def configure(self, files: Sequence[InputFile]) -> None:
        super().configure(files)
        if self.rival:
            try:
                self.rival.layout = self.rival._layout_of(files)
            except DataError as error:
                raise DataError(f"--against: {error}") from None

    def load(self, shard: Any) -> _ScoredShard:
        rivals_scores = RivalScores(self.rival, shard) if self.rival else None
        rows = LabelledRows(self, shard)
        data = _ScoredShard(rows.counts, rows.groups, shard.blocks())
        for piece in rows:
            scores = {_MODEL: self.model.raw_scores(piece.rows)}
            if rivals_scores:
                scores[_RIVAL] = rivals_scores.of_next(piece.targets)
            self._sum_up(data, scores, piece.targets, piece.weights)
            if self.model.task != "multiclass" or self.grouping:  # many classes' scores take much room
                data.blocks.append(piece.targets, piece.weights, piece.groups, *scores.values())
        if rivals_scores:
            rivals_scores.check_same_rows(rows.counts["read"]["read"])
            data.rivals_counts = rivals_scores.counts["read"]
        return data

    def compute(self, data: _ScoredShard, state: None, context: WorkerContext) -> LabelledCounts:
        return data.counts

    def finish(self, state: LabelledCounts, context: MasterContext) -> dict[str, Any]:
        schema = self.model.schema
        rows = self.report_rows(state)
        summary = self._summarise(_MODEL, context)
        found, tables = self._metrics_and_tables(summary, _MODEL, context)
        if not (summary and found):
            raise DataError("there is no row to evaluate")
        facts = {"task": schema.task, "classes": schema.classes, "rows": rows}
        notices = list(miscalibration(self.model, found))
        tables = self.model.in_own_terms(tables)
        evaluation = cast(Evaluation, {**facts, **found, **tables, "notices": notices})
        if schema.threshold is not None:
            evaluation["threshold"] = schema.threshold
        if self.grouping:
            evaluation["by"] = self.grouping.column.name
            evaluation["groups"] = self._metrics_by_group(context)
        if self.rival:
            evaluation["against"] = self._differences(summary, context)
        return {"evaluation": evaluation}

    @property
    def _score_meaning(self) -> ScoreMeaning:
        return ScoreMeaning(self.model.schema, self.model.loss, self.model.standardizes_label)

    def _meaning_of(self, whose: str) -> ScoreMeaning:
        return self.rival._score_meaning if self.rival and whose == _RIVAL else self._score_meaning

    def _block(self, whose: str, raw_scores: Array, targets: Array, weights: Array) -> ScoredBlock:
        meaning = self._meaning_of(whose)
        if meaning.standardizes_label:
            targets = meaning.schema.standardize_targets(targets)
        return ScoredBlock(raw_scores, targets, weights)

    def _sum_up(self, data: _ScoredShard, scores: dict[str, Array], targets: Array, weights: Array) -> None:
        blocks = {whose: self._block(whose, own, targets, weights) for whose, own in scores.items()}
        for whose, block in blocks.items():
            summary = self._meaning_of(whose).summary_of(block)
            data.summaries[whose] = metrics.merge(data.summaries.get(whose), summary)
        if self.rival:
            rivals = self.rival._score_meaning, blocks[_RIVAL]
            add_up(data.paired, comparison.paired_sums(self._score_meaning, blocks[_MODEL], *rivals))

    def _sum_up_scores(self, data: _ScoredShard, request: str, context: WorkerContext) -> ScoreSummary | None:
        return data.summaries.get(request)

    def _scored(self, data: _ScoredShard, request: str, context: WorkerContext) -> Iterator[ScoredBlock]:
        for targets, weights, _, *scores in data.blocks:
            yield self._block(request, scores[request == _RIVAL], targets, weights)

    def _metrics_by_group(self, context: MasterContext) -> list[GroupMetrics]:
        summaries = context.round(self._sum_up_groups, None, self._merge_groups)
        placement_sums = {}
        if self.model.task == "binary":
            rankings = {name: own["rankings"][0] for name, own in summaries.items()}
            placement_sums = context.round(self._place_in_groups, rankings)
        groups: list[GroupMetrics] = []
        for name in in_natural_order(summaries):
            found = self._metrics_of(summaries[name])
            if found and placement_sums:
                found = metrics.with_auc_interval(found, placement_sums[name])
            found.pop("gains", None)
            groups.append({"group": name, "rows": metrics.weighted_rows(summaries[name]), **found})
        return groups

    def _scored_by_group(self, data: _ScoredShard) -> Iterator[tuple[str, ScoredBlock]]:
        names = list(data.groups)
        for targets, weights, groups, scores, *_ in data.blocks:
            for group, rows in rows_by_code(groups):
                yield names[group], self._block(_MODEL, scores[:, rows], targets[rows], weights[rows])

    def _sum_up_groups(self, data: _ScoredShard, message: None, context: WorkerContext) -> dict[str, Any]:
        summaries: dict[str, Any] = {}
        meaning = self._score_meaning
        for name, block in self._scored_by_group(data):
            outputs, targets = meaning.standardized(block)
            figures = metrics.row_figures(self.model.task, outputs, targets, meaning.schema.threshold)
            sums = means.sums_of(block.weights, figures | meaning.own_errors(block))
            own = ScoreSummary(sums=sums, confusion=None, rankings=[])
            if self.model.task == "binary":
                weights = block.weights.astype(float)
                ranking = score_histogram.rank(
                    block.raw_scores[0], targets == 1, weights, _COARSENESS_IN_GROUPS
                )
                own["rankings"] = [ranking]
            summaries[name] = metrics.merge(summaries.get(name), own)
        return summaries

    def _merge_groups(self, left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
        merged = {name: metrics.merge(left.get(name), right.get(name)) for name in left | right}
        assert self.grouping
        self.grouping.refuse_too_many(merged)
        return merged

    def _place_in_groups(
        self, data: _ScoredShard, rankings: dict[str, Histogram], context: WorkerContext
    ) -> dict[str, Array]:
        placements = {name: delong.Placements(rankings[name]) for name in data.groups}
        sums: dict[str, Array] = {}
        for name, ((scores,), targets, weights) in self._scored_by_group(data):
            add_up(sums, {name: delong.sums_of(placements[name].of(scores, targets), targets, weights)})
        return sums

    def _differences(self, summary: ScoreSummary, context: MasterContext) -> list[MetricDifference]:
        assert self.rival
        self.rival.mention_inputs(context.round(self._rivals_counts, None, self._merge_counts), "--against: ")
        rivals_summary = self._summarise(_RIVAL, context)
        assert rivals_summary
        placement_sums = None
        if self.model.task == "binary":
            rankings = [summary["rankings"][0], rivals_summary["rankings"][0]]
            placement_sums = context.round(self._place_in_pairs, rankings)
        rivals = self.rival._metrics_of(rivals_summary)
        paired = context.round(self._paired_sums)
        return comparison.differences(self._metrics_of(summary), rivals, paired, placement_sums)

    def _rivals_counts(self, data: _ScoredShard, message: None, context: WorkerContext) -> Any:
        return data.rivals_counts

    def _merge_counts(self, left: ScoringCounts, right: ScoringCounts) -> ScoringCounts:
        return merge_scoring_counts(left, right)

    def _paired_sums(self, data: _ScoredShard, message: None, context: WorkerContext) -> dict[str, Array]:
        return {name: sums.copy() for name, sums in data.paired.items()}  # merging adds in place

    def _place_in_pairs(
        self, data: _ScoredShard, rankings: list[Histogram], context: WorkerContext
    ) -> Array | None:
        own, rivals = map(delong.Placements, rankings)
        sums: Array | None = None
        for targets, weights, _, (scores,), (rivals_scores,) in data.blocks:
            differences = own.of(scores, targets) - rivals.of(rivals_scores, targets)
            sums = add_up(sums, delong.sums_of(differences, targets, weights))
        return sums
