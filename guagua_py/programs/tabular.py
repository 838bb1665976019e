"""What all programs on labelled tables share: loading, the survey rounds, and the train and test sets."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data import labels, moments, sides, survey
from guagua_py.data.batch import Features
from guagua_py.data.columns import Role
from guagua_py.data.files import InputFile
from guagua_py.data.layout import Layout, training_layout
from guagua_py.data.matching import matching_layout
from guagua_py.data.reader import merge_tallies, report_skipped, rows_read
from guagua_py.data.regroup import Regrouper
from guagua_py.data.schema import Schema
from guagua_py.data.shard import Shard
from guagua_py.data.store import Block, BlockList
from guagua_py.data.survey import Findings
from guagua_py.data.table import RawTable, Rows
from guagua_py.errors import ConfigError, DataError, listing, quoted
from guagua_py.program import MasterContext, Program, WorkerContext

log = logging.getLogger(__name__)

Pack = Callable[[Features, Array, Array], Block]
"""(features, targets, row weights) -> a block to keep"""


@dataclass(frozen=True)
class Dataset:
    train: BlockList
    test: BlockList
    totals: Array
    """The two sets' row counts, then their summed weights."""


class TabularProgram(Program):
    layout: Layout
    test_layout: Layout

    def configure(self, files: Sequence[InputFile]) -> None:
        self.layout = self.test_layout = training_layout(
            [file for file in files if not file.is_test], self.job
        )
        if test_files := [file for file in files if file.is_test]:
            roles: tuple[Role, ...] = ("feature", "label", "weight")
            self.test_layout = matching_layout(
                test_files, self.job.input, self.layout.columns, self.layout.named, roles
            )

    def load(self, shard: Shard) -> RawTable:
        return RawTable(shard, self.test_layout if shard.is_test else self.layout, self.job)

    def survey(self, context: MasterContext) -> dict[str, Any]:
        layout, settings, label = self.layout, self.job.input, self.layout.with_role("label")
        assert label
        for notice in dict.fromkeys(layout.notices + self.test_layout.notices):
            log.warning(notice)
        counted = context.round(self.count_rows, combine=self.merge_counts)
        tally, skipped_rows = counted["tally"], report_skipped(counted["tally"])
        if not any(counted["labels"].values()):
            why = f": {tally['filtered']:,} fail input.where, and {tally['skipped']:,} are bad"
            raise DataError(
                "the input has no rows"
                + (why if tally["filtered"] or tally["skipped"] else " below its header")
            )
        task = labels.decide_task(counted["labels"], label, self.job)
        labels.refuse_unseen(counted["test_labels"], task)

        # A row's side depends on its number, so the columns can be measured only after the count.
        plan = {"first_rows": np.cumsum([0, *counted["rows"]]), "classes": task.classes}
        plan["shares"] = self._sample_shares(task, counted["labels"])
        measured = context.round(self.measure_columns, plan, self.merge_measures)
        train = measured["features"]["rows"]
        if not measured["weighted"]:
            raise DataError(
                "no row with a weight is left for training; lower input.test_fraction, or raise input.sample"
            )
        for name in np.array(task.classes)[measured["classes"] == 0].tolist():
            log.warning(
                f"the label {quoted(name)} is never seen in training: its rows are all in the test set"
            )
        findings = survey.conclude(measured["features"], layout, settings)
        findings.descriptions[layout.columns.index(label)] |= {
            "kind": task.name,
            "values": labels.describe(counted["labels"]),
        }
        schema = self._schema_from(findings, task, measured["target"])
        rows = {
            "read": rows_read(tally),
            "train": measured["kept"],
            "test": tally["kept"] - train,
            "skipped": tally["skipped"],
            "filtered": tally["filtered"],
            "sampled_out": train - measured["kept"],
        }
        log.info(
            f"{rows['train']:,} train and {rows['test']:,} test rows; {task.name} {listing(task.classes)}"
        )
        facts = {
            "label": label.name,
            "rows": rows,
            "title_lines": tally["title_lines"],
            "skipped_rows": skipped_rows,
        }
        facts["missing"] = self._report_missing(counted["missing"], schema)
        return {**plan, "columns": schema.as_value(), "facts": facts, "descriptions": findings.descriptions}

    @cached_property
    def columns(self) -> Schema:
        return Schema.from_value(self.schema["columns"])

    def count_rows(self, table: RawTable, message: None, context: WorkerContext) -> dict[str, Any]:
        censuses = {"labels": labels.empty_census(), "test_labels": labels.empty_census()}
        censuses["test_labels" if table.shard.is_test else "labels"] = table.labels.census
        return {"rows": [table.tally["kept"]], "tally": table.tally, "missing": table.missing, **censuses}

    def merge_counts(self, left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
        return {
            **{key: left[key] + right[key] for key in ("rows", "missing")},
            **{key: labels.merge_census(left[key], right[key]) for key in ("labels", "test_labels")},
            "tally": merge_tallies(left["tally"], right["tally"]),
        }

    def measure_columns(
        self, table: RawTable, plan: dict[str, Any], context: WorkerContext
    ) -> dict[str, Any] | None:
        total = None
        for rows, targets, shares in self._labelled(table, plan):
            train = np.flatnonzero(~rows.is_test)
            measured = {
                "features": survey.measure(rows.features.take(train), self.layout),
                "target": moments.measure(rows.label_numbers[None, train]),
                "classes": np.bincount(targets[train], minlength=len(plan["classes"]))
                if plan["classes"]
                else np.zeros(0),
                "kept": np.count_nonzero(shares[train]),
                "weighted": np.count_nonzero(shares[train] * rows.weights[train]),
            }
            total = self.merge_measures(total, measured) if total else measured
        return total

    def merge_measures(self, left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
        return {
            "features": survey.merge(left["features"], right["features"], self.job.input),
            "target": moments.merge(left["target"], right["target"]),
            **{key: left[key] + right[key] for key in ("classes", "kept", "weighted")},
        }

    def split(self, table: RawTable, block_rows: int, pack: Pack) -> Dataset:
        """Gives the raw columns up for blocks of train and test rows."""
        schema = self.columns
        dataset = Dataset(table.shard.blocks(), table.shard.blocks(), np.zeros(4))

        def keep(side: int, numbers: Array, targets: Array, weights: Array, *others: Any) -> None:
            (dataset.test if side else dataset.train).append(
                *pack(Features(numbers, list(others)), targets, weights)
            )
            dataset.totals[side::2] += len(weights), weights.sum(dtype=np.float64)

        train, test = Regrouper(block_rows, partial(keep, 0)), Regrouper(block_rows, partial(keep, 1))
        numeric = [n for n, column in enumerate(self.layout.numeric_features) if column.name in schema.spans]
        others = [n for n, column in enumerate(self.layout.other_features) if column.name in schema.spans]
        for rows, targets, shares in self._labelled(table, self.schema, for_the_last_time=True):
            features = Features(rows.features.numbers[numeric], [rows.features.others[n] for n in others])
            targets = schema.encode_targets(targets)
            for side, chosen in (
                (train, np.flatnonzero(~rows.is_test & (shares > 0))),
                (test, np.flatnonzero(rows.is_test)),
            ):
                part = features.take(chosen)
                weights = (rows.weights[chosen] / shares[chosen]).astype(part.numbers.dtype)
                side.add(part.numbers, targets[chosen], weights, *part.others)
        train.flush()
        test.flush()
        log.info(f"shard {table.shard.index}: {train.rows:,} train rows, {test.rows:,} test rows")
        return dataset

    def _labelled(
        self, table: RawTable, plan: dict[str, Any], for_the_last_time: bool = False
    ) -> Iterator[tuple[Rows, Array, Array]]:
        """With each row's target, and the share at which it was sampled: zero if it was not."""
        for rows in table.read(int(plan["first_rows"][table.shard.index]), for_the_last_time):
            targets, shares = rows.label_numbers, np.ones(len(rows.numbers))
            if plan["classes"]:
                targets = table.labels.class_numbers(rows.label_numbers, rows.label_codes, plan["classes"])
            if plan["shares"] is not None:
                shares = np.where(rows.is_test, 1, plan["shares"][targets])
                shares *= sides.draws(self.job.seed, rows.numbers, sides.SAMPLE) < shares
            yield rows, targets, shares

    def _sample_shares(self, task: labels.Task, census: labels.Census) -> Array | None:
        wanted = self.job.input.sample
        if wanted is None:
            return None
        if not task.classes:
            raise ConfigError("input.sample thins the rows of a class, but the task is regression")
        if not isinstance(wanted, dict):
            seen = census["words"] | census["numbers"]
            wanted = {max(task.classes, key=lambda name: seen[name]["rows"]): wanted}
        shares = np.ones(len(task.classes))
        for name, share in wanted.items():
            shares[labels.class_named(name, "input.sample", task.classes)] = share
        return shares

    def _schema_from(self, findings: Findings, task: labels.Task, target: moments.Moments) -> Schema:
        settings = self.job.input
        for column in findings.columns:
            if column.note:
                log.warning(f"{column} is left out: {column.note}")
        mean, scale = moments.centre_and_scale(target)
        scales_target = task.name == "regression" and settings.standardize
        schema = Schema(
            columns=findings.columns,
            named=self.layout.named,
            missing_words=list(settings.missing),
            standardized=settings.standardize,
            task=task.name,
            classes=task.classes,
            label_map=settings.label_map,
            target_mean=float(mean[0]) if scales_target else 0.0,
            target_scale=float(scale[0]) if scales_target else 1.0,
            **findings.encoding,
        )
        if not schema.input_count:
            raise DataError("no column is left as a feature; guagua check shows how each is understood")
        return schema

    def _report_missing(self, counts: Array, schema: Schema) -> dict[str, int]:
        features = zip(
            self.layout.numeric_features + self.layout.other_features, counts.tolist(), strict=True
        )
        missing = {column.name: count for column, count in features if count and column.name in schema.spans}
        if missing:
            log.warning(
                "missing values were filled in: "
                + listing(f"{n:,} in {quoted(name)}" for name, n in missing.items())
            )
        return missing
