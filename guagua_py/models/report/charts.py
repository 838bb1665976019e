"""The geometry of a line chart, for the report's template to draw."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

WIDTH, HEIGHT = 440, 290
LEFT, RIGHT, TOP, BOTTOM = 62, 425, 12, 245

_MOST_POINTS = 600


@dataclass(frozen=True)
class Chart:
    lines: dict[str, str]
    """Each line's points, as SVG writes them."""
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def line_chart(series: Mapping[str, Sequence[Sequence[float]]]) -> Chart | None:
    series = {
        name: [*points[:: len(points) // _MOST_POINTS + 1], points[-1]]
        for name, points in series.items()
        if points
    }
    if not series:
        return None
    x_ticks, y_ticks = (
        _round_ticks([point[axis] for points in series.values() for point in points]) for axis in (0, 1)
    )

    def x(value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (value - x_ticks[0]) / (x_ticks[-1] - x_ticks[0]), 1)

    def y(value: float) -> float:
        return round(BOTTOM + (TOP - BOTTOM) * (value - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]), 1)

    lines = {name: " ".join(f"{x(a)},{y(b)}" for a, b in points) for name, points in series.items()}
    return Chart(
        lines, [(x(tick), f"{tick:.5g}") for tick in x_ticks], [(y(tick), f"{tick:.4g}") for tick in y_ticks]
    )


def _round_ticks(values: Sequence[float]) -> list[float]:
    low, high = min(values), max(values)
    rough = max(high - low, abs(high) * 1e-3) / 5 or 1
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
    first = math.floor(low / step)
    return [n * step for n in range(first, max(first + 1, math.ceil(high / step - 1e-9)) + 1)]
