"""A line chart's geometry is worked out here, for the report's template to draw."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

WIDTH, HEIGHT = 440, 290
LEFT, RIGHT, TOP, BOTTOM = 62, 425, 12, 245

_MOST_POINTS = 600


@dataclass(frozen=True)
class Chart:
    lines: dict[str, str]
    """Each line has its points, as SVG writes them."""
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def line_chart(series: Mapping[str, Sequence[Sequence[float]]]) -> Chart | None:
    series = {name: _thinned(points) for name, points in series.items() if points}
    if not series:
        return None
    all_points = [point for points in series.values() for point in points]
    x_ticks = _round_ticks([point[0] for point in all_points])
    y_ticks = _round_ticks([point[1] for point in all_points])

    def x(value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (value - x_ticks[0]) / (x_ticks[-1] - x_ticks[0]), 1)

    def y(value: float) -> float:
        return round(BOTTOM + (TOP - BOTTOM) * (value - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]), 1)

    lines = {name: " ".join(f"{x(a)},{y(b)}" for a, b in points) for name, points in series.items()}
    return Chart(
        lines, [(x(tick), f"{tick:.5g}") for tick in x_ticks], [(y(tick), f"{tick:.4g}") for tick in y_ticks]
    )


def _thinned(points: Sequence[Sequence[float]]) -> list[Sequence[float]]:
    step = len(points) // _MOST_POINTS + 1
    return [*points[::step], points[-1]]


def _round_ticks(values: Sequence[float]) -> list[float]:
    low, high = min(values), max(values)
    rough = max(high - low, abs(high) * 1e-3) / 5 or 1
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
    first = math.floor(low / step)
    last = max(first + 1, math.ceil(high / step - 1e-9))
    return [n * step for n in range(first, last + 1)]
