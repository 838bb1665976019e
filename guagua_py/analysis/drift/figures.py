"""The counts of two sets of rows become the figures that `guagua drift --json` prints."""

from collections.abc import Collection, Iterator
from typing import Any, TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.models.reference.bins import Distribution, ReferenceBins
from guagua_py.models.reference.psi import BinDescription, describe_bins, psi, shares

FEWEST_GROUP_ROWS = 100
"""The PSI of a smaller group is mostly chance, so no limit applies to it."""


class BinDrift(BinDescription):
    reference_rows: int
    reference_share: float
    rows: int
    share: float


class ColumnDrift(TypedDict):
    kind: str
    psi: float
    bins: list[BinDrift]


class Comparison(TypedDict):
    score: ColumnDrift
    columns: dict[str, ColumnDrift]


class GroupDrift(Comparison):
    rows: int


class Excess(TypedDict):
    column: str | None
    """It is None for the score."""
    group: str | None
    """It is None for all the rows."""
    psi: float


class Drift(Comparison):
    rows: dict[str, int]
    reference: str
    """It is `training` or `given`."""
    reference_rows: int
    by: str | None
    groups: dict[str, GroupDrift]
    max_psi: float | None
    above_limit: list[Excess]


def compare(bins: ReferenceBins, rows: Array, column_order: list[str]) -> Comparison:
    """Compare the rows in each bin with those of the bins' own reference."""
    score, *columns = map(_column_drift, bins.distributions, bins.split(rows))
    by_name = {own["name"]: drift for own, drift in zip(bins.distributions[1:], columns, strict=True)}
    return {"score": score, "columns": {name: by_name[name] for name in column_order if name in by_name}}


def row_count(column: ColumnDrift) -> int:
    return sum(each["rows"] for each in column["bins"])


def all_columns(comparison: Comparison) -> Iterator[tuple[str | None, ColumnDrift]]:
    """Yield the score, without a name, and then each column."""
    yield None, comparison["score"]
    yield from comparison["columns"].items()


def above_limit(drift: Drift, max_psi: float, exempt: Collection[str]) -> list[Excess]:
    """Return each PSI above the limit, the largest first."""
    comparisons: dict[str | None, Comparison] = {None: drift}
    comparisons |= {name: own for name, own in drift["groups"].items() if own["rows"] >= FEWEST_GROUP_ROWS}
    found = []
    for group, comparison in comparisons.items():
        # Within a group, the column that makes the groups differs from all rows by definition.
        left_out = exempt if group is None else {*exempt, drift["by"]}
        for name, column in all_columns(comparison):
            if column["psi"] > max_psi and name not in left_out:
                found.append(Excess(column=name, group=group, psi=column["psi"]))
    return sorted(found, key=lambda excess: -excess["psi"])


def _column_drift(distribution: Distribution, rows: Array) -> ColumnDrift:
    expected = np.array(distribution["rows"])
    figures = [each.tolist() for each in (expected, shares(expected), rows, shares(rows))]
    bins: list[Any] = [
        {
            **description,
            "reference_rows": before,
            "reference_share": share_before,
            "rows": now,
            "share": share,
        }
        for description, before, share_before, now, share in zip(
            describe_bins(distribution), *figures, strict=True
        )
    ]
    return {"kind": distribution["kind"], "psi": psi(expected, rows), "bins": bins}
