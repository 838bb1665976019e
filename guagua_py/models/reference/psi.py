"""The population stability index (PSI) says how far two distributions over the same bins are apart."""

from typing import TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.cells.dates import format_date
from guagua_py.models.reference.bins import Distribution

SHARE_FLOOR = 1e-4
"""A smaller share counts as this, because an empty bin would make the index infinite."""


class BinDescription(TypedDict, total=False):
    bin: str
    """This names the bin for people. The other keys say exactly what it holds."""
    kind: str
    """It is `range`, `value`, `other` or `missing`."""
    above: float | None
    up_to: float | None
    value: float | str


def psi(reference_rows: Array, rows: Array) -> float:
    return float(psi_by_bin(reference_rows, rows).sum())


def psi_by_bin(reference_rows: Array, rows: Array) -> Array:
    expected = np.maximum(shares(reference_rows), SHARE_FLOOR)
    found = np.maximum(shares(rows), SHARE_FLOOR)
    return np.asarray((found - expected) * np.log(found / expected))


def shift_word(index: float) -> str:
    """These are the usual bounds in credit scoring."""
    if index >= 0.25:
        return "large"
    return "moderate" if index >= 0.1 else ""


def shares(rows: Array) -> Array:
    return np.asarray(rows / (rows.sum() or 1))


def describe_bins(distribution: Distribution) -> list[BinDescription]:
    bins: list[BinDescription]
    if distribution["kind"] == "category":
        bins = [{"bin": value, "kind": "value", "value": value} for value in distribution["values"]]
        bins.append({"bin": "(other)", "kind": "other"})
    else:
        write = format_date if distribution["kind"] == "date" else _format_number
        edges = distribution["edges"]
        texts = list(map(write, edges))
        names = map(_range_name, [None, *texts], [*texts, None])
        bins = [
            {"bin": name, "kind": "range", "above": above, "up_to": up_to}
            for name, above, up_to in zip(names, [None, *edges], [*edges, None], strict=True)
        ]
        bins += [
            {"bin": f"= {write(code)}", "kind": "value", "value": code} for code in distribution["special"]
        ]
    return [*bins, {"bin": "(missing)", "kind": "missing"}]


def _range_name(above: str | None, up_to: str | None) -> str:
    if above and up_to:
        return f"({above}, {up_to}]"
    if above:
        return f"> {above}"
    return f"<= {up_to}" if up_to else "any"


def _format_number(value: float) -> str:
    return f"{value:.15g}"
