"""summary.json, details.json and scorecard.csv show a scorecard as this table of plain values."""

from typing import TypedDict

from guagua_py.models.card.description import Base, CardColumn


class BinRow(TypedDict):
    label: str
    points: int
    rows: int
    share: float
    rate: float | None
    """This share of the bin's weight has the positive label."""
    woe: float
    iv: float


class ColumnRows(TypedDict):
    name: str
    iv: float
    coefficient: float
    standard_error: float
    bins: list[BinRow]


class LeftOut(TypedDict):
    column: str
    iv: float | None
    reason: str


class CardTable(TypedDict):
    base: Base
    offset: float
    factor: float
    pdo: float
    columns: list[ColumnRows]
    left_out: list[LeftOut]


def column_rows(column: CardColumn) -> ColumnRows:
    total = sum(each.weight for each in column.bins)
    bins = [
        BinRow(
            label=each.label,
            points=each.points,
            rows=each.rows,
            share=each.weight / total,
            rate=each.positives / each.weight if each.weight else None,
            woe=each.woe,
            iv=each.iv,
        )
        for each in column.bins
    ]
    return ColumnRows(
        name=column.name,
        iv=column.iv,
        coefficient=column.coefficient,
        standard_error=column.standard_error,
        bins=bins,
    )
