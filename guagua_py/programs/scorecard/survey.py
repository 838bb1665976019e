"""A scorecard's survey finds the bins, and leaves out the columns that say too little."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

import guagua_py as gg
from guagua_py.arrays import Array
from guagua_py.learn.scorecard import evidence
from guagua_py.learn.scorecard.evidence import ColumnBins
from guagua_py.learn.scorecard.selection import MAX_COLUMNS, min_iv
from guagua_py.programs.trees.settings import check_monotone

if TYPE_CHECKING:
    from guagua_py.models.card.table import LeftOut

_ROUNDING = 1e-9
_BLOCK_CELLS = 1 << 19
_BLOCK_ROWS = (1 << 10, 1 << 15)


class Candidates(TypedDict):
    """The regression chooses among these columns. It is the shared value `candidates`."""

    bins: list[ColumnBins]
    left_out: list["LeftOut"]
    totals: Array
    """These are the counts of all training rows."""


class ScorecardSurvey(gg.SupervisedProgram):
    declared_keys = ("scorecard", "model.monotone")
    takes_raw_values = True
    needs_classes = True
    selects_own_columns = True

    def configure(self, files: Sequence[Any]) -> None:
        super().configure(files)
        if self.input_is_sparse:
            raise gg.ConfigError(
                "scorecard bins named columns, and LIBSVM input has none; "
                "save the input as CSV or Parquet, or use program=logistic"
            )
        check_monotone(self.job, self.feature_kinds)
        address = self.job.scorecard.bins
        self._fixed_bins = gg.ScorecardModel.read_bins(address, self.feature_kinds) if address else None

    def survey(self, context: gg.MasterContext) -> Any:
        self.schema = schema = super().survey(context)
        if self.columns.task != "binary":
            raise gg.ConfigError(
                f"scorecard needs a label of two classes, but the task is {self.columns.task}; "
                "make two with input.label_map, or use program=gbdt"
            )
        names = [column.name for column in self.columns.features("number", "date", "category")]
        if self._fixed_bins:
            groupings = self._fixed_bins.groupings(self.columns)
            candidates = _as_given(self.count_bins(schema, groupings, context), names)
        else:
            candidates = _informative(self.optimal_bins(schema, names, context))
        return schema | {"candidates": context.share("candidates", candidates)}

    @property
    def bins(self) -> list[ColumnBins]:
        return list(self.schema["candidates"]["bins"])

    @cached_property
    def woe(self) -> list[Array]:
        return [evidence.weights_of_evidence(each["counts"]) for each in self.bins]

    @cached_property
    def one_sided_woe(self) -> list[Array]:
        """Each candidate has the WoE of its bins that lack a label, but for those that are no evidence."""
        return [
            woe[evidence.lacks_a_label(each["counts"]) & (woe != 0)]
            for each, woe in zip(self.bins, self.woe, strict=True)
        ]

    def packing(self) -> gg.Packing:
        """A block has a byte for each row in each candidate, column by column."""
        bin_rows = gg.ScorecardModel.bin_rows(self.columns, self.bins)

        def pack(rows: gg.TrainingRows) -> tuple[Array, ...]:
            return bin_rows(rows), rows.targets.astype(np.uint8), rows.weights

        block_rows = int(np.clip(_BLOCK_CELLS // len(self.feature_kinds), *_BLOCK_ROWS))
        return gg.Packing(pack, block_rows, _unpack, key=self.bins)

    def forecast_row_bytes(self, numbers: int, category_counts: Sequence[int], outputs: int) -> int:
        """A row has a byte for each column and for its label, and its weight."""
        return numbers + len(category_counts) + 5


def information_value(bins: ColumnBins) -> float:
    return float(evidence.information_values(bins["counts"]).sum())


def left_out(bins: ColumnBins, reason: str) -> "LeftOut":
    return {"column": bins["name"], "iv": information_value(bins), "reason": reason}


def _informative(bins: list[ColumnBins]) -> Candidates:
    ranked = sorted(bins, key=information_value, reverse=True)
    strong = [each for each in ranked if information_value(each) >= min_iv(each)]
    weak = [each for each in ranked if information_value(each) < min_iv(each)]
    reasons = [left_out(each, f"{MAX_COLUMNS} columns have a higher IV") for each in strong[MAX_COLUMNS:]]
    reasons += [left_out(each, f"its IV is below {min_iv(each)}") for each in weak]
    return Candidates(bins=strong[:MAX_COLUMNS], left_out=reasons, totals=bins[0]["counts"].sum(axis=1))


def _as_given(bins: list[ColumnBins], names: list[str]) -> Candidates:
    given = {each["name"] for each in bins}
    reasons = [left_out(each, "its bins all have the same WoE") for each in bins if not _varies(each)]
    for name in names:
        if name not in given:
            reasons.append({"column": name, "iv": None, "reason": "it is not in scorecard.bins"})
    return Candidates(
        bins=list(filter(_varies, bins)), left_out=reasons, totals=bins[0]["counts"].sum(axis=1)
    )


def _varies(bins: ColumnBins) -> bool:
    has_rows = bins["counts"][evidence.ROWS] > 0
    return bool(np.ptp(evidence.weights_of_evidence(bins["counts"])[has_rows]) > _ROUNDING)


def _unpack(block: tuple[Array, ...]) -> tuple[Array, Array, Array]:
    binned, targets, weights = block
    return binned.T, targets.astype(np.intp), weights
