"""What the master knows about its workers beside their shards: hosts, fingerprints, memory and logs."""

import logging
from collections import Counter
from dataclasses import dataclass

from guagua_py.runtime.guagua_pb2 import Hello, Result
from guagua_py.runtime.output import OutputFolder

log = logging.getLogger(__name__)


@dataclass
class Member:
    host: str
    pid: int
    memory_bytes: int = 0
    spilled_bytes: int = 0
    peak_bytes: int = 0
    load_seconds: float = 0
    compute_seconds: float = 0


class Roster:
    def __init__(self, output: OutputFolder) -> None:
        self.members: dict[int, Member] = {}
        self.fingerprints: dict[str, int] = {}
        """The first worker that had each."""
        self.lost = 0
        self._on_host: Counter[str] = Counter()
        self._output = output
        self._warnings: set[str] = set()

    def add(self, worker: int, hello: Hello) -> None:
        self.members[worker] = Member(hello.host, hello.pid)
        self._on_host[hello.host] += 1
        log.info(f"{self.name(worker)} joined")

    def remove(self, worker: int, reason: str) -> None:
        log.warning(f"{self.name(worker)} was lost: {reason}; its shards move")
        self._on_host[self.members.pop(worker).host] -= 1
        self.lost += 1

    def name(self, worker: int) -> str:
        return f"worker {worker} (pid {self.members[worker].pid} on {self.members[worker].host})"

    def note_usage(self, worker: int, result: Result) -> None:
        member = self.members[worker]
        member.memory_bytes, member.spilled_bytes = result.memory_bytes, result.spilled_bytes
        member.load_seconds, member.compute_seconds = result.load_seconds, result.compute_seconds
        member.peak_bytes = max(member.peak_bytes, result.peak_bytes)

    def usage(self) -> list[dict[str, object]]:
        return [
            {
                "worker": worker,
                "host": each.host,
                "load_seconds": round(each.load_seconds, 3),
                "compute_seconds": round(each.compute_seconds, 3),
                "peak_memory_bytes": each.peak_bytes,
            }
            for worker, each in sorted(self.members.items())
        ]

    def sharing_host(self, worker: int) -> int:
        return self._on_host[self.members[worker].host]

    def note_fingerprint(self, worker: int, fingerprint: str) -> None:
        if self.fingerprints and fingerprint not in self.fingerprints:
            usual, first = next(iter(self.fingerprints.items()))
            log.warning(
                f"{self.name(worker)} computes with {fingerprint}, but worker {first} with {usual}; "
                "the model's last bits will depend on which holds a shard, so install alike on both"
            )
        self.fingerprints.setdefault(fingerprint, worker)

    def note_log(self, worker: int, level: int, text: str) -> None:
        self._output.log(f"worker-{worker}", text)
        if level == logging.WARNING and text not in self._warnings:
            self._warnings.add(text)
            log.warning(f"worker {worker}: {text}")
