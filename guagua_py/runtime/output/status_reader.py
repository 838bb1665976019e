"""What `guagua status` finds in an output folder, local or remote."""

import fcntl
import json
import posixpath
from pathlib import Path
from typing import Any

from guagua_py import filenames as names
from guagua_py.errors import ConfigError
from guagua_py.runtime.output.remote_mirror import local_copy
from guagua_py.runtime.output.status import recorded_status
from guagua_py.storage import remote

_REMOTE_QUIET_S = 30


def read_status(address: str) -> dict[str, Any]:
    """`status` is running, done, failed, interrupted, or dead for a master that left no word."""
    folder = local_copy(address) if remote.is_remote(address) else Path(address)
    is_running, status = _is_locked(folder), recorded_status(folder)
    checkpoints = [iteration for iteration, _ in names.checkpoint_files(folder)]
    if remote.is_remote(address) and not status:  # its master is, or was, on another host
        is_running = True
        try:
            status = json.loads(remote.read_small(f"{address}/{names.STATUS_FILE}") or b"") | {
                "quiet_s": _REMOTE_QUIET_S
            }
        except (ValueError, TypeError):
            status = {}
        listed = (
            posixpath.basename(entry.path)
            for entry in remote.children(f"{address}/{names.CHECKPOINTS_FOLDER}")
        )
        checkpoints = [found for name in listed if (found := names.checkpoint_iteration(name)) is not None]
    if not status:
        raise ConfigError(f"{address} is not a job's output folder: it has no {names.STATUS_FILE}")
    if status["status"] == "running" and not is_running:
        status["status"] = "done" if (folder / names.SUCCESS_FILE).exists() else "dead"
    return status | {"checkpoint": max(checkpoints, default=None)}


def _is_locked(folder: Path) -> bool:
    try:
        with open(folder / names.LOCK_FILE) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except OSError:
        return True
    return False
