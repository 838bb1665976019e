"""metrics.jsonl grows line by line, so a crash or a full disk may have damaged some of its lines."""

import json
import logging
from typing import Any

from guagua_py.errors import listing
from guagua_py.filenames import METRICS_FILE

log = logging.getLogger(__name__)


def parse_metrics(content: bytes) -> list[dict[str, Any]]:
    """Return the sound lines, and warn of the others. A running job may be in the middle of the last one."""
    whole_lines = content.split(b"\n")[:-1]
    parsed = [parse_metrics_line(line) for line in whole_lines]
    damaged = [number for number, metrics in enumerate(parsed, 1) if metrics is None]
    if damaged:
        log.warning(f"{METRICS_FILE} is damaged in line {listing(damaged)}; the other lines are used")
    return [metrics for metrics in parsed if metrics is not None]


def parse_metrics_line(line: bytes) -> dict[str, Any] | None:
    """Return an iteration's metrics, or None if the line is damaged."""
    try:
        metrics = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if isinstance(metrics, dict) and isinstance(metrics.get("iteration"), int):
        return metrics
    return None
