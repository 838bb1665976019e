"""A learner is one model of a search. Many advance side by side, and their rounds travel as one."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from greenlet import getcurrent, greenlet

from guagua_py.program import MasterContext, WorkerContext, add_up
from guagua_py.runtime.base_context import FINISH_ORDINAL, START_ORDINAL
from guagua_py.runtime.protocol.rounds import with_sums
from guagua_py.search.contexts import LearnerMasterContext, LearnerRequest, LearnerWorkerContext
from guagua_py.search.folds import LeftOut
from guagua_py.serialization.values import plain
from guagua_py.tabular.supervised_program import SupervisedProgram

Value = TypeVar("Value")


class Step(NamedTuple):
    """A learner's iteration ends in this. The metrics describe the state that went into it."""

    state: Any
    metrics: dict[str, Any]
    has_halted: bool


@dataclass(frozen=True)
class Learner:
    """On the master, its methods that take a context must run within `run_side_by_side`."""

    number: int
    program: SupervisedProgram
    left_out: LeftOut

    def context(self, outer: MasterContext, iteration: int = 0, ordinal: int = 0) -> LearnerMasterContext:
        return LearnerMasterContext(outer, self.number, self.program, iteration, ordinal, _wait_for)

    def last_context(self, outer: MasterContext, iterations: int) -> LearnerMasterContext:
        return self.context(outer, iterations, FINISH_ORDINAL)

    def worker_context(
        self, outer: WorkerContext, iteration: int = 0, ordinal: int = 0
    ) -> LearnerWorkerContext:
        return LearnerWorkerContext(outer, self.number, self.program, iteration, ordinal)

    def start(self, outer: MasterContext) -> Any:
        start = self.program.start
        takes_context = bool(inspect.signature(start).parameters)
        state = start(self.context(outer, 0, START_ORDINAL)) if takes_context else start()
        return plain(state, "the state from start")

    def first_request(self, state: Any, iteration: int) -> LearnerRequest:
        """Return the request for `compute`, with which an iteration begins."""
        message = self.program.broadcast(state)
        return LearnerRequest(
            learner=self.number,
            method="compute",
            message=message,
            combine="combine",
            iteration=iteration,
            ordinal=1,
        )

    def update(self, state: Any, total: Any, iteration: int, outer: MasterContext) -> Step:
        context = self.context(outer, iteration)
        context.ordinal = 1  # `compute` has had its round
        self.program._before_update(state, total, context)
        following = self.program.update(state, total, context)
        return Step(plain(following, "the state from update"), context.metrics, context.has_halted)

    def compute(self, data: Any, request: LearnerRequest, outer: WorkerContext) -> Any:
        """Answer a request on one shard."""
        context = self.worker_context(outer, request["iteration"], request["ordinal"])
        return getattr(self.program, request["method"])(data, request["message"], context)

    def combine(self, method: str, left: Any, right: Any) -> Any:
        return getattr(self.program, method)(left, right) if method else add_up(left, right)


def totals_by_learner(total: dict[str, Any] | None) -> dict[int, Any]:
    """Take a round's total apart. It has each learner's result, and its exact sums as `number/name`."""
    results: dict[int, Any] = {}
    sums: dict[int, dict[str, Any]] = {}
    for key, value in (total or {}).items():
        number, is_sums, name = key.partition("/")
        if is_sums:
            sums.setdefault(int(number), {})[name] = value
        else:
            results[int(number)] = value["result"]
    return {number: with_sums(results.get(number), sums.get(number, {})) for number in {*results, *sums}}


def run_side_by_side(
    tasks: Sequence[Callable[[], Value]], run_round: Callable[[list[LearnerRequest]], Any]
) -> list[Value]:
    """Run each task until it needs a round, run one round for all, and so on until all have returned.

    The tasks are coroutines and no threads, so they take turns in a fixed order.
    """
    coroutines = [greenlet(task) for task in tasks]
    outcomes = [coroutine.switch() for coroutine in coroutines]
    while waiting := [position for position, coroutine in enumerate(coroutines) if not coroutine.dead]:
        totals = totals_by_learner(run_round([outcomes[position] for position in waiting]))
        for position in waiting:
            total = totals.pop(outcomes[position]["learner"], None)
            outcomes[position] = coroutines[position].switch(total)
    return outcomes


def _wait_for(request: LearnerRequest) -> Any:
    scheduler = getcurrent().parent
    assert scheduler is not None
    return scheduler.switch(request)
