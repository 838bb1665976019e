"""These are the figures of a profile, as stats.json holds them. One that does not apply is None."""

from typing import Literal, NotRequired, TypedDict

STATS_VERSION = 1


class BinBounds(TypedDict):
    bin: str
    """This names the bin for people. The other keys say exactly what it holds."""
    kind: Literal["range", "values", "other", "special", "missing"]
    above: NotRequired[float | str | None]
    up_to: NotRequired[float | str | None]
    values: NotRequired[list[float] | list[str]]


class BinFigures(BinBounds, total=False):
    rows: int
    weight: float
    share: float
    positives: int
    positive_weight: float
    event_rate: float | None
    woe: float | None
    mean_label: float | None
    class_shares: list[float] | None


class Correlate(TypedDict):
    column: str
    correlation: float
    method: Literal["pearson", "cramers_v"]


class ColumnFigures(TypedDict):
    position: int | None
    role: str
    kind: str | None
    missing: float | None
    distinct: int | None
    distinct_is_exact: bool | None
    mean: float | None
    std: float | None
    quantiles: dict[str, float | str] | None
    iv: float | None
    ks: float | None
    r2: float | None
    correlate: str | None
    correlation: float | None
    correlation_method: str | None
    psi: float | None
    """This is the largest of `psi_by_group`."""
    psi_by_group: dict[str, float | None] | None
    bins: list[BinFigures]
    warnings: list[str]
    """Each starts with its kind and a colon, as in `leak: …`."""


class GroupFigures(TypedDict):
    rows: int
    mean_label: float | None
    """Of two classes, this is the event rate."""


class Profile(TypedDict):
    version: int
    rows: dict[str, int]
    label: str | None
    task: str
    classes: list[str]
    positive: str | None
    weight: str | None
    mean_label: float | None
    correlation_rows: int
    by: str | None
    groups: dict[str, GroupFigures]
    columns: dict[str, ColumnFigures]
