"""The text that `guagua status` prints."""

import posixpath
import shlex
import time
from collections.abc import Mapping
from typing import Any

from guagua_py.cli.text import aligned, figures
from guagua_py.config.sizes import format_size
from guagua_py.filenames import JOB_FILE

_QUIET_S, _MOST_WORKERS = 5, 50


def status_text(status: Mapping[str, Any], folder: str) -> str:
    master, state = f"pid {status['master']['pid']} on {status['master']['host']}", status["status"]
    told = {
        "running": f"running (master {master})",
        "dead": f"dead: its master ({master}) ended without a word",
        "failed": f"failed: {status.get('error')}",
    }
    lines = [
        ("status", told.get(state, state)),
        (
            "iteration",
            f"{status['iteration']} of {status['iterations']}  {figures(status.get('metrics', {}))}",
        ),
        ("checkpoint", "none" if status["checkpoint"] is None else f"after iteration {status['checkpoint']}"),
    ]
    if state in ("dead", "interrupted") or (state == "failed" and status["checkpoint"]):
        command = "run" if status.get("has_own_workers", True) else "master"
        lines += [("to go on", f"guagua {command} {shlex.quote(posixpath.join(folder, JOB_FILE))} --resume")]
    if state != "running" or "round" not in status:
        return "\n".join(aligned(lines))
    waiting = (
        f"{status['shards_done']} of {status['shards']} shards are in; {status['waiting_for'] or 'merging'}"
    )
    if (quiet_s := time.time() - status["updated"]) > status.get("quiet_s", _QUIET_S):
        waiting = f"waiting for the master, which is busy in a hook or hung (silent for {quiet_s:.0f} s)"
    lines += [("round", f"{status['round']} ({status['round_of']}): {waiting}")]
    lines += [
        (name.replace("_", " "), str(status[name]))
        for name in ("lost_workers", "moved_shards")
        if status[name]
    ]
    workers = [
        (
            str(worker["worker"]),
            repr(worker["host"])[1:-1],
            str(worker["pid"]),
            str(worker["shards"]),
            format_size(worker["memory_bytes"]),
            format_size(worker["spilled_bytes"]),
            "draining" if worker["draining"] else f"loading {worker['loading']}" if worker["loading"] else "",
        )
        for worker in status["workers"][:_MOST_WORKERS]
    ]
    table = (
        ["", *aligned([("worker", "host", "pid", "shards", "in memory", "on disk", ""), *workers])]
        if workers
        else []
    )
    more = [f"… {len(status['workers']) - _MOST_WORKERS} more; --json has all"] * (
        len(status["workers"]) > _MOST_WORKERS
    )
    return "\n".join([*aligned(lines), *table, *more])
