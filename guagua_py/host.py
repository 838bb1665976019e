"""The cores and memory that this process may use. A container's limits count, not just the machine's."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_ROOT = Path("/")


def memory_bytes(root: Path = _ROOT) -> int:
    limits = [psutil.virtual_memory().total]
    for folder in _cgroup_folders(root, "memory"):
        words = _words(folder / "memory.max") + _words(folder / "memory.limit_in_bytes")
        limits += [int(word) for word in words if word.isdigit()]
    return min(limits)


def peak_resident_bytes() -> int:
    """Of this process alone; getrusage would count the one that started it. 0 where it is unknown."""
    words = _words(_ROOT / "proc/self/status")
    return int(words[words.index("VmHWM:") + 1]) << 10 if "VmHWM:" in words else 0


def cores(root: Path = _ROOT) -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _cgroup_folders(root, "cpu"):
        for words in (
            _words(folder / "cpu.max"),
            _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us"),
        ):
            if len(words) == 2 and words[0].isdigit():
                limits.append(math.ceil(int(words[0]) / int(words[1])))
    return min(limits)


def _cgroup_folders(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroup (v1 or v2) and those above it, as any of them may set the limit."""
    for entry in _words(root / "proc/self/cgroup", "\n"):
        _, controllers, path = entry.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(path.lstrip("/"))
            yield from (mount / level for level in (group, *group.parents))


def _words(path: Path, separator: str | None = None) -> list[str]:
    try:
        return [word for word in path.read_text().split(separator) if word]
    except OSError:
        return []
