"""The course of a job: the program's master hooks, with a round between each two."""

import inspect
import logging
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from guagua_py.errors import DataError, JobError
from guagua_py.filenames import MODEL_FILE
from guagua_py.program import Program, add_up
from guagua_py.runtime.contexts import OnMaster
from guagua_py.runtime.master import early_stopping
from guagua_py.runtime.master.progress_listener import ProgressListener
from guagua_py.runtime.master.signals import Interrupts
from guagua_py.runtime.output.checkpoints import Checkpoints, JobProgress
from guagua_py.runtime.output.folder import RUN_ENTRIES, OutputFolder
from guagua_py.runtime.protocol.rounds import END, ITERATE, READY, Effects, Request, Rounds
from guagua_py.serialization.program_state import PROGRAM_STATE, program_state
from guagua_py.serialization.tensor_file import TensorFile
from guagua_py.serialization.values import plain

# Where the rounds' ordinals start, so that their seeds do not depend on what a resumed job skips.
_STARTING, _FINISHING = 1 << 30, 1 << 31

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    state: Any
    summary: dict[str, Any]


class Driver:
    def __init__(
        self,
        program: Program,
        rounds: Rounds,
        output: OutputFolder,
        observer: ProgressListener,
        started_at: float,
        checkpoints: Checkpoints | None = None,
        interrupts: Interrupts | None = None,
    ) -> None:
        self._program, self._rounds, self._output, self._observer = program, rounds, output, observer
        self._job, self._started_at = program.job, started_at
        self._checkpoints = checkpoints or Checkpoints(output, 0, {}, {})
        self._interrupts = interrupts or Interrupts()
        self._context = OnMaster(program, rounds, output)
        self._voters = 0
        self._durations: list[float] = []
        self._whole: JobProgress | None = None
        """The progress, whenever no hook may have changed half of it."""

    def run(
        self, resumed: JobProgress | None = None, on_progress: Callable[[JobProgress], None] = lambda _: None
    ) -> Outcome:
        try:
            # BLAS on several threads would make the master's last bits depend on its host.
            with threadpool_limits(1):
                progress = self._whole = self._begin(resumed)
                load_seconds = time.time() - self._started_at
                while True:
                    on_progress(progress)
                    if progress.iteration >= self._job.iterations or progress.stopped:
                        break
                    self._checkpoints.save_if_due(progress)
                    self._iterate(progress)
                self._checkpoints.save(progress)
                self._whole = None
                outcome = self._finish(progress)
        except BaseException:
            with suppress(JobError):  # the first error is the one to tell
                if self._whole:
                    self._checkpoints.save(self._whole)
                self._checkpoints.wait()
            raise
        self._checkpoints.wait()
        outcome.summary["load_seconds"] = round(load_seconds, 3)
        return outcome

    def _begin(self, progress: JobProgress | None) -> JobProgress:
        program, context = self._program, self._context
        self._checkpoints.begin(progress)
        for shared in progress.shared if progress else ():
            context.add_shared(shared)
        for interceptor in program.master_interceptors:
            interceptor.before_job(context)
        if not progress:
            self._count_voters(context.ask(READY)[1])
            schema = plain(program.survey(context), "the schema")
            progress = JobProgress(
                schema, dict(context.totals), stopped=context.halted, shared=tuple(context.shared_so_far)
            )
            # Prepared shards cannot be surveyed again, so the next master must find the schema.
            self._checkpoints.save(progress)
            self._checkpoints.wait()
        context.totals = dict(progress.counters)
        self._prepare(progress.schema)
        if not progress.has_started:
            context.begin(0, _STARTING)
            state = program.start(context) if inspect.signature(program.start).parameters else program.start()
            progress.state, progress.has_started = plain(state, "the state from start"), True
            progress.counters, progress.stopped = dict(context.totals), progress.stopped or context.halted
            progress.shared = tuple(context.shared_so_far)
        return progress

    def _prepare(self, schema: Any) -> None:
        self._program.schema = self._context.shared.resolve(schema)
        self._rounds.share_schema(schema)
        self._count_voters(self._rounds.round(Request(READY))[1])

    def _count_voters(self, effects: Effects) -> None:
        self._voters = self._rounds.shard_count - effects.get("empty", 0)
        if not self._voters:
            raise DataError("the input has no rows: its lines are all blank")

    def _iterate(self, progress: JobProgress) -> None:
        program, context, stop = self._program, self._context, self._job.stop
        began = time.perf_counter()
        context.begin(progress.iteration + 1)
        for interceptor in program.master_interceptors:
            interceptor.before_iteration(progress.state, context)
        # `update` may change its state in place.
        before = plain(progress.state, "the state", copy=True) if stop.is_early else None
        total, effects = context.ask(ITERATE, program.broadcast(progress.state), "combine")
        with self._interrupts.held():
            self._whole = None
            program._before_update(progress.state, total, context)
            state = program.update(progress.state, total, context)
            if state is None and progress.state is not None:
                raise JobError("update returned None; it must return the next state")
            progress.state = plain(state, "the state from update")
            del total  # a large one should not stay beside the next
            for interceptor in reversed(program.master_interceptors):
                interceptor.after_iteration(progress.state, context)
            self._conclude_iteration(progress, effects, before, began)
            self._whole = progress

    def _conclude_iteration(self, progress: JobProgress, effects: Effects, before: Any, began: float) -> None:
        context, stop = self._context, self._job.stop
        if dropped := effects.get("dropped"):
            context.report(dropped_shards=len(dropped))
            add_up(progress.dropped, dict.fromkeys(map(str, dropped), 1))
        if effects.get("votes", 0) == self._voters:
            context.halt("every shard voted")
        if stop.is_early:
            progress.best = early_stopping.judged(
                progress.best, stop, context.metrics, context.iteration, before
            )
            if early_stopping.is_out_of_patience(progress.best, stop, context.iteration):
                context.halt("stop.patience")
        if stop.seconds and time.time() - self._started_at >= stop.seconds:
            context.halt("stop.seconds")
        progress.iteration, progress.stopped = context.iteration, context.halted
        progress.counters = dict(context.totals)
        progress.shared = tuple(context.shared_so_far)
        self._durations.append(time.perf_counter() - began)
        line = {"iteration": context.iteration, **context.metrics, "seconds": round(self._durations[-1], 6)}
        self._output.add_metrics(line)
        self._observer.iterated(line, progress.iteration if progress.stopped else self._job.iterations)

    def _finish(self, progress: JobProgress) -> Outcome:
        program, context, best = self._program, self._context, progress.best
        state = context.shared.resolve(progress.chosen_state())
        context.begin(progress.iteration, _FINISHING)
        base_entries = plain(program._before_finish(state, context), "the summary")
        entries = plain(program.finish(state, context) or {}, "the summary from finish")
        entries = context.shared.resolve(entries)
        state = context.shared.resolve(state)
        if not self._output.has_model:
            model = TensorFile.of_value(PROGRAM_STATE, program_state(program, state))
            self._output.write(MODEL_FILE, model.to_bytes())
        context.ask(END, program.broadcast(progress.chosen_state()) if program.worker_interceptors else None)
        for interceptor in reversed(program.master_interceptors):
            interceptor.after_job(state, context)
        for name in entries.keys() & RUN_ENTRIES:
            log.warning(f"finish returned {name}, which summary.json has for the run itself; it is left out")
            del entries[name]
        summary = {
            "iterations": progress.iteration,
            "stopped": progress.stopped if progress.iteration < self._job.iterations else None,
            **({"best": {key: best[key] for key in ("metric", "value", "iteration")}} if best else {}),
            **base_entries,
            **entries,
            "counters": context.counters,
            "dropped": dict(sorted(progress.dropped.items(), key=lambda item: int(item[0]))),
            "iteration_seconds": round(statistics.median(self._durations), 6) if self._durations else None,
        }
        return Outcome(state, summary)
