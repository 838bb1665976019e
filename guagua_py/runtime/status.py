"""Where a job stands: the master writes it down each second, and anyone can read it."""

import fcntl
import json
import os
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from guagua_py.errors import ConfigError
from guagua_py.filenames import LOCK_FILE, STATUS_FILE, SUCCESS_FILE, checkpoint_files

FORMAT_VERSION = 1


class StatusFile:
    def __init__(self, folder: Path, iterations: int) -> None:
        self._folder = folder
        self.current: dict[str, Any] = {
            "version": FORMAT_VERSION,
            "status": "running",
            "master": {"host": socket.gethostname(), "pid": os.getpid()},
            "iteration": 0,
            "iterations": iterations,
        }

    def update(self, **entries: Any) -> None:
        self.current = self.current | entries | {"updated": time.time()}
        scratch = self._folder / f".{STATUS_FILE}.partial"
        with suppress(OSError):  # on a full disk, the files that matter raise the alarm
            scratch.write_text(json.dumps(self.current))
            scratch.replace(self._folder / STATUS_FILE)


def recorded_status(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / STATUS_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def read_status(folder: Path) -> dict[str, Any]:
    """`status` is running, done, failed, interrupted, or dead for a master that left no word."""
    is_running, status = _is_locked(folder), recorded_status(folder)
    if not status:
        raise ConfigError(f"{folder} is not a job's output folder: it has no {STATUS_FILE}")
    if status["status"] == "running" and not is_running:
        status["status"] = "done" if (folder / SUCCESS_FILE).exists() else "dead"
    return status | {
        "checkpoint": max((iteration for iteration, _ in checkpoint_files(folder)), default=None)
    }


def _is_locked(folder: Path) -> bool:
    try:
        with open(folder / LOCK_FILE) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except OSError:
        return True
    return False
