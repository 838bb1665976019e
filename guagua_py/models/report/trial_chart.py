"""One chart has the curves of all trials. It shows the span of values in which the good ones differ."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from guagua_py.models.report import charts
from guagua_py.models.report.leaderboard import Trial

_COLOURS = 4
_SKIPPED_SHARE = 0.15
"""This first part of the best curve may lie outside the chart, as it falls far more than trials differ."""


class TrialChart(NamedTuple):
    chart: charts.Chart
    """Its lines are named by the trials' numbers."""
    colours: dict[int, int]
    """The best trials have a colour's number here, by their own."""
    is_cut: bool


def trial_chart(trials: Sequence[Trial]) -> TrialChart | None:
    curves = {trial["number"]: trial["curve"] for trial in trials if trial.get("curve")}
    if not curves:
        return None
    values = [[value for _, value in curve] for curve in curves.values()]
    lowest = min(map(min, values))
    highest = max(map(max, values))
    centre = values[0][-1] if trials[0]["value"] is None else min(max(trials[0]["value"], lowest), highest)
    reach = _reach(values, centre)
    window = max(lowest, centre - reach), min(highest, centre + reach)
    chart = charts.line_chart({str(number): curve for number, curve in curves.items()}, y_window=window)
    assert chart
    colours = dict(zip(curves, range(1, _COLOURS + 1), strict=False))
    return TrialChart(chart, colours, is_cut=window != (lowest, highest))


def _reach(values: Sequence[Sequence[float]], centre: float) -> float:
    """Return how far from the best value another is still shown. The best trial's curve is the first."""
    best = values[0]
    distances = [min(abs(value - centre) for value in curve) for curve in values]
    skipped = int(_SKIPPED_SHARE * len(best))
    own = max(abs(value - centre) for value in best[skipped:])
    # A trial that is further off than an untrained model has diverged, and would flatten all the others.
    farthest = max(abs(best[0] - centre), abs(centre))
    wanted = [1.2 * each for each in distances[:_COLOURS]] + [2 * statistics.median_low(distances)]
    return max([own, *(each for each in wanted if each <= 2 * farthest)])
