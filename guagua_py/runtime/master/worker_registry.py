"""The registry keeps the master's records of its workers: their hosts, usage, fingerprints and logs."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from guagua_py.data.files.splits import ShardPlan
from guagua_py.runtime.master.cluster_status import WorkerUsage
from guagua_py.runtime.master.progress_listener import ProgressListener
from guagua_py.runtime.output.folder import OutputFolder
from guagua_py.runtime.protocol import guagua_pb2 as pb
from guagua_py.runtime.protocol.shared_values import SharedValue, count_in_common

log = logging.getLogger(__name__)


@dataclass
class _RegisteredWorker:
    host: str
    pid: int
    kept_shards: tuple[int, ...]
    """The worker brought these shards, and the shared values with these digests, when it joined."""
    shared_digests: Sequence[str]
    memory_bytes: int = 0
    spilled_bytes: int = 0
    peak_bytes: int = 0
    sent_bytes: int = 0
    cached_shards: int = 0
    load_seconds: float = 0
    compute_seconds: float = 0


class WorkerRegistry:
    """Workers are known by number. Shards that were loaded under the same `job_digest` hold the same rows."""

    def __init__(
        self, output: OutputFolder, listener: ProgressListener, shards: Sequence[ShardPlan], job_digest: str
    ) -> None:
        self._output = output
        self._listener = listener
        self._job_digest = job_digest
        self._workers: dict[int, _RegisteredWorker] = {}
        self._workers_on_host: Counter[str] = Counter()
        self._shown_warnings: set[str] = set()
        self._shard_sizes = [shard.size for shard in shards]
        self._input_bytes = sum(self._shard_sizes)
        self._read_bytes = [0] * len(shards)
        self._total_read_bytes = 0
        self.fingerprints: dict[str, str] = {}
        """This maps each fingerprint to the name of the first worker that had it."""
        self.lost_workers = 0

    def __contains__(self, worker: int) -> bool:
        return worker in self._workers

    def add(
        self, worker: int, hello: pb.Hello, shared_digests: Sequence[str], job_has_schema: bool
    ) -> tuple[int, ...]:
        """Register a worker, and return those of its loaded shards that it may keep."""
        kept = self._usable_shards(hello, job_has_schema)
        self._workers[worker] = _RegisteredWorker(hello.host, hello.pid, kept, shared_digests)
        self._workers_on_host[hello.host] += 1
        brought = f" with {len(kept)} loaded shards" if kept else ""
        log.info(f"{self.name(worker)} joined{brought}")
        for shard in kept:
            self.record_progress(shard, self._shard_sizes[shard])
        return kept

    def setup_command(self, worker: int, shared: Sequence[SharedValue]) -> pb.SetupCommand:
        """Return the command that sets a worker up. `shared` holds the master's shared values."""
        registered = self._workers[worker]
        kept_values = count_in_common(shared, registered.shared_digests)
        if kept_values:
            log.info(f"{self.name(worker)} kept {kept_values} shared values")
        return pb.SetupCommand(
            worker=worker,
            workers_on_host=self._workers_on_host[registered.host],
            shard_count=len(self._shard_sizes),
            job_digest=self._job_digest,
            keep_shards=registered.kept_shards,
            keep_shared_values=kept_values,
        )

    def remove_lost(self, worker: int, reason: str) -> None:
        log.warning(f"{self.name(worker)} was lost: {reason}; its shards move")
        self._remove(worker)
        self.lost_workers += 1

    def remove_drained(self, worker: int) -> None:
        log.info(f"{self.name(worker)} has drained and left")
        self._remove(worker)

    def name(self, worker: int) -> str:
        registered = self._workers[worker]
        return f"worker {worker} (pid {registered.pid} on {registered.host})"

    def record_progress(self, shard: int, read_bytes: int) -> None:
        """Tell the listener how far loading is. A shard that is read twice counts once."""
        new_bytes = read_bytes - self._read_bytes[shard]
        if new_bytes > 0:
            self._read_bytes[shard] = read_bytes
            self._total_read_bytes += new_bytes
            self._listener.loading(self._total_read_bytes, self._input_bytes)

    def record_usage(self, worker: int, result: pb.RoundResult, sent_bytes: int) -> None:
        registered = self._workers[worker]
        registered.sent_bytes += sent_bytes
        registered.memory_bytes = result.memory_bytes
        registered.spilled_bytes = result.spilled_bytes
        registered.peak_bytes = max(registered.peak_bytes, result.peak_bytes)
        registered.cached_shards = result.cached_shards
        registered.load_seconds = result.load_seconds
        registered.compute_seconds += result.seconds

    def usage(self) -> list[WorkerUsage]:
        return [
            WorkerUsage(
                worker=worker,
                host=registered.host,
                pid=registered.pid,
                load_seconds=round(registered.load_seconds, 3),
                compute_seconds=round(registered.compute_seconds, 3),
                cached_shards=registered.cached_shards,
                memory_bytes=registered.memory_bytes,
                spilled_bytes=registered.spilled_bytes,
                peak_memory_bytes=registered.peak_bytes,
                sent_bytes=registered.sent_bytes,
            )
            for worker, registered in sorted(self._workers.items())
        ]

    def record_fingerprint(self, worker: int, fingerprint: str) -> None:
        """Warn if this worker's arithmetic may differ from the first one's."""
        if self.fingerprints and fingerprint not in self.fingerprints:
            first_fingerprint, first_worker = next(iter(self.fingerprints.items()))
            log.warning(
                f"{self.name(worker)} computes with {fingerprint}, "
                f"but {first_worker} with {first_fingerprint}; "
                "the model's last bits will depend on which holds a shard, so install alike on both"
            )
        self.fingerprints.setdefault(fingerprint, f"worker {worker}")

    def record_log_line(self, worker: int, level: int, text: str) -> None:
        """Add to the worker's log file. Show a warning to the user too, but each text only once."""
        self._output.log(f"worker-{worker}", text)
        if level == logging.WARNING and text not in self._shown_warnings:
            self._shown_warnings.add(text)
            log.warning(f"worker {worker}: {text}")

    def _usable_shards(self, hello: pb.Hello, job_has_schema: bool) -> tuple[int, ...]:
        if hello.job_digest != self._job_digest:
            return ()
        if hello.has_schema and not job_has_schema:  # a survey that starts again cannot use prepared shards
            return ()
        return tuple(shard for shard in hello.shards if shard < len(self._shard_sizes))

    def _remove(self, worker: int) -> None:
        registered = self._workers.pop(worker)
        self._workers_on_host[registered.host] -= 1
