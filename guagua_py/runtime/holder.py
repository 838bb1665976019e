"""A worker's shards: loads them, prepares them and computes on them, several at once. No transport."""

import copy
import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from guagua_py import host
from guagua_py.config.job import Memory
from guagua_py.config.sizes import format_size
from guagua_py.data.lines import Place
from guagua_py.data.shard import EmptyShard, Shard
from guagua_py.data.splits import ShardPlan
from guagua_py.data.store import Storage
from guagua_py.data.values import plain
from guagua_py.errors import ConfigError, GuaguaError, JobError, explain
from guagua_py.program import Program, add_up
from guagua_py.runtime.contexts import OnShard
from guagua_py.runtime.rounds import END, ITERATE, READY, Effects, Request
from guagua_py.runtime.tree import MergeTree, Span, combiner

_PROGRESS_EVERY_S = 1.0

log = logging.getLogger(__name__)

OnProgress = Callable[[int, int, bool], None]
"""(shard, bytes read, loaded)"""


def budget_bytes(memory: Memory, workers_on_host: int) -> int:
    return (
        int(host.memory_bytes() * memory.fraction / workers_on_host) if memory.limit is None else memory.limit
    )


@dataclass
class _Held:
    plan: ShardPlan
    data: Any = None
    is_empty: bool = False
    cache: dict[str, Any] = field(default_factory=dict)
    effects_of_loading: Effects = field(default_factory=dict)


class ShardHolder:
    def __init__(self, program: Program, shard_count: int, storage: Storage, threads: int) -> None:
        self.storage = storage
        self._program, self._shard_count, self._threads = program, shard_count, threads
        self._pool = ThreadPoolExecutor(threads, "guagua-shard")
        self._held: dict[int, _Held] = {}
        self._has_schema = False

    def load(self, plans: Sequence[ShardPlan], on_progress: OnProgress) -> None:
        self._held |= {plan.index: _Held(plan) for plan in plans}
        self._each([plan.index for plan in plans], lambda shard: self._load(self._held[shard], on_progress))

    def adopt_schema(self, schema: Any) -> None:
        self._program.schema, self._has_schema = schema, True
        self._each(sorted(self._held), lambda shard: self._prepare(self._held[shard]))

    def drop_caches(self) -> None:
        for held in self._held.values():
            held.cache.clear()

    def compute(self, shards: Iterable[int], request: Request) -> dict[Span, list[Any]]:
        """The merged result and the effects of each whole subtree."""
        tree = MergeTree(self._shard_count, combiner(self._program, request.combine))
        effects: dict[int, Effects] = {}
        merging = threading.Lock()

        def compute_one(shard: int) -> None:
            result, own = self._answer(self._held[shard], request)
            with merging:
                tree.add(Span(shard, shard + 1), result)
                if own:
                    effects[shard] = own

        self._each(shards, compute_one)
        return {
            span: [result, reduce(add_up, (effects[n] for n in range(*span) if n in effects), {})]
            for span, result in tree.subtrees().items()
        }

    def _answer(self, held: _Held, request: Request) -> tuple[Any, Effects]:
        if request.method == READY:
            return None, copy.deepcopy(held.effects_of_loading) | {"empty": int(held.is_empty)}
        if held.is_empty:
            return None, {}
        program, message, result = self._program, request.message, None
        context = OnShard(program.job, request, held.plan.index, held.cache)
        hook = {ITERATE: "compute", END: "after_job"}.get(request.method, request.method)
        interceptors = program.worker_interceptors if request.method in (ITERATE, END) else ()
        try:
            if request.method == END:
                for interceptor in reversed(interceptors):
                    interceptor.after_job(message, context)
            else:
                for interceptor in interceptors:
                    interceptor.before_iteration(message, context)
                result = getattr(program, hook)(held.data, message, context)
                for interceptor in reversed(interceptors):
                    interceptor.after_iteration(result, context)
            # Merging reuses a result's memory, which may be part of the shard's data.
            return plain(result, "the result", copy=True), context.effects
        except (Exception, SystemExit) as error:
            raise _blamed(error, hook, held.plan) from error

    def _load(self, held: _Held, on_progress: OnProgress) -> None:
        program, plan = self._program, held.plan
        began = reported = time.monotonic()

        def advanced(read_bytes: int) -> None:
            nonlocal reported
            if time.monotonic() - reported >= _PROGRESS_EVERY_S:
                reported = time.monotonic()
                log.info(f"shard {plan.index}: {read_bytes / plan.size:.0%} read")
                on_progress(plan.index, read_bytes, False)

        context = OnShard(program.job, Request(READY), plan.index, held.cache)
        shard = Shard(plan, self.storage, advanced, context.count)
        try:
            for interceptor in program.worker_interceptors:
                interceptor.before_job(context)
            held.data = program.load(shard)
        except EmptyShard:
            held.is_empty = True
        except (Exception, SystemExit) as error:
            raise _blamed(error, "load", plan, shard.place) from error
        held.effects_of_loading = context.effects
        log.info(f"{plan}: 100% read, {format_size(plan.size)} in {time.monotonic() - began:.2f} s")
        if self._has_schema:
            self._prepare(held)
        on_progress(plan.index, plan.size, True)

    def _prepare(self, held: _Held) -> None:
        try:
            if not held.is_empty:
                held.data = self._program.prepare(held.data, self._program.schema)
        except EmptyShard:
            held.data, held.is_empty = None, True
        except (Exception, SystemExit) as error:
            raise _blamed(error, "prepare", held.plan) from error

    def _each(self, shards: Iterable[int], work: Callable[[int], None]) -> None:
        """In order of number, so that neighbours finish, and merge, close together."""
        queue = iter(list(shards))

        def work_through() -> None:
            for shard in queue:
                work(shard)

        if self._threads == 1:
            work_through()
            return
        done, _ = wait(
            [self._pool.submit(work_through) for _ in range(self._threads)], return_when=FIRST_EXCEPTION
        )
        for future in done:
            future.result()


def _blamed(error: BaseException, hook: str, plan: ShardPlan, place: Place | None = None) -> GuaguaError:
    """An error from one of the program's hooks, with the shard or the line in its message."""
    if isinstance(error, ConfigError):
        return ConfigError(str(error))
    if isinstance(error, GuaguaError):
        return type(error)(f"{error} (in {hook}, shard {plan.index})")
    return JobError(f"{hook} failed on {place or plan}: {explain(error)}")
