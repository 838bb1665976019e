"""The `context` that hooks are given, on a shard and on the master."""

import operator
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from guagua_py.config.job import Job
from guagua_py.errors import JobError
from guagua_py.filenames import ATTEMPTS_FOLDER
from guagua_py.program import Program, WorkerContext, add_up
from guagua_py.runtime.protocol.rounds import Effects, Request, Rounds
from guagua_py.runtime.protocol.shared_values import SharedValue, SharedValues, reference_to
from guagua_py.serialization.values import plain
from guagua_py.storage import remote
from guagua_py.storage.atomic import writing

if TYPE_CHECKING:  # a worker has no use for the libraries behind it
    from guagua_py.runtime.output.folder import OutputFolder

_MASTER = (1 << 32) - 1  # stands in for a shard's number


class OnShard:
    def __init__(
        self, job: Job, request: Request, shard: int, cache: dict[str, Any], shared: Mapping[str, Any]
    ) -> None:
        self.shared = shared
        self.settings, self.iteration, self.shard, self.cache = job, request.iteration, shard, cache
        self.effects: Effects = {}
        self._ordinal = request.ordinal
        self._random: np.random.Generator | None = None

    @property
    def random(self) -> np.random.Generator:
        self._random = self._random or _generator(self.settings, self.iteration, self._ordinal, self.shard)
        return self._random

    def count(self, name: str, amount: int = 1) -> None:
        _count(self.effects.setdefault("counters", {}), name, amount)

    def halt(self, *_: object) -> None:
        raise JobError("only the master halts a job; a shard can call context.vote_to_halt()")

    def vote_to_halt(self) -> None:
        self.effects["votes"] = 1

    @contextmanager
    def open(self, name: str, mode: str = "w") -> Iterator[IO[Any]]:
        if mode not in ("w", "wb"):
            raise JobError(f"context.open writes a new file, so its mode is 'w' or 'wb', not {mode!r}")
        folder, extension = os.path.splitext(name)
        output = str(self.settings.output)
        with ExitStack() as stack:
            local = stack.enter_context(TemporaryDirectory()) if remote.is_remote(output) else output
            stack.enter_context(writing(attempt := Path(local, ATTEMPTS_FOLDER, secrets.token_hex(12))))
            attempt.parent.mkdir(exist_ok=True)
            with (
                open(attempt, "wb")
                if "b" in mode
                else open(attempt, "w", encoding="utf-8", newline="") as file
            ):
                yield file
                file.flush()
                os.fsync(file.fileno())
            if local != output:
                remote.write(f"{output}/{ATTEMPTS_FOLDER}/{attempt.name}", attempt)
        self.effects.setdefault("files", {})[f"{folder}/part-{self.shard:05}{extension}"] = attempt.name


class OnMaster:
    def __init__(self, program: Program, rounds: Rounds, output: "OutputFolder") -> None:
        self._program, self._rounds, self._output = program, rounds, output
        self.settings = program.job
        self.totals: dict[str, int] = {}
        self.halted: str | None = None
        self.shared = SharedValues()
        self.shared_so_far: list[SharedValue] = []
        self.begin(0)

    def begin(self, iteration: int, ordinal: int = 0) -> None:
        self.iteration, self._first_ordinal, self._ordinal = iteration, ordinal, ordinal
        self.metrics: dict[str, Any] = {}
        self._random: np.random.Generator | None = None

    @property
    def random(self) -> np.random.Generator:
        self._random = self._random or _generator(self.settings, self.iteration, self._first_ordinal, _MASTER)
        return self._random

    @property
    def counters(self) -> Mapping[str, int]:
        return dict(sorted(self.totals.items()))

    def count(self, name: str, amount: int = 1) -> None:
        _count(self.totals, name, amount)

    def round(
        self,
        compute: Callable[[Any, Any, WorkerContext], Any],
        message: Any = None,
        combine: Callable[[Any, Any], Any] | None = None,
    ) -> Any:
        return self.ask(self._name(compute), message, self._name(combine) if combine else "")[0]

    def ask(self, method: str, message: Any = None, combine: str = "") -> tuple[Any, Effects]:
        """A round, whose counters and files take effect."""
        self._ordinal += 1
        request = Request(
            method, plain(message, "the round's message"), combine, self.iteration, self._ordinal
        )
        total, effects = self._rounds.round(request)
        add_up(self.totals, effects.get("counters", {}))
        for name, attempt in effects.get("files", {}).items():
            self._output.publish(name, attempt)
        return total, effects

    def share(self, name: str, value: Any) -> Any:
        if not (isinstance(name, str) and name.isprintable()):
            raise JobError(f"share takes a name of printable text and a value, not the name {name!r}")
        shared = SharedValue.of(name, plain(value, f"the shared value {name!r}"))
        if name not in self.shared:
            self.add_shared(shared)
        elif self.shared.digest_of(name) != shared.digest:
            raise JobError(f"{name!r} is already shared, with another value; give each value its own name")
        return reference_to(name)

    def add_shared(self, shared: SharedValue) -> None:
        self.shared.add(shared.name, shared.decode(), shared.digest)
        self.shared_so_far.append(shared)
        self._rounds.share_value(shared)

    def report(self, **metrics: float | None) -> None:
        if taken := metrics.keys() & {"iteration", "seconds"}:
            raise JobError(f"report cannot set {min(taken)}, which every line has; choose another name")
        self.metrics |= plain(metrics, "the reported metrics")

    def save(self, name: str, content: bytes | str) -> None:
        self._output.write(name, content.encode() if isinstance(content, str) else content)

    def halt(self, reason: str = "halted") -> None:
        self.halted = self.halted or str(reason) or "halted"

    def _name(self, method: Callable[..., Any]) -> str:
        name = getattr(method, "__name__", "")
        if getattr(self._program, name, None) != method:
            raise JobError(
                "context.round takes methods of the program, to compute and to combine; "
                f"{name or method!r} is none"
            )
        return name


def _generator(job: Job, *coordinates: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(job.seed, spawn_key=coordinates)))


def _count(counters: dict[str, int], name: str, amount: int) -> None:
    """Whole numbers only, as their sum is the same in any order."""
    if not (isinstance(name, str) and hasattr(amount, "__index__")):
        raise JobError(f"count takes a name and a whole number, not {name!r} and {amount!r}")
    counters[name] = counters.get(name, 0) + operator.index(amount)
