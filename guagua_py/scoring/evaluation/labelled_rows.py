"""`evaluate` and `calibrate` read a shard's rows with their labels, and score them."""

from collections.abc import Iterator
from typing import NamedTuple, TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.columns.column import SCORING_ROLES
from guagua_py.data.files.shard import FileShard
from guagua_py.data.table.feature_rows import FeatureRows
from guagua_py.data.table.label_counts import LabelCounts, ShardLabels, merge_label_counts
from guagua_py.data.table.task import Task, refuse_unseen
from guagua_py.models.predictor import SupervisedPredictor
from guagua_py.scoring.scoring_program import ScoringCounts, ScoringProgram, merge_scoring_counts


class LabelledCounts(TypedDict):
    read: ScoringCounts
    labels: LabelCounts


class LabelledPiece(NamedTuple):
    rows: FeatureRows
    targets: Array
    """A target is a class's number, or a quantity in the label's own units."""
    weights: Array
    groups: Array
    """These are positions in `LabelledRows.groups`, or zeros without `--by`."""


class LabelledScoring(ScoringProgram):
    """The data of a shard has its `counts`, which the one iteration gathers."""

    roles = (*SCORING_ROLES, "label", "weight")
    model: SupervisedPredictor

    def combine(self, left: LabelledCounts, right: LabelledCounts) -> LabelledCounts:
        return {
            "read": merge_scoring_counts(left["read"], right["read"]),
            "labels": merge_label_counts(left["labels"], right["labels"]),
        }

    def report_rows(self, counts: LabelledCounts) -> dict[str, int]:
        """Refuse a label that the model does not know, and return the counts of rows."""
        schema = self.model.schema
        refuse_unseen(counts["labels"], Task(schema.task, schema.classes))
        return self.report(counts["read"])


class LabelledRows:
    """Iterate over the rows once. `counts` and `groups` grow as the pieces come."""

    def __init__(self, program: LabelledScoring, shard: FileShard) -> None:
        label = program.layout.with_role("label")
        assert label
        self._model = program.model
        self._grouping = program.grouping
        self._labels = ShardLabels(label, program.layout.notation)
        self._reader = program.reader(shard)
        self.counts: LabelledCounts = {"read": self._reader.counts, "labels": self._labels.counts}
        self.groups: dict[str, int] = {}

    def __iter__(self) -> Iterator[LabelledPiece]:
        schema = self._model.schema
        for batch in self._reader:
            targets, codes = self._labels.read(batch)
            if schema.classes:
                targets = self._labels.class_numbers(targets, codes, schema.classes)
                if targets.min() < 0:
                    continue  # `report_rows` refuses a label that the model does not know
            weights = np.ones(len(targets)) if batch.weights is None else batch.weights
            groups = np.zeros(len(targets), np.uint8)
            if self._grouping:
                names, of_rows = self._grouping.codes(batch)
                positions = [self.groups.setdefault(name, len(self.groups)) for name in names]
                self._grouping.refuse_too_many(self.groups)
                groups = np.array(positions, np.uint8)[of_rows]
            for span, rows in self._model.pieces(FeatureRows(schema, batch.features)):
                yield LabelledPiece(rows, targets[span], weights[span], groups[span])
