"""The program `sum` adds up a number per line. It is Guagua's own first example."""

import re

from guagua_py.errors import DataError, quoted
from guagua_py.program import MasterContext, RecordProgram, Shard, WorkerContext

_NUMBER = re.compile(r"[-+]?(\d{1,100}|(?P<fraction>(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?))", re.ASCII)
_DEFAULT_LIMIT = 1_000_000


class Sum(RecordProgram):
    """In further iterations each shard adds the last sum to its own, until that passes `params.limit`."""

    def before_load(self, shard: Shard) -> list[float]:
        return [0]

    def load_record(self, data: list[float], record: str, shard: Shard) -> None:
        number = _NUMBER.fullmatch(record.strip())
        if not number:
            raise DataError(
                f"{shard.place}: {quoted(record)} is not a number; sum takes one per line, and no header"
            )
        data[0] += float(record) if number["fraction"] else int(record)

    def start(self) -> dict[str, float]:
        return {"sum": 0}

    def compute(self, data: list[float], state: dict[str, float], context: WorkerContext) -> float:
        return state["sum"] + data[0]

    def update(self, state: dict[str, float], total: float, context: MasterContext) -> dict[str, float]:
        context.report(sum=total)
        if total > self.job.params.get("limit", _DEFAULT_LIMIT):
            context.halt("params.limit")
        return {"sum": total}

    def finish(self, state: dict[str, float], context: MasterContext) -> dict[str, float]:
        return state
