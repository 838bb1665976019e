"""What the master knows about its workers beside their shards: hosts, fingerprints, memory and logs."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from guagua_py.data.files.splits import ShardPlan
from guagua_py.runtime.master.progress_listener import ProgressListener
from guagua_py.runtime.output.folder import OutputFolder
from guagua_py.runtime.protocol.guagua_pb2 import Hello, Progress, Result, Setup

log = logging.getLogger(__name__)


@dataclass
class Member:
    host: str
    pid: int
    kept: tuple[int, ...]
    """The shards that it brought."""
    shared_digests: Sequence[str] = ()
    memory_bytes: int = 0
    spilled_bytes: int = 0
    peak_bytes: int = 0
    cached_shards: int = 0
    load_seconds: float = 0
    compute_seconds: float = 0


class WorkerRegistry:
    def __init__(
        self, output: OutputFolder, observer: ProgressListener, shards: Sequence[ShardPlan], stamp: str
    ) -> None:
        """Shards that were loaded under the same `stamp` hold the same rows."""
        self.members: dict[int, Member] = {}
        self.fingerprints: dict[str, str] = {}
        """Who first had each."""
        self.lost = 0
        self._on_host: Counter[str] = Counter()
        self._output, self._observer, self._stamp = output, observer, stamp
        self._warnings: set[str] = set()
        self._read_bytes = [0] * len(shards)
        self._read_total, self._input_bytes = 0, sum(shard.size for shard in shards)
        self._sizes = [shard.size for shard in shards]

    def add(self, worker: int, hello: Hello, has_schema: bool) -> tuple[int, ...]:
        """The shards that it may keep. Prepared ones are of no use to a survey that starts again."""
        is_usable = hello.stamp == self._stamp and (has_schema or not hello.has_schema)
        kept = tuple(shard for shard in hello.shards if shard < len(self._sizes)) if is_usable else ()
        self.members[worker] = Member(hello.host, hello.pid, kept)
        self._on_host[hello.host] += 1
        log.info(f"{self.name(worker)} joined" + (f" with {len(kept)} loaded shards" if kept else ""))
        for shard in kept:
            self.note_progress(Progress(shard=shard, read_bytes=self._sizes[shard]))
        return kept

    def setup_for(self, worker: int) -> Setup:
        member = self.members[worker]
        return Setup(
            worker=worker,
            workers_on_host=self._on_host[member.host],
            shard_count=len(self._sizes),
            stamp=self._stamp,
            keep=member.kept,
        )

    def lose(self, worker: int, reason: str) -> None:
        log.warning(f"{self.name(worker)} was lost: {reason}; its shards move")
        self._on_host[self.members.pop(worker).host] -= 1
        self.lost += 1

    def release(self, worker: int) -> None:
        log.info(f"{self.name(worker)} has drained and left")
        self._on_host[self.members.pop(worker).host] -= 1

    def name(self, worker: int) -> str:
        return f"worker {worker} (pid {self.members[worker].pid} on {self.members[worker].host})"

    def note_progress(self, progress: Progress) -> None:
        if gained := max(0, progress.read_bytes - self._read_bytes[progress.shard]):
            self._read_bytes[progress.shard] += gained
            self._read_total += gained
            self._observer.loading(self._read_total, self._input_bytes)

    def note_usage(self, worker: int, result: Result) -> None:
        member = self.members[worker]
        member.memory_bytes, member.spilled_bytes = result.memory_bytes, result.spilled_bytes
        member.load_seconds, member.cached_shards = result.load_seconds, result.cached_shards
        member.compute_seconds += result.seconds
        member.peak_bytes = max(member.peak_bytes, result.peak_bytes)

    def usage(self) -> list[dict[str, Any]]:
        return [
            {
                "worker": worker,
                "host": each.host,
                "pid": each.pid,
                "load_seconds": round(each.load_seconds, 3),
                "compute_seconds": round(each.compute_seconds, 3),
                "cached_shards": each.cached_shards,
                "memory_bytes": each.memory_bytes,
                "spilled_bytes": each.spilled_bytes,
                "peak_memory_bytes": each.peak_bytes,
            }
            for worker, each in sorted(self.members.items())
        ]

    def note_fingerprint(self, worker: int, fingerprint: str) -> None:
        if self.fingerprints and fingerprint not in self.fingerprints:
            usual, first = next(iter(self.fingerprints.items()))
            log.warning(
                f"{self.name(worker)} computes with {fingerprint}, but {first} with {usual}; "
                "the model's last bits will depend on which holds a shard, so install alike on both"
            )
        self.fingerprints.setdefault(fingerprint, f"worker {worker}")

    def note_log(self, worker: int, level: int, text: str) -> None:
        self._output.log(f"worker-{worker}", text)
        if level == logging.WARNING and text not in self._warnings:
            self._warnings.add(text)
            log.warning(f"worker {worker}: {text}")
