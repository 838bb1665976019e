"""Rounds without workers, with the same results, for input so small that starting them takes longer."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from guagua_py.data.splits import ShardPlan
from guagua_py.data.store import Storage
from guagua_py.program import Program
from guagua_py.runtime.driver import Outcome, drive
from guagua_py.runtime.holder import ShardHolder, budget_bytes
from guagua_py.runtime.observer import Observer
from guagua_py.runtime.output import OutputFolder


class _OwnShards:
    def __init__(self, program: Program, shards: Sequence[ShardPlan]) -> None:
        memory = program.job.memory
        self._shards = range(len(shards))
        self._holder = ShardHolder(
            program, len(shards), Storage(budget_bytes(memory, 1), memory.spill_dir), 1
        )
        self._holder.load(shards, lambda *_: None)

    def share_schema(self, schema: Any) -> None:
        self._holder.adopt_schema(schema)

    def round(self, iteration: int, method: str = "", message: Any = None, combine: str = "") -> Any:
        (total,) = self._holder.compute(self._shards, iteration, method, message, combine).values()
        return total


def run_in_process(program: Program, shards: Sequence[ShardPlan], folder: Path) -> Outcome:
    with threadpool_limits(1):
        return drive(program, _OwnShards(program, shards), OutputFolder(folder), Observer(), time.time())
