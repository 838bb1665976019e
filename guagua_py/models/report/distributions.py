"""The report shows each column's bins with their labels, and how stable they are from training to test."""

from typing import TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table.schema import Schema
from guagua_py.models.reference.bins import Distribution, ReferenceBins
from guagua_py.models.reference.psi import describe_bins, psi, shift_word


class SumsByBin(TypedDict):
    """Each array has an entry for every bin of `ReferenceBins`."""

    train: Array
    test: Array
    weights: Array
    labels: Array
    """These are the training rows' labels, times their weights."""


class BinDetails(TypedDict):
    bin: str
    rows: int
    test_rows: int
    mean_label: float | None
    """For two classes it is the event rate. Many classes have none."""


class ColumnDetails(TypedDict):
    name: str
    iv: float | None
    psi: float | None
    """It compares the test rows with the training rows."""
    shift: str
    """It is `large`, `moderate` or empty."""
    bins: list[BinDetails]
    """Bins without a row are left out."""


class DistributionTables(TypedDict):
    task: str
    rows: int
    test_rows: int
    is_sample: bool
    score: ColumnDetails
    columns: list[ColumnDetails]


class DistributionDetails(TypedDict, total=False):
    distributions: DistributionTables


def distribution_details(
    bins: ReferenceBins, sums: SumsByBin, schema: Schema, is_sample: bool
) -> DistributionDetails:
    parts = [bins.split(own) for own in (sums["train"], sums["test"], sums["weights"], sums["labels"])]
    score, *columns = [
        _column_details(
            distribution, SumsByBin(train=train, test=test, weights=weights, labels=labels), schema.task
        )
        for distribution, train, test, weights, labels in zip(bins.distributions, *parts, strict=True)
    ]
    positions = {column.name: position for position, column in enumerate(schema.columns)}
    distributions = DistributionTables(
        task=schema.task,
        rows=sum(each["rows"] for each in score["bins"]),
        test_rows=sum(each["test_rows"] for each in score["bins"]),
        is_sample=is_sample,
        score=score,
        columns=sorted(columns, key=lambda column: positions[column["name"]]),
    )
    return {"distributions": distributions}


def _column_details(distribution: Distribution, sums: SumsByBin, task: str) -> ColumnDetails:
    figures = [own.tolist() for own in (sums["train"], sums["test"], sums["weights"], sums["labels"])]
    bins = []
    for description, rows, test_rows, weight, labels in zip(
        describe_bins(distribution), *figures, strict=True
    ):
        if rows or test_rows:
            mean_label = labels / weight if weight and task != "multiclass" else None
            bins.append(
                BinDetails(bin=description["bin"], rows=rows, test_rows=test_rows, mean_label=mean_label)
            )
    index = psi(sums["train"], sums["test"]) if sums["test"].any() else None
    return {
        "name": distribution["name"],
        "iv": _information_value(sums) if task == "binary" else None,
        "psi": index,
        "shift": shift_word(index or 0),
        "bins": bins,
    }


def _information_value(sums: SumsByBin) -> float | None:
    """As in `guagua stats`, a class that a bin lacks counts there as half a row."""
    has_weight = sums["weights"] > 0
    by_class = np.array([sums["weights"] - sums["labels"], sums["labels"]])[:, has_weight]
    totals = by_class.sum(axis=1, keepdims=True)
    if not totals.all():
        return None
    half_a_row = totals.sum() / sums["train"].sum() / 2
    negative, positive = np.where(by_class > 0, by_class, half_a_row) / totals
    return float(((negative - positive) * np.log(negative / positive)).sum())
