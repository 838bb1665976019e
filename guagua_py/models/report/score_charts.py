"""The report draws the test rows' calibration, and the distribution of their scores by label."""

from guagua_py.learn.evaluation.bands import ScoreTables, TableRow
from guagua_py.models.report.charts import Chart, line_chart


def score_charts(tables: ScoreTables) -> dict[str, Chart | None]:
    return {
        "calibration": _calibration_chart(tables.get("bands", [])),
        "distribution": _distribution_chart(tables.get("distribution", [])),
    }


def _calibration_chart(bands: list[TableRow]) -> Chart | None:
    if len(bands) < 2:
        return None
    points = [(band["predicted"] or 0.0, band["observed"] or 0.0) for band in bands]
    ends = [(x, x) for x, _ in (points[0], points[-1])]
    return line_chart({"model": points, "perfect": ends})


def _distribution_chart(bins: list[TableRow]) -> Chart | None:
    """Each bin is a step. The last one is open, and is drawn as wide as the others."""
    if not bins:
        return None
    width = bins[0]["below"] or 0.0
    series: dict[str, list[tuple[float, float]]] = {"negatives": [], "positives": []}
    for number, own in enumerate(bins):
        for label, points in series.items():
            if (share := own[label]) is not None:
                points += [(number * width, share), ((number + 1) * width, share)]
    return line_chart(series)
