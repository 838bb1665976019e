"""A worker's hooks get a context for one shard and one round."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.config.job import Job
from guagua_py.errors import JobError
from guagua_py.filenames import ATTEMPTS_FOLDER
from guagua_py.runtime.base_context import BaseContext
from guagua_py.runtime.protocol.rounds import Effects, Request
from guagua_py.runtime.protocol.shared_values import SharedValues
from guagua_py.storage import store_for
from guagua_py.storage.atomic import writing


class ShardContext(BaseContext):
    """This class implements `program.WorkerContext`, and collects the hook's side effects in `effects`."""

    def __init__(
        self,
        job: Job,
        request: Request,
        shard: int,
        cache: dict[str, Any],
        shared: SharedValues,
        sums: dict[str, Array] | None = None,
    ) -> None:
        self._sums = sums
        self.settings = job
        self.iteration = request.iteration
        self.shard = shard
        self.cache = cache
        self.shared = shared
        self.effects: Effects = {}
        self._seed_key = (request.iteration, request.ordinal, shard)

    def halt(self, *_: object) -> None:
        raise JobError("only the master halts a job; a shard can call context.vote_to_halt()")

    def sums(self, name: str, shape: int | tuple[int, ...]) -> Array:
        if self._sums is None:
            raise JobError("context.sums belongs to a round, so it is not there while a shard loads")
        shape = shape if isinstance(shape, tuple) else (shape,)
        if name not in self._sums:
            self._sums[name] = np.zeros(shape, np.int64)
        sums = self._sums[name]
        if sums.shape != shape:
            raise JobError(f"the sums {name!r} have the shape {sums.shape} on another shard, not {shape}")
        return sums

    def vote_to_halt(self) -> None:
        self.effects["votes"] = 1

    @contextmanager
    def open(self, name: str, mode: str = "w") -> Iterator[IO[Any]]:
        """Write under a temporary name. The master renames the file if this shard's result counts."""
        if mode not in ("w", "wb"):
            raise JobError(f"context.open writes a new file, so its mode is 'w' or 'wb', not {mode!r}")
        attempt = secrets.token_hex(12)
        address = f"{self.settings.output}/{ATTEMPTS_FOLDER}/{attempt}"
        with _local_path_for(address) as path, writing(path):
            path.parent.mkdir(exist_ok=True)
            with _create(path, mode) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
        files = self.effects.setdefault("files", {})
        files[f"{self.shard}/{name}"] = attempt

    def _counts(self) -> dict[str, int]:
        return self.effects.setdefault("counters", {})


@contextmanager
def _local_path_for(address: str) -> Iterator[Path]:
    """Give a local path to write to. For a remote address, the file is uploaded afterwards."""
    store = store_for(address)
    if store.is_local:
        yield Path(address)
        return
    with TemporaryDirectory() as folder:
        path = Path(folder, "attempt")
        yield path
        store.write(address, path)


def _create(path: Path, mode: str) -> IO[Any]:
    if mode == "wb":
        return open(path, "wb")
    return open(path, "w", encoding="utf-8", newline="")
