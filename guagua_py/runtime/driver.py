"""The course of a job: the program's master hooks, with a round between each two."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from guagua_py.errors import JobError
from guagua_py.program import Program, WorkerContext
from guagua_py.runtime.observer import Observer
from guagua_py.runtime.output import OutputFolder
from guagua_py.runtime.values import plain


class Rounds(Protocol):
    def round(self, iteration: int, method: str = "", message: Any = None, combine: str = "") -> Any: ...

    def share_schema(self, schema: Any) -> None: ...


@dataclass(frozen=True)
class Outcome:
    state: Any
    summary: dict[str, Any]


class _Context:
    def __init__(self, program: Program, rounds: Rounds, output: OutputFolder) -> None:
        self._program, self._rounds, self._output = program, rounds, output
        self.iteration = 0
        self.metrics: dict[str, Any] = {}

    def round(
        self,
        compute: Callable[[Any, Any, WorkerContext], Any],
        message: Any = None,
        combine: Callable[[Any, Any], Any] | None = None,
    ) -> Any:
        message = plain(message, "the round's message")
        return self._rounds.round(
            self.iteration, self._name(compute), message, self._name(combine) if combine else ""
        )

    def report(self, **metrics: float | None) -> None:
        self.metrics |= plain(metrics, "the reported metrics")

    def save(self, name: str, content: bytes) -> None:
        self._output.write(name, content)

    def _name(self, method: Callable[..., Any]) -> str:
        name = getattr(method, "__name__", "")
        if getattr(self._program, name, None) != method:
            raise JobError(f"a round runs methods of the program, such as self.count; {method!r} is none")
        return name


def drive(
    program: Program, rounds: Rounds, output: OutputFolder, observer: Observer, started_at: float
) -> Outcome:
    iterations = program.job.iterations
    context = _Context(program, rounds, output)
    rounds.round(0)
    program.schema = plain(program.survey(context), "the schema")
    rounds.share_schema(program.schema)
    rounds.round(0)
    load_seconds = time.time() - started_at

    state = plain(program.start(), "the state from start")
    durations = []
    for iteration in range(1, iterations + 1):
        began = time.perf_counter()
        context.iteration, context.metrics = iteration, {}
        total = context.round(program.compute, program.broadcast(state), program.combine)
        state = plain(program.update(state, total, context), "the state from update")
        del total  # a large one should not stay beside the next
        durations.append(time.perf_counter() - began)
        metrics = {"iteration": iteration, **context.metrics, "seconds": round(durations[-1], 6)}
        output.add_metrics(metrics)
        observer.iterated(metrics, iterations)

    summary = {
        "iterations": iterations,
        **plain(program.finish(state, context) or {}, "the summary from finish"),
        "load_seconds": round(load_seconds, 3),
        "iteration_seconds": round(statistics.median(durations), 6) if durations else None,
    }
    return Outcome(state, summary)
