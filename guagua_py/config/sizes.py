"""Sizes in bytes, as people write and read them."""

import re

SMALLEST_DEFAULT_SHARD_BYTES = 4 << 20

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?b?)|b?)", re.IGNORECASE)


def parse_size(text: str) -> int:
    """`MB` is decimal. `MiB` is binary, and so is a bare `m`, as in Hadoop and the JVM."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise ValueError("write a size like 64MiB or 2GB")
    number, prefix, suffix = match.groups("")
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return int(float(number) * (1000 if suffix.lower() == "b" else 1024) ** power)


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.4g} {unit}" if size >= 100 else f"{size:.3g} {unit}"
        size /= 1024
    return f"{size:,.1f} TiB"
