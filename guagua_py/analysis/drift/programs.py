"""One program counts rows by a reference's bins. Another draws the rows from which new bins are chosen."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.config.job import ColumnName
from guagua_py.data.columns.column import SCORING_ROLES
from guagua_py.data.table.train_test_split import hashes
from guagua_py.errors import DataError
from guagua_py.models.predictor import SupervisedPredictor
from guagua_py.models.reference.bins import Reference, ReferenceBins, choose_bins, rows_for_edges
from guagua_py.models.reference.values import RowValues
from guagua_py.program import MasterContext, WorkerContext, add_up
from guagua_py.scoring.scoring_program import ScoringCounts, ScoringProgram, merge_scoring_counts

_NO_GROUP = ""


class _BinCounts(TypedDict):
    read: ScoringCounts
    by_group: dict[str, Array]


class CountBins(ScoringProgram):
    """Its summary has the counts of `rows`, the rows `by_bin`, and under `by` those of each group."""

    roles = SCORING_ROLES
    model: SupervisedPredictor

    def __init__(self, model: SupervisedPredictor, reference: Reference, by: ColumnName | None) -> None:
        super().__init__(model, by=by)
        self.bins = ReferenceBins(reference, model.schema)

    def load(self, shard: Any) -> _BinCounts:
        reader = self.reader(shard)
        by_group: dict[str, Array] = {}
        for batch in reader:
            of_rows = self.bins.of_rows(RowValues.of(self.model, batch.features))
            groups: Any = self.grouping.rows_by_group(batch) if self.grouping else [(_NO_GROUP, slice(None))]
            self._add(by_group, {name: self.bins.sums(of_rows[:, rows]) for name, rows in groups})
        return {"read": reader.counts, "by_group": by_group}

    def compute(self, data: _BinCounts, state: None, context: WorkerContext) -> _BinCounts:
        return data

    def combine(self, left: _BinCounts, right: _BinCounts) -> _BinCounts:
        self._add(left["by_group"], right["by_group"])
        return {"read": merge_scoring_counts(left["read"], right["read"]), "by_group": left["by_group"]}

    def finish(self, state: _BinCounts, context: MasterContext) -> dict[str, Any]:
        rows = self.report(state["read"])
        if not rows["scored"]:
            raise DataError("there is no row to compare")
        entries = {"rows": rows, "by_bin": np.sum(list(state["by_group"].values()), axis=0).tolist()}
        if self.grouping:
            by_group = {name: counts.tolist() for name, counts in state["by_group"].items()}
            entries |= {"by": self.grouping.column.name, "by_group": by_group}
        return entries

    def _add(self, by_group: dict[str, Array], more: dict[str, Array]) -> None:
        add_up(by_group, more)
        if self.grouping:
            self.grouping.refuse_too_many(by_group)


class _Drawn(TypedDict):
    """The rows with the lowest random keys are a uniform sample, and two such samples merge."""

    keys: Array
    values: list[Array]


class ChooseBins(ScoringProgram):
    """Its summary has the `bins`, as a reference without counts."""

    roles = SCORING_ROLES
    model: SupervisedPredictor

    def load(self, shard: Any) -> _Drawn | None:
        drawn: _Drawn | None = None
        first_key = shard.index << 40
        for batch in self.reader(shard):
            keys = hashes(self.job.seed, first_key + np.arange(batch.features.rows))
            first_key += len(keys)
            is_full = drawn and len(drawn["keys"]) == rows_for_edges(self.model.schema)
            chosen = np.flatnonzero(keys < drawn["keys"][-1]) if drawn and is_full else np.arange(len(keys))
            values = RowValues.of(self.model, batch.features.take(chosen))
            own = _Drawn(keys=keys[chosen], values=list(values))
            drawn = self._lowest([drawn, own] if drawn else [own])
        return drawn

    def compute(self, data: _Drawn | None, state: None, context: WorkerContext) -> _Drawn | None:
        return data

    def combine(self, left: _Drawn, right: _Drawn) -> _Drawn:
        return self._lowest([left, right])

    def finish(self, state: _Drawn | None, context: MasterContext) -> dict[str, Any]:
        if not state or not len(state["keys"]):
            raise DataError("the reference has no rows")
        return {"bins": choose_bins(RowValues(*state["values"]), self.model.schema)}

    def _lowest(self, parts: Sequence[_Drawn]) -> _Drawn:
        keys = np.concatenate([part["keys"] for part in parts])
        kept = np.argsort(keys)[: rows_for_edges(self.model.schema)]
        values = RowValues.joined([part["values"] for part in parts]).take(kept)
        return _Drawn(keys=keys[kept], values=list(values))
