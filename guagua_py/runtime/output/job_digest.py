"""What decides a job's results: its settings and its files. A resume must find both unchanged."""

import datetime
import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from guagua_py.config.job import DEFAULTS, Job
from guagua_py.config.keys import KEYS
from guagua_py.data.files.splits import ShardPlan
from guagua_py.errors import listing

Record: TypeAlias = dict[str, Any]

_BESIDE_THE_RESULTS = ("version", "output", "memory.", "cache.", "cluster.", "checkpoint.")
HOW_LONG = ("iterations", "stop.seconds")


def settings_of(job: Job) -> dict[str, Any]:
    settings = {
        key: job.value(key) for key in KEYS if not key.startswith(_BESIDE_THE_RESULTS) and key != "params"
    }
    settings |= {f"params.{name}": value for name, value in job.params.items()}
    return dict(json.loads(json.dumps(settings, default=str)))


def record_of(job: Job, shards: Sequence[ShardPlan]) -> Record:
    files = {
        split.file.uri: [split.file.size, split.file.modified_ns]
        for shard in shards
        for split in shard.splits
    }
    return {"settings": settings_of(job), "files": files}


def digest_of(record: Record) -> str:
    """Equal where a worker's loaded shards are still right, so it covers a program's own file too."""
    settings = {key: value for key, value in record["settings"].items() if key not in HOW_LONG}
    digest = hashlib.sha256(json.dumps([settings, record["files"]]).encode())
    if ".py:" in settings["program"]:
        with suppress(OSError):
            digest.update(Path(settings["program"].rpartition(":")[0]).read_bytes())
    return digest.hexdigest()


def changes(before: Record, now: Record) -> str:
    """In words; empty where a resume is sound."""
    # A key that a later release added was at its default.
    old, new = settings_of(DEFAULTS) | before["settings"], now["settings"]
    found = [
        f"{key} was {json.dumps(old.get(key))} and is now {json.dumps(new.get(key))}"
        for key in dict.fromkeys([*new, *before["settings"]])
        if key not in HOW_LONG
        and json.dumps(old.get(key), sort_keys=True) != json.dumps(new.get(key), sort_keys=True)
    ]
    for uri in sorted(before["files"].keys() | now["files"].keys()) if not found else ():
        match before["files"].get(uri), now["files"].get(uri):
            case None, _:
                found.append(f"{uri} is new")
            case _, None:
                found.append(f"{uri} is gone")
            case [size, _], [size_now, _] if size != size_now:
                found.append(f"{uri} had {size:,} bytes and has {size_now:,}")
            case [_, modified], [_, modified_now] if modified != modified_now:
                when = datetime.datetime.fromtimestamp(modified_now / 1e9)
                found.append(f"{uri} was written again at {when:%Y-%m-%d %H:%M:%S}")
    return listing(found, 5)
