"""Rounds without workers, with the same results: for small input, unit tests and debuggers."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from guagua_py.data.files.splits import ShardPlan
from guagua_py.data.table.blocks import BlockStorage
from guagua_py.program import Program
from guagua_py.runtime.master.driver import Driver, Outcome
from guagua_py.runtime.master.progress_listener import ProgressListener
from guagua_py.runtime.output.folder import OutputFolder
from guagua_py.runtime.protocol.merge_tree import Span, combiner
from guagua_py.runtime.protocol.pickling import for_workers
from guagua_py.runtime.protocol.rounds import Effects, Request
from guagua_py.runtime.protocol.shared_values import SharedValue, SharedValues
from guagua_py.runtime.worker.results import ResultBuffer
from guagua_py.runtime.worker.shard_store import ShardStore, budget_bytes
from guagua_py.serialization import values


class InProcessRounds:
    """Like one worker with one thread. `program` is the worker's own copy."""

    def __init__(self, program: Program, shards: Sequence[ShardPlan]) -> None:
        memory = program.job.memory
        self.shard_count, self._order = len(shards), [shard.index for shard in shards]
        self.holder = ShardStore(
            program, BlockStorage(budget_bytes(program.job, 1), memory.spill_dir), 1, SharedValues()
        )
        self.holder.take(shards)

    def share_value(self, shared: SharedValue) -> None:
        self.holder.shared.add(shared.name, shared.decode(), shared.digest)

    def share_schema(self, schema: Any) -> None:
        self.holder.adopt_schema(values.sent(schema))

    def round(self, request: Request) -> tuple[Any, Effects]:
        parts: dict[Span, list[Any]] = {}
        combine = combiner(self.holder.program, request.combine)
        answers = ResultBuffer(self.shard_count, combine, lambda sent, _: parts.update(sent))
        self.holder.compute(self._order, request._replace(message=values.sent(request.message)), answers)
        answers.flush()
        ((total, effects),) = parts.values()
        return total, effects


def run_in_process(program: Program, shards: Sequence[ShardPlan], output: OutputFolder) -> Outcome:
    program.job = replace(program.job, output=output.address)
    return Driver(
        program, InProcessRounds(for_workers(program), shards), output, ProgressListener(), time.time()
    ).run()
