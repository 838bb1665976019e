"""Where a job stands: the master writes it down each second, and anyone can read it."""

import json
import os
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from guagua_py.filenames import STATUS_FILE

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
