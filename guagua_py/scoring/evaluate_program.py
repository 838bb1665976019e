"""For `guagua evaluate`, each shard sums its rows' scores up. It keeps them only for two classes."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypedDict

import numpy as np

from guagua_py.data.columns.column import SCORING_ROLES
from guagua_py.data.table.feature_rows import FeatureRows
from guagua_py.data.table.label_counts import (
    LabelCounts,
    ShardLabels,
    merge_label_counts,
)
from guagua_py.data.table.task import Task, refuse_unseen
from guagua_py.errors import DataError
from guagua_py.learn.metrics import Metrics, ScoreSummary
from guagua_py.models.predictor import SupervisedPredictor
from guagua_py.program import Blocks, MasterContext, WorkerContext
from guagua_py.scoring.scoring_program import (
    CountingReader,
    ScoringCounts,
    ScoringProgram,
    merge_scoring_counts,
)
from guagua_py.tabular.metric_rounds import MetricRounds, ScoredBlock, ScoreMeaning


class Evaluation(Metrics):
    """`guagua evaluate --json` prints this."""

    task: str
    classes: list[str]
    rows: dict[str, int]


class _Counts(TypedDict):
    read: ScoringCounts
    labels: LabelCounts


class _ScoredShard(NamedTuple):
    summary: ScoreSummary | None
    blocks: Blocks
    """The exact AUC of two classes may take further rounds over these."""
    counts: _Counts


class Evaluate(ScoringProgram, MetricRounds):
    roles = (*SCORING_ROLES, "label", "weight")
    model: SupervisedPredictor

    def load(self, shard: Any) -> _ScoredShard:
        label = self.layout.with_role("label")
        assert label
        labels = ShardLabels(label, self.layout.notation)
        blocks = shard.blocks()
        reader = self.reader(shard)
        summary = self._summary_of(self._score(reader, labels, blocks))
        return _ScoredShard(summary, blocks, {"read": reader.counts, "labels": labels.counts})

    def compute(self, data: _ScoredShard, state: None, context: WorkerContext) -> _Counts:
        return data.counts

    def combine(self, left: _Counts, right: _Counts) -> _Counts:
        return {
            "read": merge_scoring_counts(left["read"], right["read"]),
            "labels": merge_label_counts(left["labels"], right["labels"]),
        }

    def finish(self, state: _Counts, context: MasterContext) -> dict[str, Any]:
        schema = self.model.schema
        refuse_unseen(state["labels"], Task(schema.task, schema.classes))
        rows = self.report(state["read"])
        metrics = self._metrics_of(self._summarise(None, context))
        if not metrics:
            raise DataError("there is no row to evaluate")
        evaluation: Evaluation = {"task": schema.task, "classes": schema.classes, "rows": rows, **metrics}
        return {"evaluation": evaluation}

    def _score(self, reader: CountingReader, labels: ShardLabels, kept: Blocks) -> Iterator[ScoredBlock]:
        schema = self.model.schema
        for batch in reader:
            targets, codes = labels.read(batch)
            if schema.classes:
                targets = labels.class_numbers(targets, codes, schema.classes)
                if targets.min() < 0:
                    continue  # `finish` refuses a label that the model does not know
            if self.model.standardizes_label:
                targets = schema.standardize_targets(targets)
            weights = np.ones(len(targets)) if batch.weights is None else batch.weights
            for span, rows in self.model.pieces(FeatureRows(schema, batch.features)):
                block = ScoredBlock(self.model.raw_scores(rows), targets[span], weights[span])
                if schema.task == "binary":
                    kept.append(*block)
                yield block

    def _sum_up_scores(
        self, data: _ScoredShard, request: None, context: WorkerContext
    ) -> ScoreSummary | None:
        return data.summary

    def _scored(self, data: _ScoredShard, request: None, context: WorkerContext) -> Iterator[ScoredBlock]:
        return (ScoredBlock(*block) for block in data.blocks)

    @property
    def _score_meaning(self) -> ScoreMeaning:
        return ScoreMeaning(self.model.schema, self.model.loss, self.model.standardizes_label)
