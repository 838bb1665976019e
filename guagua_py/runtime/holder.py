"""A worker's shards: loads them, prepares them and computes on them, several at once. No transport."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

from guagua_py import host
from guagua_py.config.job import Memory
from guagua_py.config.sizes import format_size
from guagua_py.data.shard import Shard
from guagua_py.data.splits import ShardPlan
from guagua_py.data.store import Storage
from guagua_py.errors import ConfigError, GuaguaError, JobError, explain
from guagua_py.program import Program, WorkerContext
from guagua_py.runtime.tree import MergeTree, Span, combiner
from guagua_py.runtime.values import plain

_PROGRESS_EVERY_S = 1.0

log = logging.getLogger(__name__)

OnProgress = Callable[[int, int, bool], None]
"""(shard, bytes read, loaded)"""


def budget_bytes(memory: Memory, workers_on_host: int) -> int:
    return (
        int(host.memory_bytes() * memory.fraction / workers_on_host) if memory.limit is None else memory.limit
    )


class ShardHolder:
    def __init__(self, program: Program, shard_count: int, storage: Storage, threads: int) -> None:
        self.storage = storage
        self._program, self._shard_count, self._threads = program, shard_count, threads
        self._pool = ThreadPoolExecutor(threads, "guagua-shard")
        self._plans: dict[int, ShardPlan] = {}
        self._data: dict[int, Any] = {}
        self._has_schema = False

    def load(self, plans: Sequence[ShardPlan], on_progress: OnProgress) -> None:
        self._plans |= {plan.index: plan for plan in plans}
        self._each([plan.index for plan in plans], lambda shard: self._load(self._plans[shard], on_progress))

    def adopt_schema(self, schema: Any) -> None:
        self._program.schema, self._has_schema = schema, True
        self._each(sorted(self._data), self._prepare)

    def compute(
        self, shards: Iterable[int], iteration: int, method: str, message: Any, combine: str
    ) -> dict[Span, Any]:
        tree, merging = MergeTree(self._shard_count, combiner(self._program, combine)), threading.Lock()

        def compute_one(shard: int) -> None:
            result = None
            if method:
                context = WorkerContext(iteration, shard)
                # Merging reuses a result's memory, which may be part of the shard's data.
                result = self._call(method, shard, self._data[shard], message, context, copy_result=True)
            with merging:
                tree.add(Span(shard, shard + 1), result)

        self._each(shards, compute_one)
        return tree.subtrees()

    def _load(self, plan: ShardPlan, on_progress: OnProgress) -> None:
        began = reported = time.monotonic()

        def advanced(read_bytes: int) -> None:
            nonlocal reported
            if time.monotonic() - reported >= _PROGRESS_EVERY_S:
                reported = time.monotonic()
                log.info(f"shard {plan.index}: {read_bytes / plan.size:.0%} read")
                on_progress(plan.index, read_bytes, False)

        self._data[plan.index] = self._call("load", plan.index, Shard(plan, self.storage, advanced))
        log.info(f"{plan}: 100% read, {format_size(plan.size)} in {time.monotonic() - began:.2f} s")
        if self._has_schema:
            self._prepare(plan.index)
        on_progress(plan.index, plan.size, True)

    def _prepare(self, shard: int) -> None:
        self._data[shard] = self._call("prepare", shard, self._data[shard], self._program.schema)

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

    def _call(self, hook: str, shard: int, *arguments: Any, copy_result: bool = False) -> Any:
        """One of the program's hooks; an error names the shard."""
        try:
            result = getattr(self._program, hook)(*arguments)
            return plain(result, "the result", copy=True) if copy_result else result
        except ConfigError:
            raise
        except GuaguaError as error:
            raise type(error)(f"{error} (in {hook}, shard {shard})") from error
        except (Exception, SystemExit) as error:
            raise JobError(f"{hook} failed on {self._plans[shard]}: {explain(error)}") from error
