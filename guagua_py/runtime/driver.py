"""The course of a job: the program's master hooks, with a round between each two."""

import inspect
import json
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from threadpoolctl import threadpool_limits

from guagua_py.data.stored import Stored
from guagua_py.data.values import plain
from guagua_py.errors import DataError
from guagua_py.filenames import MODEL_FILE
from guagua_py.program import Program
from guagua_py.runtime import stopping
from guagua_py.runtime.contexts import OnMaster
from guagua_py.runtime.observer import Observer
from guagua_py.runtime.output import OutputFolder
from guagua_py.runtime.rounds import END, ITERATE, READY, Request, Rounds

# Where the rounds' ordinals start, so that their seeds do not depend on what a resumed job skips.
_STARTING, _FINISHING = 1 << 30, 1 << 31


@dataclass
class Progress:
    """All that a job needs to go on, as plain values."""

    schema: Any
    state: Any
    iteration: int = 0
    counters: dict[str, int] = field(default_factory=dict)
    best: stopping.Best | None = None
    stopped: str | None = None


@dataclass(frozen=True)
class Outcome:
    state: Any
    summary: dict[str, Any]


class Driver:
    def __init__(
        self, program: Program, rounds: Rounds, output: OutputFolder, observer: Observer, started_at: float
    ) -> None:
        self._program, self._rounds, self._output, self._observer = program, rounds, output, observer
        self._job, self._started_at = program.job, started_at
        self._context = OnMaster(program, rounds, output)
        self._voters = 0
        self._durations: list[float] = []

    def run(
        self, resumed: Progress | None = None, on_progress: Callable[[Progress], None] = lambda _: None
    ) -> Outcome:
        # BLAS on several threads would make the master's last bits depend on its host.
        with threadpool_limits(1):
            progress = self._resume(resumed) if resumed else self._begin()
            load_seconds = time.time() - self._started_at
            on_progress(progress)
            while progress.iteration < self._job.iterations and not progress.stopped:
                self._iterate(progress)
                on_progress(progress)
            outcome = self._finish(progress)
        outcome.summary["load_seconds"] = round(load_seconds, 3)
        return outcome

    def _begin(self) -> Progress:
        program, context = self._program, self._context
        for interceptor in program.master_interceptors:
            interceptor.before_job(context)
        self._count_voters(context.ask(READY)[1])
        self._prepare(plain(program.survey(context), "the schema"))
        context.begin(0, _STARTING)
        state = program.start(context) if inspect.signature(program.start).parameters else program.start()
        return Progress(
            program.schema, plain(state, "the state from start"), 0, context.totals, None, context.halted
        )

    def _resume(self, progress: Progress) -> Progress:
        for interceptor in self._program.master_interceptors:
            interceptor.before_job(self._context)
        self._context.totals = progress.counters
        self._prepare(progress.schema)
        return progress

    def _prepare(self, schema: Any) -> None:
        self._program.schema = schema
        self._rounds.share_schema(schema)
        self._count_voters(self._rounds.round(Request(READY))[1])

    def _count_voters(self, effects: dict[str, Any]) -> None:
        self._voters = self._rounds.shard_count - effects.get("empty", 0)
        if not self._voters:
            raise DataError("the input has no rows: its lines are all blank")

    def _iterate(self, progress: Progress) -> None:
        program, context, stop = self._program, self._context, self._job.stop
        began = time.perf_counter()
        context.begin(progress.iteration + 1)
        for interceptor in program.master_interceptors:
            interceptor.before_iteration(progress.state, context)
        # `update` may change its state in place.
        before = plain(progress.state, "the state", copy=True) if stop.is_early else None
        total, effects = context.ask(ITERATE, program.broadcast(progress.state), "combine")
        progress.state = plain(program.update(progress.state, total, context), "the state from update")
        del total  # a large one should not stay beside the next
        for interceptor in reversed(program.master_interceptors):
            interceptor.after_iteration(progress.state, context)

        if effects.get("votes", 0) == self._voters:
            context.halt("every shard voted")
        if stop.is_early:
            progress.best = stopping.judged(progress.best, stop, context.metrics, context.iteration, before)
            if stopping.is_out_of_patience(progress.best, stop, context.iteration):
                context.halt("stop.patience")
        if stop.seconds and time.time() - self._started_at >= stop.seconds:
            context.halt("stop.seconds")
        progress.iteration, progress.stopped = context.iteration, context.halted
        self._durations.append(time.perf_counter() - began)
        line = {"iteration": context.iteration, **context.metrics, "seconds": round(self._durations[-1], 6)}
        self._output.add_metrics(line)
        self._observer.iterated(line, progress.iteration if progress.stopped else self._job.iterations)

    def _finish(self, progress: Progress) -> Outcome:
        program, context, best = self._program, self._context, progress.best
        state = best["state"] if best else progress.state
        context.begin(progress.iteration, _FINISHING)
        entries = plain(program.finish(state, context) or {}, "the summary from finish")
        if not self._output.has_model:
            self._output.write(MODEL_FILE, _as_model(program, state))
        context.ask(END, program.broadcast(state) if program.worker_interceptors else None)
        for interceptor in reversed(program.master_interceptors):
            interceptor.after_job(state, context)
        summary = {
            "iterations": progress.iteration,
            "stopped": progress.stopped if progress.iteration < self._job.iterations else None,
            **({"best": {key: best[key] for key in ("metric", "value", "iteration")}} if best else {}),
            **program.input_facts(),
            **entries,
            "counters": context.counters,
            "iteration_seconds": round(statistics.median(self._durations), 6) if self._durations else None,
        }
        return Outcome(state, summary)


def _as_model(program: Program, state: Any) -> bytes:
    def lasting(value: Any) -> Any:
        is_dict = isinstance(value, dict)
        return {key: item for key, item in value.items() if not key.startswith("_")} if is_dict else value

    job, predicts = program.job, type(program).predict is not Program.predict
    content = {
        "program": type(program).__name__ if ":" in job.program else job.program,
        "built_in": ":" not in job.program,
        "table": program.reads_tables,
        "dtype": job.model.dtype,
        "params": json.loads(json.dumps(job.params, default=str)) if predicts else {},
        "schema": lasting(program.schema),
        "state": lasting(state),
    }
    return Stored.of_value("program", content).to_bytes()
