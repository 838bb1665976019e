"""For `guagua evaluate`, each shard keeps its rows' scores, targets and weights, and nothing else."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypedDict

import numpy as np

from guagua_py.data.table.feature_rows import FeatureRows
from guagua_py.data.table.label_counts import (
    LabelCounts,
    ShardLabels,
    merge_label_counts,
)
from guagua_py.data.table.task import Task, refuse_unseen
from guagua_py.errors import DataError
from guagua_py.learn.metrics import Metrics
from guagua_py.models.predictor import SupervisedPredictor
from guagua_py.program import Blocks, MasterContext, WorkerContext
from guagua_py.scoring.scoring_program import (
    ScoringCounts,
    ScoringProgram,
    merge_scoring_counts,
    report_scoring_counts,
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
    blocks: Blocks
    counts: _Counts


class Evaluate(ScoringProgram, MetricRounds):
    roles = ("feature", "label", "weight")
    model: SupervisedPredictor

    def load(self, shard: Any) -> _ScoredShard:
        schema = self.model.schema
        label = self.layout.with_role("label")
        assert label
        shard_labels = ShardLabels(label, self.layout.notation)
        blocks = shard.blocks()
        reader = self.reader(shard)
        for batch in reader:
            targets, codes = shard_labels.read(batch)
            if schema.classes:
                targets = shard_labels.class_numbers(targets, codes, schema.classes)
            if self.model.standardizes_label:
                targets = schema.standardize_targets(targets)
            weights = np.ones(len(targets)) if batch.weights is None else batch.weights
            blocks.append(self.model.raw_scores(FeatureRows(schema, batch.features)), targets, weights)
        return _ScoredShard(blocks, {"read": reader.counts, "labels": shard_labels.counts})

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
        rows = report_scoring_counts(state["read"])
        metrics = self._metrics_of(self._summarise(None, context))
        if not metrics:
            raise DataError("there is no row to evaluate")
        evaluation: Evaluation = {"task": schema.task, "classes": schema.classes, "rows": rows, **metrics}
        return {"evaluation": evaluation}

    def _scored(self, data: _ScoredShard, request: None, context: WorkerContext) -> Iterator[ScoredBlock]:
        return (ScoredBlock(*block) for block in data.blocks)

    @property
    def _score_meaning(self) -> ScoreMeaning:
        return ScoreMeaning(self.model.schema, self.model.loss, self.model.standardizes_label)
