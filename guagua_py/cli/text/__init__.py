"""This package writes the text that the commands print. These helpers serve several of them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_TRIAL_COUNTS = {"trials_done", "trials"}


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield a line for each row, with the cells padded into columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = map(str.ljust, row, widths)
        yield "  ".join(cells).rstrip()


def short_metrics(metrics: Mapping[str, Any]) -> str:
    """Return the numbers in a line of metrics.jsonl, without the iteration and the times."""
    is_search = metrics.keys() >= _TRIAL_COUNTS
    unlisted = {"iteration", *_TRIAL_COUNTS} if is_search else {"iteration"}
    parts = []
    for name, value in metrics.items():
        is_metric = name not in unlisted and not name.endswith("seconds")
        if is_metric and isinstance(value, int | float):
            parts.append(f"{name.removesuffix('_error')} {value:.5g}")
    if is_search and metrics["trials"] != 1:
        parts.append(f"trials {metrics['trials_done']}/{metrics['trials']}")
    return "  ".join(parts)


def counted(count: int, noun: str) -> str:
    plural = "" if count == 1 else "s"
    return f"{count:,} {noun}{plural}"
