"""A line chart's geometry is worked out here, for the report's template to draw."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from guagua_py.data.cells.dates import format_date

WIDTH, HEIGHT = 440, 290
LEFT, RIGHT, TOP, BOTTOM = 62, 425, 12, 245

_MOST_POINTS = 600
_MOST_LABEL_CHARACTERS = 30
_DAY_MINUTES = 24 * 60
_FARTHEST = 9999.0
"""Browsers drop a line with a huge coordinate."""


@dataclass(frozen=True)
class Chart:
    lines: dict[str, str]
    """Each line has its points, as SVG writes them."""
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def line_chart(
    series: Mapping[str, Sequence[Sequence[float]]],
    x_is_date: bool = False,
    y_window: tuple[float, float] | None = None,
) -> Chart | None:
    """With a `y_window`, the lines may leave the frame, and the drawing has to clip them."""
    series = {name: _thinned(points) for name, points in series.items() if points}
    if not series:
        return None
    all_points = [point for points in series.values() for point in points]
    x_ticks = _round_ticks([point[0] for point in all_points], least_span=0)
    y_ticks = _round_ticks(y_window or [point[1] for point in all_points], least_span=1e-3)

    def x(value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (value - x_ticks[0]) / (x_ticks[-1] - x_ticks[0]), 1)

    def y(value: float) -> float:
        position = BOTTOM + (TOP - BOTTOM) * (value - y_ticks[0]) / (y_ticks[-1] - y_ticks[0])
        return round(min(max(position, -_FARTHEST), _FARTHEST), 1)

    lines = {name: " ".join(f"{x(a)},{y(b)}" for a, b in points) for name, points in series.items()}
    x_labels = _date_labels(x_ticks) if x_is_date else _number_labels(x_ticks, 5)
    x_labels_drawn = list(zip(map(x, x_ticks), x_labels, strict=True))
    if sum(map(len, x_labels)) > _MOST_LABEL_CHARACTERS:
        x_labels_drawn = x_labels_drawn[::2]
    return Chart(lines, x_labels_drawn, list(zip(map(y, y_ticks), _number_labels(y_ticks, 4), strict=True)))


def _number_labels(ticks: Sequence[float], least_digits: int) -> list[str]:
    """Write enough digits to tell the ticks apart, and no exponent for an amount of money or the like."""
    largest = max(abs(ticks[0]), abs(ticks[-1]))
    digits = max(least_digits, math.ceil(math.log10(largest / (ticks[1] - ticks[0]))) + 1)
    if largest < 10 ** (digits + 2):
        digits = max(digits, len(f"{largest:.0f}"))
    return [f"{tick:.{digits}g}" for tick in ticks]


def _date_labels(ticks: Sequence[float]) -> list[str]:
    """The ticks count days. Those less than a day apart also have the time."""
    if ticks[1] - ticks[0] >= 1:
        return [format_date(tick) for tick in ticks]
    minutes = [divmod(round(tick * _DAY_MINUTES), _DAY_MINUTES) for tick in ticks]
    return [f"{format_date(day)} {minute // 60:02}:{minute % 60:02}" for day, minute in minutes]


def _thinned(points: Sequence[Sequence[float]]) -> list[Sequence[float]]:
    step = len(points) // _MOST_POINTS + 1
    return [*points[::step], points[-1]]


def _round_ticks(values: Sequence[float], least_span: float) -> list[float]:
    """The ticks span at least that share of the highest value."""
    low, high = min(values), max(values)
    rough = max(high - low, abs(high) * least_span) / 5 or 1
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
    first = math.floor(low / step)
    last = max(first + 1, math.ceil(high / step - 1e-9))
    return [n * step for n in range(first, last + 1)]
