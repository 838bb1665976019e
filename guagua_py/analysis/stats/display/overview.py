"""The terminal and the page show one table of the columns. This module orders it and writes its cells."""

from collections.abc import Mapping
from typing import Any

from guagua_py.analysis.stats.figures import ColumnFigures, Profile

TITLES = {
    "kind": "kind",
    "missing": "missing",
    "distinct": "distinct",
    "iv": "IV",
    "ks": "KS",
    "r2": "R²",
    "psi": "max PSI",
    "correlate": "closest correlate",
    "correlation": "correlation",
    "warnings": "warnings",
}
TEXT_KEYS = ("name", "kind", "correlate", "warnings")


def shown_keys(profile: Profile) -> list[str]:
    """Return the keys of the figures that any column has."""
    columns = profile["columns"].values()
    return [key for key in TITLES if any(cell_text(column, key) for column in columns)]


def ordered_names(profile: Profile, key: str | None = None) -> list[str]:
    """Sort by a figure, the largest first. By default, that is how much a column tells of the label."""
    columns = profile["columns"]
    key = key or ("iv" if profile["task"] == "binary" else "r2")
    if key == "name":
        return sorted(columns, key=str.casefold)
    if key == "position":
        return list(columns)
    return sorted(columns, key=lambda name: -magnitude(columns[name], key))


def magnitude(column: Mapping[str, Any], key: str) -> float:
    """A column without the figure sorts after all that have it."""
    return -1.0 if column[key] is None else float(abs(column[key]))


def cell_text(column: ColumnFigures, key: str) -> str:
    value: Any = column.get(key)
    if key == "kind":
        return column["kind"] or f"({column['role']})"
    if key == "warnings":
        return ", ".join(warning.partition(":")[0] for warning in value)
    if value is None or isinstance(value, str):
        return value or ""
    if key == "distinct":
        return f"{value:,}" if column["distinct_is_exact"] else f"~{value:,}"
    if key == "missing":
        return "<0.1%" if 0 < value < 0.001 else f"{value:.1%}"
    return f"{value:.3f}"
