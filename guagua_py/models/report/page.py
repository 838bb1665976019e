"""Draws report.html, one offline file, from whatever an output folder holds so far."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from guagua_py.errors import ConfigError, DataError
from guagua_py.filenames import DETAILS_FILE, METRICS_FILE, REPORT_FILE, SUMMARY_FILE
from guagua_py.learn.metrics import METRIC_NAMES
from guagua_py.models.report import charts
from guagua_py.storage.atomic import whole_file


def write_report(folder: Path) -> Path:
    import jinja2

    if not (folder / METRICS_FILE).is_file():
        raise ConfigError(f"{folder} is not a job's output folder: it has no {METRICS_FILE}")
    try:
        # A running job may be in the middle of the last line.
        iterations = [json.loads(line) for line in (folder / METRICS_FILE).read_bytes().split(b"\n")[:-1]]
        summary, details = _read(folder / SUMMARY_FILE), _read(folder / DETAILS_FILE)
    except (OSError, ValueError) as error:
        raise DataError(f"cannot read the job's files in {folder}: {error}") from None
    reported = [name for name in (iterations[-1] if iterations else {}) if name != "iteration"]
    names = [name for name in reported if name.endswith("_error") and not name.startswith("best_")]
    names = names or [name for name in reported if not name.endswith("seconds")]
    progress = {
        name.replace("_", " "): [
            (line["iteration"], line[name]) for line in iterations if isinstance(line.get(name), int | float)
        ]
        for name in names[:4]
    }
    curves = {
        name: charts.line_chart({"model": points, "chance": [(0, 0), (1, 1)]})
        for name, points in details.get("curves", {}).items()
    }
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string(
        files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    ).render(
        name=folder.resolve().name,
        iterations=len(iterations),
        summary=summary,
        details=details,
        progress=charts.line_chart(progress),
        curves=curves,
        frame=charts,
        metric_names=METRIC_NAMES,
    )
    with whole_file(folder / REPORT_FILE) as file:
        file.write(page.encode(errors="replace"))
    return folder / REPORT_FILE


def _read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {}
