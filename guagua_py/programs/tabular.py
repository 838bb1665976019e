"""What all programs on labelled tables share: loading, the survey rounds, and the train and test sets."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data import moments
from guagua_py.data.files import InputFile
from guagua_py.data.labels import decide_task, merge_census
from guagua_py.data.layout import training_layout
from guagua_py.data.regroup import Regrouper
from guagua_py.data.schema import Schema
from guagua_py.data.shard import Shard
from guagua_py.data.store import BlockList
from guagua_py.data.table import RawTable
from guagua_py.errors import DataError, listing
from guagua_py.program import MasterContext, Program, WorkerContext

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    train: BlockList
    test: BlockList
    rows: Array
    """The two sets' row counts."""


class TabularProgram(Program):
    def configure(self, files: Sequence[InputFile]) -> None:
        self.layout = training_layout(files, self.job.input)

    def load(self, shard: Shard) -> RawTable:
        return RawTable(shard, self.layout, self.job)

    def survey(self, context: MasterContext) -> dict[str, Any]:
        layout, settings = self.layout, self.job.input
        assert layout.label
        for notice in layout.notices:
            log.warning(notice)
        counted = context.round(self.count_rows, combine=self.merge_counts)
        read = sum(counted["rows"])
        if not read:
            raise DataError("the input has no rows below its header")
        task = decide_task(counted["labels"], layout.label, self.job, layout.dialect.notation)

        # A row's side depends on its number, so the columns can be measured only after the count.
        first_rows = np.cumsum([0, *counted["rows"]])
        measured = context.round(self.measure_columns, first_rows, self.merge_measures)
        if not measured["rows"]:
            raise DataError(f"all {read} rows fell into the test set; lower input.test_fraction")
        mean, scale = moments.centre_and_scale(measured["features"])
        target_mean, target_scale = moments.centre_and_scale(measured["target"])
        scales_target = task.name == "regression" and settings.standardize
        schema = Schema(
            columns=list(layout.columns),
            named=layout.dialect.header is not None,
            missing_words=list(settings.missing),
            standardized=settings.standardize,
            mean=mean.tolist(),
            scale=scale.tolist(),
            task=task.name,
            classes=task.classes,
            target_mean=float(target_mean[0]) if scales_target else 0.0,
            target_scale=float(target_scale[0]) if scales_target else 1.0,
        )
        missing = {
            each.name: int(n) for each, n in zip(layout.features, counted["missing"], strict=True) if n
        }
        if missing:
            log.warning(
                "missing values take their column's mean: "
                + listing(f"{n:,} in {name}" for name, n in missing.items())
            )
        rows = {"read": read, "train": measured["rows"], "test": read - measured["rows"], "skipped": 0}
        log.info(
            f"{rows['train']:,} train and {rows['test']:,} test rows; {task.name} {listing(task.classes)}"
        )
        facts = {"rows": rows, "title_lines": counted["title_lines"], "missing": missing}
        return {"columns": schema.as_value(), "first_rows": first_rows, "facts": facts}

    @cached_property
    def columns(self) -> Schema:
        return Schema.from_value(self.schema["columns"])

    def count_rows(self, table: RawTable, message: None, context: WorkerContext) -> dict[str, Any]:
        return {
            "rows": [table.rows],
            "title_lines": table.title_lines,
            "missing": table.missing,
            "labels": table.labels.census,
        }

    def merge_counts(self, left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
        labels = merge_census(left.pop("labels"), right["labels"])
        return {key: left[key] + right[key] for key in left} | {"labels": labels}

    def measure_columns(
        self, table: RawTable, first_rows: Array, context: WorkerContext
    ) -> dict[str, Any] | None:
        total = None
        for rows in table.read(int(first_rows[context.shard])):
            train = np.flatnonzero(~rows.is_test)
            measured = {
                "rows": len(train),
                "features": moments.measure(rows.numbers.take(train, axis=1)),
                "target": moments.measure(rows.label_numbers[None, train]),
            }
            total = self.merge_measures(total, measured) if total else measured
        return total

    def merge_measures(self, left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
        merged = {key: moments.merge(left[key], right[key]) for key in ("features", "target")}
        return {"rows": left["rows"] + right["rows"], **merged}

    def split(self, table: RawTable, block_rows: int, pack: Callable[[Array, Array], Array]) -> Dataset:
        """Gives the raw columns up for blocks that `pack` makes from inputs and targets."""
        schema, index = self.columns, table.shard.index
        dataset = Dataset(table.shard.blocks(), table.shard.blocks(), np.zeros(2, np.int64))
        train = Regrouper(block_rows, lambda *parts: dataset.train.append(pack(*parts)))
        test = Regrouper(block_rows, lambda *parts: dataset.test.append(pack(*parts)))
        for rows in table.read(int(self.schema["first_rows"][index]), for_the_last_time=True):
            inputs = schema.encode(rows.numbers)
            if schema.classes:
                targets = table.labels.class_numbers(rows.label_numbers, rows.label_codes, schema.classes)
            else:
                targets = (rows.label_numbers - schema.target_mean) / schema.target_scale
            for side, chosen in (
                (train, np.flatnonzero(~rows.is_test)),
                (test, np.flatnonzero(rows.is_test)),
            ):
                side.add(inputs.take(chosen, axis=1), targets[None, chosen].astype(inputs.dtype))
        train.flush()
        test.flush()
        dataset.rows[:] = train.rows, test.rows
        log.info(f"shard {index}: {train.rows:,} train rows, {test.rows:,} test rows")
        return dataset
