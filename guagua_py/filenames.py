"""The files of an output folder, for those who write, read and clear them. See docs/output.md."""

import re
from pathlib import Path

JOB_FILE = "job.yaml"
METRICS_FILE = "metrics.jsonl"
SUMMARY_FILE = "summary.json"
STATUS_FILE = "status.json"
MODEL_FILE = "model.safetensors"
DETAILS_FILE = "details.json"
REPORT_FILE = "report.html"
JOIN_FILE = "join.json"
IDENTITY_FILE = ".master.json"
LOCK_FILE = ".lock"
PARTS_FILE = ".parts"
ATTEMPTS_FOLDER = "_attempts"
CHECKPOINTS_FOLDER = "checkpoints"
SUCCESS_FILE = "_SUCCESS"

CLAIMED_LINK = "claimed"
"""In a launcher's private folder: leads to the output folder, once its master has made that ready."""


def checkpoint_file(output: Path, iteration: int) -> Path:
    return output / CHECKPOINTS_FOLDER / f"iteration-{iteration:08}.safetensors"


def checkpoint_iteration(name: str) -> int | None:
    return int(match[1]) if (match := re.fullmatch(r"iteration-([0-9]+)\.safetensors", name)) else None


def checkpoint_files(output: Path) -> list[tuple[int, Path]]:
    """By their iteration, the oldest first."""
    paths = (output / CHECKPOINTS_FOLDER).glob("*")
    return sorted((found, path) for path in paths if (found := checkpoint_iteration(path.name)) is not None)
