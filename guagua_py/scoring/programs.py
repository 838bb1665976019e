"""`guagua predict` and `guagua evaluate`, as programs with rounds but no iterations."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from guagua_py.config.job import ColumnName
from guagua_py.data.columns.column import Role, with_label_at
from guagua_py.data.columns.matching import matching_layout
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.shard import FileShard
from guagua_py.data.rows.batch import Batch
from guagua_py.data.rows.reader import Reader, Tally, merge_tallies, report_skipped
from guagua_py.data.table import labels
from guagua_py.data.table.blocks import BlockList
from guagua_py.errors import ConfigError, DataError, listing, quoted
from guagua_py.learn import metrics
from guagua_py.learn.network.architecture import Network
from guagua_py.learn.network.engines import Scored
from guagua_py.models.loading import ProgramModel
from guagua_py.models.network import Model
from guagua_py.program import MasterContext, Program, WorkerContext, add_up
from guagua_py.scoring.csv_writer import write_part
from guagua_py.tabular.evaluation import Judging

_LINES_AT_ONCE = 4096

log = logging.getLogger(__name__)


@dataclass
class _Read:
    """What a shard keeps of its rows."""

    scores: BlockList
    census: labels.Census = field(default_factory=labels.empty_census)
    tally: Tally = field(default_factory=dict)
    gaps: dict[str, dict[str, int]] = field(default_factory=dict)


class _Scoring(Program):
    roles: tuple[Role, ...]

    def __init__(self, model: Model | ProgramModel, carried: Sequence[ColumnName] = ()) -> None:
        self.model, self.carried = model, carried

    def configure(self, files: Sequence[InputFile]) -> None:
        schema, wanted = self.model.schema, self.job.input.label
        trained, label = schema.columns, next((each for each in schema.columns if each.role == "label"), None)
        if label and isinstance(wanted, int):
            if not -len(trained) <= wanted < len(trained):
                raise ConfigError(f"input.label is {wanted}, but the model has {len(trained)} columns")
            trained = with_label_at(trained, wanted)
        elif label and wanted and str(wanted).lower() != label.name.lower():
            raise ConfigError(
                f"input.label is {wanted!r}, but the model's label is {label}; rename the column"
            )
        self.layout = matching_layout(
            files, self.job.input, trained, schema.named, self.roles, self.carried, schema.classes
        )
        for notice in self.layout.notices:
            log.warning(notice)

    def batches(self, shard: FileShard, read: _Read) -> Iterator[Batch]:
        reader = Reader(shard, self.layout, self.job.input, self.model.dtype)
        for batch in reader:
            add_up(read.gaps, self.model.schema.count_gaps(batch.features))
            yield batch
        read.tally = reader.tally

    def start(self) -> None:
        return None

    def compute(self, data: _Read, state: Any, context: WorkerContext) -> Any:
        return {"tally": data.tally, "labels": data.census, "gaps": data.gaps}

    def combine(self, left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
        return {
            "tally": merge_tallies(left["tally"], right["tally"]),
            "labels": labels.merge_census(left["labels"], right["labels"]),
            "gaps": add_up(left["gaps"], right["gaps"]),
        }

    def update(self, state: Any, total: Any, context: MasterContext) -> Any:
        return total

    def counts(self, total: dict[str, Any]) -> dict[str, int]:
        """Also warns of what may be a broken export."""
        tally = total["tally"]
        report_skipped(tally)
        for kind, words in (
            ("missing", "missing values were filled in"),
            ("other", "values are rare or new"),
        ):
            found = sorted(total["gaps"].get(kind, {}).items(), key=lambda item: -item[1])
            if shares := [f"{n:,} ({n / tally['kept']:.0%}) in {quoted(name)}" for name, n in found if n]:
                log.warning(f"{words}: {listing(shares)}")
        return {"scored": tally["kept"], "skipped": tally["skipped"], "filtered": tally["filtered"]}


class Predict(_Scoring):
    """Each shard streams its predictions into a part file of its own."""

    roles = ("feature",)

    def __init__(self, model: Model | ProgramModel, carried: Sequence[ColumnName], folder: Path) -> None:
        super().__init__(model, carried)
        self.folder = folder

    def load(self, shard: Any) -> _Read:
        read, names = _Read(shard.blocks()), self.layout.carried
        write_part(
            self.folder,
            shard,
            (
                [
                    *(
                        (name, np.array([(cell or "").strip() for cell in column.to_pylist()], object))
                        for name, column in zip(names, batch.carried, strict=True)
                    ),
                    *self.model.prediction_columns(batch.features).items(),
                ]
                for batch in self.batches(shard, read)
            ),
        )
        return read

    def finish(self, state: dict[str, Any], context: MasterContext) -> dict[str, Any]:
        if blank := state["tally"]["blank"]:
            log.warning(
                f"{blank:,} rows of separators alone got no prediction; use --id to match predictions to rows"
            )
        return {"rows": self.counts(state)}


class Evaluate(_Scoring, Judging):
    """Each shard keeps its rows' logits, targets and weights, and nothing else of them."""

    roles = ("feature", "label", "weight")
    model: Model

    def load(self, shard: Any) -> _Read:
        schema, label = self.model.schema, self.layout.with_role("label")
        assert label
        seen = labels.ShardLabels(label, self.layout.notation)
        read = _Read(shard.blocks(), seen.census)
        for batch in self.batches(shard, read):
            targets, codes = seen.read(batch)
            if schema.classes:
                targets = seen.class_numbers(targets, codes, schema.classes)
            weights = np.ones(len(targets)) if batch.weights is None else batch.weights
            read.scores.append(self.model.logits(batch.features), schema.encode_targets(targets), weights)
        return read

    def scored(self, data: _Read, subject: None) -> Iterator[Scored]:
        return (Scored(0.0, *block) for block in data.scores)

    def judged(self) -> tuple[str, Network]:
        return self.model.task, self.model.network

    def finish(self, state: dict[str, Any], context: MasterContext) -> dict[str, Any]:
        schema = self.model.schema
        labels.refuse_unseen(state["labels"], labels.Task(schema.task, schema.classes))
        rows = self.counts(state)
        if not (found := metrics.metrics(self.judge(context, None), schema.target_scale)):
            raise DataError("there is no row to evaluate")
        return {"evaluation": {"task": schema.task, "classes": schema.classes, "rows": rows, **found}}


class PredictLines(Program):
    """For a program that reads its lines itself."""

    def __init__(self, model: ProgramModel, folder: Path) -> None:
        self.model, self.folder = model, folder

    def load(self, shard: Any) -> int:
        def is_filled(line: str) -> bool:
            if not (filled := bool(line.strip())):
                shard.count("blank")
            return filled

        lines = filter(is_filled, shard.lines_if_any(keep_blank=True))
        batches = iter(lambda: list(islice(lines, _LINES_AT_ONCE)), [])
        return write_part(
            self.folder, shard, (list(self.model.prediction_columns(each).items()) for each in batches)
        )

    def start(self) -> None:
        return None

    def compute(self, data: int, state: None, context: WorkerContext) -> int:
        return data

    def update(self, state: None, total: int, context: MasterContext) -> int:
        return total

    def finish(self, state: int, context: MasterContext) -> dict[str, Any]:
        return {"rows": {"scored": state, **context.counters}}
