"""A job can run without workers, with the same results. That suits small input, unit tests and debuggers."""

from collections.abc import Sequence
from typing import Any

from guagua_py.data.files.splits import ShardPlan
from guagua_py.data.table.blocks import BlockStorage
from guagua_py.program import Program
from guagua_py.runtime.protocol.merge_tree import combine_function
from guagua_py.runtime.protocol.rounds import Effects, Request
from guagua_py.runtime.protocol.shared_values import SharedValue, SharedValues
from guagua_py.runtime.worker.results import ResultBuffer, SubtreeResults
from guagua_py.runtime.worker.shard_store import ShardStore, budget_bytes
from guagua_py.serialization import values


class InProcessRounds:
    """This class runs rounds as one worker with one thread would. `program` is that worker's own copy."""

    def __init__(self, program: Program, shards: Sequence[ShardPlan]) -> None:
        self.shard_count = len(shards)
        self._shard_order = [shard.index for shard in shards]
        storage = BlockStorage(budget_bytes(program.job, workers_on_host=1), program.job.memory.spill_dir)
        self.store = ShardStore(program, storage, threads=1, shared=SharedValues())
        self.store.add(shards)

    def share_value(self, shared: SharedValue) -> None:
        self.store.shared.add(shared.name, shared.decode(), shared.digest)

    def share_schema(self, schema: Any) -> None:
        self.store.set_schema(values.sent(schema))

    def round(self, request: Request) -> tuple[Any, Effects]:
        sent: SubtreeResults = {}
        combine = combine_function(self.store.program, request.combine)
        results = ResultBuffer(self.shard_count, combine, lambda subtrees, _: sent.update(subtrees))
        received = request._replace(message=values.sent(request.message))
        self.store.compute(self._shard_order, received, results)
        results.flush()
        (whole_tree,) = sent.values()
        return whole_tree
