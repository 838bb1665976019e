"""For `guagua predict`, each shard streams its predictions into a part file of its own."""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.config.job import ColumnName
from guagua_py.data.files.shard import FileShard
from guagua_py.data.rows.batch import Batch
from guagua_py.data.table.feature_rows import FeatureRows
from guagua_py.models.predictor import Predictor
from guagua_py.program import MasterContext, Program, WorkerContext
from guagua_py.scoring.csv_writer import write_part
from guagua_py.scoring.scoring_program import (
    ScoringCounts,
    ScoringProgram,
    merge_scoring_counts,
    report_scoring_counts,
)

_LINES_AT_ONCE = 4096

log = logging.getLogger(__name__)


class PredictRows(ScoringProgram):
    roles = ("feature",)

    def __init__(self, model: Predictor, passthrough: Sequence[ColumnName], folder: Path) -> None:
        super().__init__(model, passthrough)
        self.folder = folder

    def load(self, shard: Any) -> ScoringCounts:
        reader = self.reader(shard)
        write_part(self.folder, shard, map(self._output_columns, reader))
        return reader.counts

    def compute(self, data: ScoringCounts, state: None, context: WorkerContext) -> ScoringCounts:
        return data

    def combine(self, left: ScoringCounts, right: ScoringCounts) -> ScoringCounts:
        return merge_scoring_counts(left, right)

    def finish(self, state: ScoringCounts, context: MasterContext) -> dict[str, Any]:
        blank = state["read"]["blank"]
        if blank:
            log.warning(
                f"{blank:,} rows of separators alone got no prediction; use --id to match predictions to rows"
            )
        return {"rows": report_scoring_counts(state)}

    def _output_columns(self, batch: Batch) -> list[tuple[str, Array]]:
        columns = []
        for name, cells in zip(self.layout.passthrough, batch.passthrough, strict=True):
            texts = [(cell or "").strip() for cell in cells.to_pylist()]
            columns.append((name, np.array(texts, object)))
        predictions = self.model.prediction_columns(FeatureRows(self.model.schema, batch.features))
        return [*columns, *predictions.items()]


class PredictLines(Program):
    """It serves a program that reads its lines itself."""

    def __init__(self, model: Predictor, folder: Path) -> None:
        self.model = model
        self.folder = folder

    def load(self, shard: Any) -> int:
        predictions = map(self.model.prediction_columns, _batches_of_lines(shard))
        return write_part(self.folder, shard, (list(columns.items()) for columns in predictions))

    def start(self) -> None:
        return None

    def compute(self, data: int, state: None, context: WorkerContext) -> int:
        return data

    def update(self, state: None, total: int, context: MasterContext) -> int:
        return total

    def finish(self, state: int, context: MasterContext) -> dict[str, Any]:
        return {"rows": {"scored": state, **context.counters}}


def _batches_of_lines(shard: FileShard) -> Iterator[list[str]]:
    lines = _filled_lines(shard)
    while batch := list(islice(lines, _LINES_AT_ONCE)):
        yield batch


def _filled_lines(shard: FileShard) -> Iterator[str]:
    for line in shard.lines_if_any(keep_blank=True):
        if line.strip():
            yield line
        else:
            shard.count("blank")
