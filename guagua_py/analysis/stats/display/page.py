"""A profile is saved as stats.json, and as stats.html: one offline page with a chart for each column."""

import base64
import hashlib
import json
from importlib.resources import files
from typing import Any, NamedTuple

from guagua_py.analysis.stats.binning import value_text
from guagua_py.analysis.stats.display import overview
from guagua_py.analysis.stats.figures import BinFigures, ColumnFigures, Profile
from guagua_py.models.report import charts
from guagua_py.storage import store_for

JSON_FILE = "stats.json"
PAGE_FILE = "stats.html"

_MOST_NUMBERED_BARS = 20


class BinBar(NamedTuple):
    """A bar shows a bin's share of the weight, and a dot above it the bin's figure."""

    x: float
    height: float
    dot_y: float | None
    is_numbered: bool


class BinChart(NamedTuple):
    bars: list[BinBar]
    bar_width: float
    line: str
    """It joins the dots of the ranges, as only those have an order."""
    y_ticks: list[tuple[float, str]]


def profile_json(profile: Profile) -> str:
    return json.dumps(profile, indent=2)


def save_profile(profile: Profile, folder: str) -> str:
    """Write both files into a local or remote folder, and return the page's address."""
    store = store_for(folder)
    prefix = folder.rstrip("/") + "/" if folder else ""
    store.write(prefix + JSON_FILE, f"{profile_json(profile)}\n".encode())
    store.write(prefix + PAGE_FILE, _page(profile).encode(errors="replace"))
    return prefix + PAGE_FILE


def _page(profile: Profile) -> str:
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(files(__package__).joinpath("stats.html.jinja").read_text("utf-8"))
    script = str(template.make_module({"profile": None}).sorting())  # type: ignore[attr-defined]
    figure = {"binary": "event_rate", "regression": "mean_label"}.get(profile["task"], "share")
    return template.render(
        profile=profile,
        names=overview.ordered_names(profile),
        keys=overview.shown_keys(profile),
        overview=overview,
        figure=figure,
        chart_of=_chart,
        commonest_class=_commonest_class,
        value_text=value_text,
        frame=charts,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _chart(column: ColumnFigures, figure: str) -> BinChart:
    """Where there is no label to draw, the axis is that of the bars."""
    bins: list[Any] = column["bins"]
    scale = 1 if figure == "mean_label" else 100
    points = [(number, scale * each[figure]) for number, each in enumerate(bins) if each[figure] is not None]
    values = [value for _, value in points]
    window = (min(values) if figure == "mean_label" else 0, max(values))
    chart = charts.line_chart({figure: points}, y_window=window)
    assert chart
    drawn = zip(points, chart.lines[figure].split(), strict=False)
    y_of = {number: float(point.split(",")[1]) for (number, _), point in drawn}
    step = (charts.RIGHT - charts.LEFT) / len(bins)
    tallest = max(each["share"] for each in bins)
    bars = []
    for number, each in enumerate(bins):
        x = round(charts.LEFT + step * (number + 0.5), 1)
        is_numbered = len(bins) <= _MOST_NUMBERED_BARS or number % 5 == 4
        if figure == "share":
            bars.append(BinBar(x, round(charts.BOTTOM - y_of[number], 1), None, is_numbered))
        else:
            height = each["share"] / tallest * (charts.BOTTOM - charts.TOP) / 2
            bars.append(BinBar(x, round(height, 1), y_of.get(number), is_numbered))
    ranges = [bar for bar, each in zip(bars, bins, strict=True) if each["kind"] == "range"]
    line = " ".join(f"{bar.x},{bar.dot_y}" for bar in ranges if bar.dot_y is not None)
    return BinChart(bars, round(step * 0.8, 1), line, chart.y_ticks)


def _commonest_class(figures: BinFigures, classes: list[str]) -> str:
    shares = figures.get("class_shares")
    return f"{classes[shares.index(max(shares))]} ({max(shares):.0%})" if shares else ""
