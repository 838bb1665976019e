"""The report says which rows a job read, how it held some out, and which settings it had."""

from guagua_py.config.job import PROGRAM_DEFAULTS, Job
from guagua_py.config.keys import KEYS
from guagua_py.errors import listing

_MOST_PATHS = 10
_SETTINGS_SECTIONS = (
    "model.",
    "tree.",
    "scorecard.",
    "select.",
    "update.",
    "local.",
    "stop.",
    "search.",
    "ensemble.",
)
_ENCODING_KEYS = ("input.numbers", "input.categories", "input.special", "input.gaps", "input.max_categories")


def data_and_split(job: Job) -> dict[str, str]:
    """Return a few lines, by their titles."""
    settings = job.input
    test_share, validation_share = job.held_out_shares()
    keys = [key for key in KEYS if key.startswith(_SETTINGS_SECTIONS) or key in _ENCODING_KEYS]
    implied = PROGRAM_DEFAULTS.get(job.program, {})
    changed = [key for key in job.changed(*keys) if (key, job.value(key)) not in implied.items()]
    lines = {
        "input": listing(settings.paths, _MOST_PATHS),
        "rows kept": settings.where and f"those where {settings.where}",
        "test rows": _held_out(settings.test_paths, settings.test_where, test_share, job) or "none",
        "validation rows": _held_out(
            settings.validation_paths, settings.validation_where, validation_share, job
        ),
        "row weights": settings.weight is not None and f"the column {settings.weight}",
        "downsampling": settings.sample and f"input.sample={settings.sample}, made up for by weights",
        "program": ", ".join([job.program, *(f"{key}={job.value(key)}" for key in changed)]),
    }
    return {title: line for title, line in lines.items() if isinstance(line, str)}


def _held_out(paths: tuple[str, ...], where: str | None, share: float, job: Job) -> str | None:
    if paths:
        return listing(paths, _MOST_PATHS)
    if where:
        return f"those where {where}"
    if not share:
        return None
    what = "rows" if job.input.split_by is None else f"values of {job.input.split_by}"
    return f"a random {100 * share:g}% of the {what}, by the seed {job.seed}"
