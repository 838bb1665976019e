"""Loads a table, and in two rounds decides its task and how each column is encoded."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.config.job import Job
from guagua_py.data.columns.column import Role
from guagua_py.data.columns.layout import Layout, training_layout
from guagua_py.data.columns.matching import matching_layout
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.rows.reader import merge_tallies, report_skipped, rows_read
from guagua_py.data.stats import column_stats, moments
from guagua_py.data.stats.column_stats import Findings
from guagua_py.data.table import labels, train_test_split
from guagua_py.data.table.cache import ShardCache
from guagua_py.data.table.raw_table import RawBlock, RawTable
from guagua_py.data.table.schema import Schema
from guagua_py.errors import ConfigError, DataError, listing, quoted
from guagua_py.program import MasterContext, Program, WorkerContext
from guagua_py.tabular import warm_start

log = logging.getLogger(__name__)


class TableSurvey(Program):
    job: Job

    labelled = True
    """Whether `input.label` is what the program learns; if not, a column that it names is left out."""

    _only_classes = False
    _inherited: Schema | None = None
    """The encoding of the model that training starts from."""

    def configure(self, files: Sequence[InputFile]) -> None:
        if sum(self.job.held_out_shares()) >= 1:
            raise ConfigError("input.test_fraction and input.validation_fraction leave no row for training")
        by_side = [
            [file for file in files if file.subset == side] for side in range(len(train_test_split.NAMES))
        ]
        self.layout = layout = training_layout(by_side[train_test_split.TRAIN], self.job, self.labelled)
        self._cache = ShardCache(self.job.cache) if self.job.cache.enabled else None
        roles: tuple[Role, ...] = ("feature", "label", "weight")
        self._layouts: list[Layout] = [layout] + [
            matching_layout(own, self.job.input, layout.columns, layout.named, roles) if own else layout
            for own in by_side[1:]
        ]

    def load(self, shard: Any) -> RawTable:
        return RawTable(shard, self._layouts[shard.subset], self.job, self._cache)

    def survey(self, context: MasterContext) -> dict[str, Any]:
        layout, label = self.layout, self.layout.with_role("label")
        for notice in dict.fromkeys(notice for each in self._layouts for notice in each.notices):
            log.warning(notice)
        counted = context.round(self._count_rows, combine=self._merge_counts)
        tally, skipped_rows = counted["tally"], report_skipped(counted["tally"])
        if not counted["training_rows"]:
            why = f": {tally['filtered']:,} fail input.where, and {tally['skipped']:,} are bad"
            raise DataError(
                "the input has no rows"
                + (why if tally["filtered"] or tally["skipped"] else " below its header")
            )
        task = self._decide_task(counted)

        # A row's side depends on its number, so the columns can be measured only after the count.
        plan: dict[str, Any] = {
            "first_rows": np.cumsum([0, *(rows for _, rows in sorted(counted["splits"]))]),
            "classes": task.classes,
            "shares": self._sample_shares(task, counted["labels"]),
        }
        measured = context.round(self._measure_columns, plan, self._merge_measures)
        rows = {"read": rows_read(tally), **self._count_sides(measured, task)}
        rows |= {key: tally[key] for key in ("skipped", "filtered")}
        findings = column_stats.conclude(measured["features"], layout, self.job.input)
        facts = {"rows": rows, "title_lines": tally["title_lines"], "skipped_rows": skipped_rows}
        facts["zeroed_cells"] = tally["zeroed"]
        if label:
            facts["label"] = label.name
            findings.descriptions[layout.columns.index(label)] |= {
                "kind": task.name,
                "values": labels.describe(counted["labels"]),
            }
        schema = self._schema_from(findings, task, measured["target"])
        log.info(
            f"{rows['train']:,} train and {rows['test']:,} test rows; {task.name} {listing(task.classes)}"
        )
        facts["missing"] = self._report_missing(counted["missing"], schema)
        plan["target_mean"] = measured["target"]["mean"][0]
        return {
            "columns": schema.as_value(),
            "_plan": plan,
            "_facts": facts,
            "_descriptions": findings.descriptions,
        }

    def _before_finish(self, state: Any, context: MasterContext) -> dict[str, Any]:
        return dict(self.schema["_facts"])

    def _count_rows(self, table: RawTable, message: None, context: WorkerContext) -> dict[str, Any]:
        trains = table.shard.subset == train_test_split.TRAIN
        censuses = {"labels": labels.empty_census(), "held_out_labels": labels.empty_census()}
        if table.labels:
            censuses["labels" if trains else "held_out_labels"] = table.labels.census
        splits = zip(table.shard.splits, table.kept_by_split, strict=True)
        return {
            "splits": [[split.number, rows] for split, rows in splits],
            "training_rows": table.tally["kept"] * trains,
            "tally": table.tally,
            "missing": table.missing,
            **censuses,
        }

    def _merge_counts(self, left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
        return {
            **{key: left[key] + right[key] for key in ("splits", "training_rows", "missing")},
            **{key: labels.merge_census(left[key], right[key]) for key in ("labels", "held_out_labels")},
            "tally": merge_tallies(left["tally"], right["tally"]),
        }

    def _decide_task(self, counted: dict[str, Any]) -> labels.Task:
        if not (label := self.layout.with_role("label")):
            return labels.Task("none", [])
        if self._inherited:
            task = warm_start.inherited_task(self._inherited, counted["labels"], self.job)
        else:
            task = labels.decide_task(counted["labels"], label, self.job, self._only_classes)
        labels.refuse_unseen(counted["held_out_labels"], task)
        return task

    def _measure_columns(
        self, table: RawTable, plan: dict[str, Any], context: WorkerContext
    ) -> dict[str, Any] | None:
        total = None
        for rows, targets, shares in self._labelled(table, plan):
            train, classes = np.flatnonzero(rows.sides == train_test_split.TRAIN), len(plan["classes"])
            measured = {
                "features": column_stats.measure(rows.features.take(train), self.layout),
                "target": moments.measure(rows.label_numbers[None, train]),
                "classes": np.bincount(targets[train], minlength=classes) if classes else np.zeros(0),
                "sides": np.bincount(rows.sides, minlength=len(train_test_split.NAMES)),
                "kept": np.count_nonzero(shares[train]),
                "weighted": np.count_nonzero(shares[train] * rows.weights[train]),
            }
            total = self._merge_measures(total, measured) if total else measured
        return total

    def _merge_measures(self, left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
        return {
            "features": column_stats.merge(left["features"], right["features"], self.job.input),
            "target": moments.merge(left["target"], right["target"]),
            **{key: left[key] + right[key] for key in ("classes", "sides", "kept", "weighted")},
        }

    def _count_sides(self, measured: dict[str, Any], task: labels.Task) -> dict[str, int]:
        train, validation, test = measured["sides"].tolist()
        if not measured["weighted"]:
            raise DataError(
                "no row with a weight is left for training; lower input.test_fraction, or raise input.sample"
            )
        if self.job.stop.is_early and not validation:
            raise ConfigError(
                "early stopping has no validation row to look at; "
                "raise input.validation_fraction, or set input.validation_paths"
            )
        for name in (
            []
            if self._inherited or self.job.input.classes
            else np.array(task.classes)[measured["classes"] == 0].tolist()
        ):
            log.warning(f"the label {quoted(name)} is never seen in training: its rows are all held out")
        return {
            "train": measured["kept"],
            **({"validation": validation} if validation else {}),
            "test": test,
            "sampled_out": train - measured["kept"],
        }

    def _labelled(
        self, table: RawTable, plan: dict[str, Any], for_the_last_time: bool = False
    ) -> Iterator[tuple[RawBlock, Array, Array]]:
        """With each row's target, and the share at which it was sampled: zero if it was not."""
        for rows in table.read(plan["first_rows"], for_the_last_time):
            targets, shares = rows.label_numbers, np.ones(len(rows.numbers))
            if table.labels and plan["classes"]:
                targets = table.labels.class_numbers(rows.label_numbers, rows.label_codes, plan["classes"])
            if plan["shares"] is not None:
                shares = np.where(rows.sides == train_test_split.TRAIN, plan["shares"][targets], 1)
                shares *= (
                    train_test_split.draws(self.job.seed, rows.numbers, train_test_split.SAMPLE) < shares
                )
            yield rows, targets, shares

    def _sample_shares(self, task: labels.Task, census: labels.Census) -> Array | None:
        wanted = self.job.input.sample
        if wanted is None:
            return None
        if not task.classes:
            raise ConfigError(f"input.sample thins the rows of a class, but the task is {task.name}")
        if not isinstance(wanted, dict):
            seen = census["words"] | census["numbers"]
            wanted = {max(task.classes, key=lambda name: seen[name]["rows"] if name in seen else 0): wanted}
        shares = np.ones(len(task.classes))
        for name, share in wanted.items():
            shares[labels.class_named(name, "input.sample", task.classes)] = share
        return shares

    def _schema_from(self, findings: Findings, task: labels.Task, target: moments.Moments) -> Schema:
        settings = self.job.input
        if self._inherited:
            return warm_start.inherited_schema(self._inherited, self.layout, findings.columns, self.job)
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
            gaps=settings.gaps,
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
