"""Hive partitions are folders such as dt=2026-01-01, whose names give a value to all the rows below."""

import re
from urllib.parse import unquote

_PARTITION_FOLDER = re.compile(r"/([^/=]+)=([^/]*)(?=/)")
_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_values(uri: str) -> dict[str, str | None]:
    """Return the partition columns of a file, by name. None is a missing value."""
    text = uri.encode(errors="surrogateescape").decode(
        errors="backslashreplace"
    )  # a folder's name need not be UTF-8
    return {unquote(name): _decode(value) for name, value in _PARTITION_FOLDER.findall(text)}


def is_partition_folder(name: str) -> bool:
    return bool(partition_values(f"/{name}/"))


def _decode(value: str) -> str | None:
    return None if value == _NULL else unquote(value)
