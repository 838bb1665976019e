"""A column that `select.top` drops is ignored from then on, with a note that says so."""

from collections.abc import Collection, Sequence
from typing import TypedDict

from guagua_py.data.table.descriptions import ColumnDescription
from guagua_py.data.table.schema import Schema

DROPPED = "select.top found others more useful"


class Selection(TypedDict):
    """summary.json has this under `selection`."""

    top: int
    kept: list[str]
    dropped: list[str]


def without_columns(schema: Schema, names: Collection[str]) -> Schema:
    """Drop features from a schema that has no target statistics yet."""
    return schema.without_features(names, DROPPED)


def dropped_from(schema: Schema) -> list[str]:
    return [column.name for column in schema.columns if column.note == DROPPED]


def selection_of(schema: Schema, top: int) -> Selection:
    kept = [column.name for column in schema.columns if column.role == "feature"]
    return Selection(top=top, kept=kept, dropped=dropped_from(schema))


def described_as_dropped(
    descriptions: Sequence[ColumnDescription], names: Collection[str]
) -> list[ColumnDescription]:
    return [
        each | {"role": "ignored", "values": DROPPED} if each["name"] in names else each
        for each in descriptions
    ]
