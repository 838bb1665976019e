"""Pieces of text that several commands print."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def figures(metrics: Mapping[str, Any]) -> str:
    """A line of metrics.jsonl, in short."""
    return "  ".join(
        f"{name.removesuffix('_error')} {value:.5g}"
        for name, value in metrics.items()
        if name != "iteration" and not name.endswith("seconds") and isinstance(value, int | float)
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
