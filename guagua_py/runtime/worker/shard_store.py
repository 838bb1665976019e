"""A worker's shards: loads them, prepares them and computes on them, several at once. No transport."""

import copy
import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

from guagua_py import host
from guagua_py.config.job import Job
from guagua_py.config.sizes import format_size
from guagua_py.data.files.lines import Place
from guagua_py.data.files.shard import EmptyShard, FileShard
from guagua_py.data.files.splits import ShardPlan
from guagua_py.data.table.blocks import BlockStorage
from guagua_py.errors import ConfigError, GuaguaError, JobError, explain
from guagua_py.program import Program
from guagua_py.runtime.contexts import OnShard
from guagua_py.runtime.protocol.rounds import END, ITERATE, READY, Effects, Request
from guagua_py.runtime.protocol.shared_values import SharedValues
from guagua_py.runtime.worker.results import ResultBuffer
from guagua_py.serialization.values import plain

_PROGRESS_EVERY_S = 1.0

log = logging.getLogger(__name__)

OnProgress = Callable[[int, int, bool], None]
"""(shard, bytes read, loaded)"""


def budget_bytes(job: Job, workers_on_host: int) -> int:
    if job.memory.limit is not None:
        return job.memory.limit
    return int(job.memory.fraction * (job.cluster.memory or host.memory_bytes() / workers_on_host))


class _Dropped(BaseException):
    """Ends the loading of a shard that is no longer wanted."""


@dataclass
class _Held:
    plan: ShardPlan
    lock: threading.Lock = field(default_factory=threading.Lock)
    data: Any = None
    is_loaded: bool = False
    is_prepared: bool = False
    is_empty: bool = False
    cache: dict[str, Any] = field(default_factory=dict)
    effects_of_loading: Effects = field(default_factory=dict)


class ShardStore:
    """A shard is loaded and prepared by whichever thread first needs it."""

    def __init__(self, program: Program, storage: BlockStorage, threads: int, shared: SharedValues) -> None:
        self.shared = shared
        self.program, self.storage, self.threads = program, storage, threads
        self.on_progress: OnProgress = lambda *_: None
        self.has_schema = False
        self.load_seconds, self.cached_shards = 0.0, 0
        self._pool = ThreadPoolExecutor(threads, "guagua-shard")
        self._held: dict[int, _Held] = {}

    def take(self, plans: Sequence[ShardPlan]) -> None:
        for plan in plans:
            if self._held.setdefault(plan.index, _Held(plan)).is_loaded:
                self.on_progress(plan.index, plan.size, True)

    def drop(self, shards: Iterable[int]) -> None:
        for shard in shards:
            self._held.pop(shard, None)

    def keep_only(self, shards: Iterable[int]) -> None:
        self.drop(set(self._held).difference(shards))

    def loaded(self) -> list[int]:
        return [shard for shard, held in list(self._held.items()) if held.is_loaded]

    def load_ahead(self, shard: int) -> None:
        if held := self._held.get(shard):
            with held.lock:
                self._make_ready(held)

    def adopt_schema(self, schema: Any) -> None:
        self.program.schema, self.has_schema = self.shared.resolve(schema), True

    def drop_caches(self) -> None:
        for held in self._held.values():
            held.cache = {}

    def compute(self, shards: Iterable[int], request: Request, answers: ResultBuffer) -> None:
        """In the order given, so that neighbours finish, and merge, close together."""
        queue = iter(list(shards))
        request = request._replace(message=self.shared.resolve(request.message))

        def work_through() -> None:
            for shard in queue:
                if not (held := self._held.get(shard)) or answers.is_unwanted:
                    continue
                with held.lock:
                    # Checked again: a survey's round must not meet data that was prepared meanwhile.
                    if self._make_ready(held) and not answers.is_unwanted:
                        began = time.monotonic()
                        result, effects = self._answer(held, request)
                        answers.add(shard, result, effects, began)

        if self.threads == 1:
            work_through()
            return
        done, _ = wait(
            [self._pool.submit(work_through) for _ in range(self.threads)], return_when=FIRST_EXCEPTION
        )
        for future in done:
            future.result()

    def _answer(self, held: _Held, request: Request) -> tuple[Any, Effects]:
        if request.method == READY:
            return None, copy.deepcopy(held.effects_of_loading) | {"empty": int(held.is_empty)}
        if held.is_empty:
            return None, {}
        program, message, result = self.program, request.message, None
        context = OnShard(program.job, request, held.plan.index, held.cache, self.shared)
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

    def _make_ready(self, held: _Held) -> bool:
        """False if the shard was dropped meanwhile."""
        if held.is_loaded and (held.is_prepared or not self.has_schema):
            return True
        began, is_new = time.monotonic(), not held.is_loaded
        try:
            if is_new:
                self._load(held)
        except _Dropped:
            return False
        if self.has_schema:
            self._prepare(held)
        self.load_seconds += (time.monotonic() - began) / self.threads
        if is_new:
            self.on_progress(held.plan.index, held.plan.size, True)
        return True

    def _load(self, held: _Held) -> None:
        program, plan, identity = self.program, held.plan, id(held)
        began = reported = time.monotonic()

        def advanced(read_bytes: int) -> None:
            nonlocal reported
            # By identity: a reference to `held` would keep a dropped shard's rows alive in a cycle.
            if id(self._held.get(plan.index)) != identity:
                raise _Dropped
            if time.monotonic() - reported >= _PROGRESS_EVERY_S:
                reported = time.monotonic()
                log.info(f"shard {plan.index}: {read_bytes / plan.size:.0%} read")
                self.on_progress(plan.index, read_bytes, False)

        advanced(0)
        context = OnShard(program.job, Request(READY), plan.index, held.cache, SharedValues())
        shard = FileShard(plan, self.storage, advanced, context.count)
        try:
            for interceptor in program.worker_interceptors:
                interceptor.before_job(context)
            held.data = program.load(shard)
        except EmptyShard:
            held.is_empty = True
        except (Exception, SystemExit) as error:
            raise _blamed(error, "load", plan, shard.place) from error
        held.effects_of_loading, held.is_loaded = context.effects, True
        self.cached_shards += shard.was_cached
        source = " from the cache" * shard.was_cached
        log.info(f"{plan}: 100% read{source}, {format_size(plan.size)} in {time.monotonic() - began:.2f} s")

    def _prepare(self, held: _Held) -> None:
        try:
            if not held.is_empty:
                held.data = self.program.prepare(held.data, self.program.schema)
        except EmptyShard:
            held.data, held.is_empty = None, True
        except (Exception, SystemExit) as error:
            held.data, held.is_loaded = None, False  # it may be half used up
            raise _blamed(error, "prepare", held.plan) from error
        held.is_prepared = True


def _blamed(error: BaseException, hook: str, plan: ShardPlan, place: Place | None = None) -> GuaguaError:
    """An error from one of the program's hooks, with the shard or the line in its message."""
    if isinstance(error, ConfigError):
        return ConfigError(str(error))
    if isinstance(error, GuaguaError):
        return type(error)(f"{error} (in {hook}, shard {plan.index})")
    return JobError(f"{hook} failed on {place or plan}: {explain(error)}")
