"""A column of the input, and how one table's columns are found in another."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from guagua_py.errors import listing, quoted

Role = Literal["feature", "label", "weight", "key", "ignored"]
Kind = Literal["number", "date", "category", "sparse"]


@dataclass(frozen=True)
class Column:
    name: str
    position: int | None
    """None for a column that comes from folder names such as dt=2026-01-01."""
    role: Role
    kind: Kind = "category"
    date_order: str = "auto"
    note: str = ""
    """Why it is left out, where the user did not ask for that."""

    def __str__(self) -> str:
        if self.position is None:
            return f"the folders' column {quoted(self.name)}"
        return f"column {self.position}" + (
            "" if self.name == _unnamed(self.position) else f" ({quoted(self.name)})"
        )


def column_names(header: Sequence[str]) -> list[str]:
    """A name for every column, distinct in any letter case."""
    names: dict[str, str] = {}
    for position, cell in enumerate(header):
        name = cell or _unnamed(position)
        while name.lower() in names:
            name += f".{position}"
        names[name.lower()] = name
    return list(names.values())


def match_columns(
    trained: Sequence[Column], roles: Collection[Role], found: Sequence[Column], by_name: bool
) -> list[Column]:
    """The trained columns with these roles, in their own order, at their positions among those found.

    Without names to go by, the count of columns tells whether the label and the like are there.
    """
    wanted = [column for column in trained if column.role in roles]
    positions = {
        column.name.lower(): column.position for column in found if by_name or column.position is None
    }
    if not by_name:
        stored = sorted(
            (each for each in trained if each.position is not None), key=lambda each: each.position or 0
        )
        width = sum(column.position is not None for column in found)
        options = [
            [column for column in stored if column.role in roles or column.role not in dropped]
            for dropped in ((), ("label",), ("label", "weight"), ("label", "weight", "key", "ignored"))
        ]
        present = next((option for option in options if len(option) == width), None)
        if present is None:
            advice = "; input.width leaves the last ones out" * (width > len(options[0]))
            widths = dict.fromkeys(str(len(option)) for option in options[:2])
            raise ValueError(f"has {width} columns, but the model reads {' or '.join(widths)}" + advice)
        positions |= {column.name.lower(): position for position, column in enumerate(present)}
    if absent := [quoted(column.name) for column in wanted if column.name.lower() not in positions]:
        raise ValueError(
            f"lacks the column {listing(absent)}; it has {listing(quoted(each.name) for each in found)}"
        )
    return [replace(column, position=positions[column.name.lower()]) for column in wanted]


def with_label_at(trained: Sequence[Column], label: int) -> list[Column]:
    """The same columns, in a file that has its label at another position."""
    stored = sorted(
        (each for each in trained if each.position is not None), key=lambda each: each.position or 0
    )
    order = [each.name for each in stored if each.role != "label"]
    order.insert(label % len(stored), next(each.name for each in stored if each.role == "label"))
    positions = {name: position for position, name in enumerate(order)}
    return [replace(each, position=positions.get(each.name)) for each in trained]


def _unnamed(position: int) -> str:
    return f"column_{position}"
