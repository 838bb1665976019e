"""This module parses and formats sizes in bytes, as people write and read them."""

import re

SMALLEST_DEFAULT_SHARD_BYTES = 4 << 20

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?b?)|b?)", re.IGNORECASE)


def parse_size(text: str) -> int:
    """Return bytes. `MB` is decimal. `MiB` is binary, and so is a bare `m`, as in Hadoop and the JVM."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise ValueError("write a size like 64MiB or 2GB")
    number, prefix, suffix = match.groups("")
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    base = 1000 if suffix.lower() == "b" else 1024
    return int(float(number) * base**power)


def format_size(size: float) -> str:
    """Write bytes in the largest binary unit that fits, with three or four digits."""
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            digits = 4 if size >= 100 else 3
            return f"{size:.{digits}g} {unit}"
        size /= 1024
    return f"{size:,.1f} TiB"
