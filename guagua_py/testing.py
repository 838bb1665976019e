"""For a program's unit tests and debugger: runs it in this process, and checks that it is pure."""

import copy
import hashlib
import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from guagua_py.api import Call, Result, read_call
from guagua_py.data.files.splits import ShardPlan
from guagua_py.errors import GuaguaError, explain
from guagua_py.launch.start import run_here
from guagua_py.program import Program
from guagua_py.runtime.in_process import InProcessRounds
from guagua_py.runtime.master.driver import Driver
from guagua_py.runtime.master.lifecycle import plan_job
from guagua_py.runtime.master.progress_listener import ProgressListener
from guagua_py.runtime.output.checkpoints import JobProgress
from guagua_py.runtime.output.folder import OutputFolder
from guagua_py.runtime.protocol.pickling import ship
from guagua_py.runtime.protocol.rounds import Effects, Request
from guagua_py.runtime.protocol.shared_values import SharedValue
from guagua_py.serialization import values

__all__ = ["check_program", "run"]

_CHECKED_ITERATIONS, _WANTED_SHARDS = 5, 4


def run(job: Any = None, /, *, data: Any = None, overwrite: bool = False, **settings: Any) -> Result:
    """Like `guagua_py.run` and with the same results, but on this thread, where breakpoints work."""
    with read_call(job, data, settings) as call:
        program = call.program()
        return call.result(
            run_here(program, plan_job(program, call.job), call.private_dir, overwrite), program
        )


def check_program(program: Any, job: Any = None, /, *, data: Any = None, **settings: Any) -> None:
    """Raises AssertionError if the program's states would depend on its workers or on a crash.

    It takes what `run` takes. Unless they say otherwise, it runs 5 iterations on about 4 shards.
    """
    settings = {"iterations": _CHECKED_ITERATIONS, **settings, "program": program, "output": None}
    with read_call(job, data, settings) as call:
        if not call.job.input.shard_bytes:
            size = sum(shard.size for shard in plan_job(call.program(), call.job))
            call = replace(
                call,
                job=replace(call.job, input=replace(call.job.input, shard_bytes=-(-size // _WANTED_SHARDS))),
            )
        history: list[JobProgress] = []
        expected = _states(
            call, InProcessRounds, keep=lambda progress: history.append(copy.deepcopy(progress))
        )
        for shards, trial, cause in _TRIALS:
            _compare(expected, lambda shards=shards: _states(call, shards), trial, cause)  # type: ignore[misc]
        for progress in history[:_CHECKED_ITERATIONS]:
            _compare(
                expected,
                lambda at=progress: expected[: at.iteration] + _states(call, InProcessRounds, at),  # type: ignore[misc]
                f"resumed after iteration {progress.iteration}",
                "keep all that the master remembers in the state or the schema, not on self",
            )


class _Repeating(InProcessRounds):
    def round(self, request: Request) -> tuple[Any, Effects]:
        super().round(request)
        return super().round(request)


class _Forgetting(InProcessRounds):
    def round(self, request: Request) -> tuple[Any, Effects]:
        self.holder.drop_caches()
        return super().round(request)


class _Moving(InProcessRounds):
    """Each round finds the shards on a new worker, which takes them in the opposite order."""

    def __init__(self, program: Program, shards: Sequence[ShardPlan]) -> None:
        super().__init__(program, shards)
        self._shipped, self._shards = ship(program), shards
        self._schemas: list[Any] = []
        self._shared: list[SharedValue] = []

    def share_value(self, shared: SharedValue) -> None:
        self._shared.append(shared)

    def share_schema(self, schema: Any) -> None:
        self._schemas = [schema]

    def round(self, request: Request) -> tuple[Any, Effects]:
        worker = InProcessRounds(pickle.loads(self._shipped), self._shards[::-1])
        for shared in self._shared:
            worker.share_value(shared)
        for schema in self._schemas:
            worker.share_schema(schema)
        return worker.round(request)


_TRIALS: list[tuple[type[InProcessRounds], str, str]] = [
    (
        InProcessRounds,
        "run a second time",
        "draw random numbers from context.random, and keep clocks out of the state",
    ),
    (_Repeating, "its computes are repeated", "compute must change neither its data, its state nor self"),
    (_Forgetting, "its caches are dropped", "context.cache may hold only what data and state can rebuild"),
    (
        _Moving,
        "its shards move to another worker",
        "worker hooks must leave self, the data and the state as they are",
    ),
]


def _states(
    call: Call,
    shards: type[InProcessRounds],
    resumed: JobProgress | None = None,
    keep: Callable[[JobProgress], None] = lambda _: None,
) -> list[str]:
    """A digest of the state at the start, and after each iteration."""
    program, digests = call.program(), []
    if program is call.code.get(call.job.program):
        program = copy.deepcopy(program)
    plans = plan_job(program, replace(call.job, output=str(call.private_dir)))

    def note(progress: JobProgress) -> None:
        keep(progress)
        content = [progress.state, [shared.digest for shared in progress.shared]]
        digests.append(hashlib.sha256(b"".join(values.encode(content))).hexdigest())

    rounds = shards(pickle.loads(ship(program)), plans)
    Driver(program, rounds, OutputFolder(call.private_dir), ProgressListener(), time.time()).run(
        resumed, note
    )
    return digests


def _compare(expected: list[str], states: Callable[[], list[str]], trial: str, cause: str) -> None:
    try:
        found = states()
    except (GuaguaError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise AssertionError(f"the program fails when {trial}: {explain(error)}; {cause}") from error
    for iteration, (wanted, digest) in enumerate(zip_longest(expected, found)):
        if wanted != digest:
            where = f"after iteration {iteration}" if iteration else "at the start"
            raise AssertionError(f"the program's state {where} differs when {trial}; {cause}")
