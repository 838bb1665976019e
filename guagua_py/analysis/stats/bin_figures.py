"""The sums in a column's bins become its table of bins, and its IV, KS and PSI."""

from typing import cast

import numpy as np

from guagua_py.analysis.stats import measures
from guagua_py.analysis.stats.counting import BinTotals
from guagua_py.analysis.stats.figures import BinBounds, BinFigures, ColumnFigures
from guagua_py.arrays import Array
from guagua_py.scoring.groups import in_natural_order


def add_bins(
    column: ColumnFigures, bounds: list[BinBounds], sums: BinTotals, first: int, mean: float
) -> None:
    """The column's bins start at `first` in the sums, whose labels are less this `mean`."""
    order = _listed_order(bounds, sums, first)
    rows, by_class, labels = (
        each[:, first + order] for each in (sums["rows"], sums["weights"], sums["labels"])
    )
    weights = by_class.sum(axis=0)
    bins = [cast(BinFigures, bounds[number]) for number in order]
    for each, count, weight in zip(bins, rows.sum(axis=0).tolist(), weights.tolist(), strict=True):
        each["rows"] = count
        each["weight"] = weight
        each["share"] = float(weight / weights.sum())
    column["bins"] = bins
    if len(by_class) == 2:
        _add_evidence(column, rows, by_class)
    elif len(by_class) > 2:
        column["r2"] = measures.explained_share(weights, by_class, weights.sum())
        for each, own in zip(bins, by_class.T, strict=True):
            each["class_shares"] = (own / own.sum()).tolist() if own.any() else None
    elif len(labels):
        column["r2"] = measures.explained_share(weights, labels[:1], sums["squares"])
        for each, (centred, exposure) in zip(bins, labels.T, strict=True):
            each["mean_label"] = ratio(centred + mean * each["weight"], exposure)


def add_stability(column: ColumnFigures, sums: BinTotals, span: slice) -> None:
    overall = sums["weights"][:, span].sum(axis=0)
    by_group = {
        name: measures.stability_index(overall, sums["groups"][name]["weights"][span])
        for name in in_natural_order(sums["groups"])
    }
    column["psi_by_group"] = by_group
    column["psi"] = max(psi for psi in by_group.values() if psi is not None)


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _listed_order(bounds: list[BinBounds], sums: BinTotals, first: int) -> Array:
    """Leave out the bins without rows. Categories have no order, so they go by their mean label."""
    span = slice(first, first + len(bounds))
    by_class = sums["weights"][:, span]
    order = np.arange(len(bounds))
    if bounds[-2]["kind"] == "other" and (len(by_class) == 2 or len(sums["labels"])):
        labels = by_class[1] if len(by_class) == 2 else sums["labels"][0, span]
        means = labels / np.maximum(by_class.sum(axis=0), 1e-300)
        order[:-1] = np.argsort(means[:-1], kind="stable")
    rows = sums["rows"][:, span].sum(axis=0)
    return np.asarray(order[rows[order] > 0])


def _add_evidence(column: ColumnFigures, rows: Array, by_class: Array) -> None:
    negatives, positives = by_class
    woe: list[float | None] = [None] * len(positives)
    if negatives.any() and positives.any():
        found, column["iv"] = measures.evidence(negatives, positives, rows.sum())
        column["ks"] = measures.kolmogorov_smirnov(negatives, positives)
        woe = found.tolist()
    for number, each in enumerate(column["bins"]):
        each["positives"] = int(rows[1, number])
        each["positive_weight"] = float(positives[number])
        each["event_rate"] = ratio(positives[number], each["weight"])
        each["woe"] = woe[number]
