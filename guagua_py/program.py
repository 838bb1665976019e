"""The contract between the framework and an algorithm. See docs/programs.md."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import IO, TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from guagua_py.config.job import Job
    from guagua_py.data.files import InputFile
    from guagua_py.data.shard import Shard


class Context(Protocol):
    """What hooks have on both sides."""

    @property
    def iteration(self) -> int:
        """From 1; 0 before the first, and the last one's number afterwards."""

    @property
    def settings(self) -> Job:
        """The resolved job; a program's own settings are in `settings.params`."""

    @property
    def random(self) -> np.random.Generator:
        """Seeded by the job's seed, the round and the shard, so a repeat draws the same numbers."""

    def count(self, name: str, amount: int = 1) -> None:
        """Add to a named counter. Work that is done twice counts once."""


class WorkerContext(Context, Protocol):
    """What a shard knows and can do in a round."""

    @property
    def shard(self) -> int: ...

    @property
    def cache(self) -> dict[str, Any]:
        """The shard's own, from round to round. It may be empty at any time."""

    def vote_to_halt(self) -> None:
        """The job ends after an iteration in which every shard with rows votes."""

    def open(self, name: str, mode: str = "w") -> AbstractContextManager[IO[Any]]:
        """This shard's part of an output: `tags.csv` appears as `tags/part-00003.csv` with its round."""


class MasterContext(Context, Protocol):
    """What the master's hooks can do."""

    @property
    def counters(self) -> Mapping[str, int]:
        """The totals so far, over the master and all shards."""

    def round(
        self,
        compute: Callable[[Any, Any, WorkerContext], Any],
        message: Any = None,
        combine: Callable[[Any, Any], Any] | None = None,
    ) -> Any:
        """Run one of the program's methods on every shard, and return the total.

        The round is not an iteration. Its results add up, unless `combine` names another method.
        """

    def report(self, **metrics: float | None) -> None:
        """Add figures to this iteration's line of `metrics.jsonl`."""

    def save(self, name: str, content: bytes | str) -> None:
        """Write a file into the output folder; it appears whole or not at all."""

    def halt(self, reason: str = "halted") -> None:
        """End the job after this iteration."""


class Interceptor:
    """Hooks around the job and each iteration: before-hooks run in order, and after-hooks reversed.

    On the master, `value` is the state. On workers the hooks run per shard, and `value` is the broadcast
    state, or after an iteration the shard's result. `context` is that side's.
    """

    def before_job(self, context: Any) -> None:
        pass

    def before_iteration(self, value: Any, context: Any) -> None:
        pass

    def after_iteration(self, value: Any, context: Any) -> None:
        pass

    def after_job(self, value: Any, context: Any) -> None:
        pass


class Program(ABC):
    """An iterative algorithm. The hooks stand in the order in which they run.

    States, messages, results and the schema are nested string-keyed dicts and lists of arrays, numbers,
    strings, bytes and None. A worker runs its hooks on several shards at once, so they must not change
    `self`.
    """

    job: Job
    """The resolved settings; a program's own are in `job.params`."""

    schema: Any = None
    """What `survey` returned, on the master and the workers, from `prepare` and `start` onwards."""

    master_interceptors: Sequence[Interceptor] = ()
    worker_interceptors: Sequence[Interceptor] = ()

    reads_tables = False
    """Then `schema["columns"]` says how the rows for `predict` are encoded."""

    usual_shards = 128
    """About how many shards the input makes by default. Large results want fewer; `configure` may set it."""

    named_code: Mapping[str, Any] = {}
    """The classes and functions that the job's keys name."""

    def configure(self, files: Sequence[InputFile]) -> None:  # noqa: B027
        """Master, before any worker has work. What it stores on `self` travels to the workers."""

    def replicas(self, input_bytes: int) -> int | None:
        """Master: ask for this many shards, each a cross-section of the input, in place of the usual ones."""
        return None

    def fingerprint(self) -> str:
        """Worker: names whatever on this host could change the results' last bits."""
        return ""

    @abstractmethod
    def load(self, shard: Shard) -> Any:
        """Worker, once per shard: read it, and return its data."""

    def survey(self, context: MasterContext) -> Any:
        """Master: run rounds over the loaded data, and return the schema that all shards must share."""
        return None

    def prepare(self, data: Any, schema: Any) -> Any:
        """Worker, once per shard: return the data that replaces what `load` returned."""
        return data

    @abstractmethod
    def start(self, *args: Any, **kwargs: Any) -> Any:
        """Master: the first state. Write `start(self)`, or `start(self, context)` to run rounds."""

    def broadcast(self, state: Any) -> Any:
        """Master: the part of the state that `compute` needs."""
        return state

    @abstractmethod
    def compute(self, data: Any, state: Any, context: WorkerContext) -> Any:
        """Worker, per shard and iteration. The result must follow from the arguments alone."""

    def combine(self, left: Any, right: Any) -> Any:
        """Anywhere: merge the results of neighbouring shards. It may reuse the arguments' memory."""
        return add_up(left, right)

    @abstractmethod
    def update(self, state: Any, total: Any, context: MasterContext) -> Any:
        """Master, per iteration: the next state."""

    def finish(self, state: Any, context: MasterContext) -> dict[str, Any] | None:
        """Master, after the last iteration: save files, and return entries for `summary.json`."""
        return None

    def input_facts(self) -> dict[str, Any]:
        """Master: entries for `summary.json` from a base class, which stay when `finish` is overridden."""
        return {}

    def predict(self, state: Any, rows: Any) -> Any:
        """With a saved model: a value per row, or a dict of such columns. `rows` is a list of lines."""
        raise NotImplementedError


class RecordProgram(Program):
    """A program that loads one line at a time."""

    def before_load(self, shard: Shard) -> Any:
        """What the records are gathered in."""
        return []

    @abstractmethod
    def load_record(self, data: Any, record: str, shard: Shard) -> None:
        """Add one line to `data`."""

    def after_load(self, data: Any, shard: Shard) -> Any:
        """The shard's data, from what was gathered."""
        return data

    def load(self, shard: Shard) -> Any:
        data = self.before_load(shard)
        for record in shard.lines():
            self.load_record(data, record, shard)
        return self.after_load(data, shard)


def add_up(left: Any, right: Any, path: tuple[str | int, ...] = ()) -> Any:
    """Add numbers and arrays, lists item by item, and dicts key by key. Reuses `left`."""
    if _are_numbers(left) and _are_numbers(right) and left.shape == right.shape:
        if left.dtype.kind in "biu" and left.itemsize < 8:
            left = left.astype(np.int64)  # NumPy would or bools, and let small integers wrap around
        return np.add(left, right, out=left) if left.dtype == right.dtype else np.asarray(left + right)
    if isinstance(left, (int, float)) and isinstance(right, (int, float)):
        return left + right
    if isinstance(left, dict) and isinstance(right, dict):
        for key, value in right.items():
            left[key] = add_up(left.get(key), value, (*path, key))
        return left
    if isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        return [add_up(a, b, (*path, n)) for n, (a, b) in enumerate(zip(left, right, strict=True))]
    if left is None or right is None:
        return right if left is None else left
    name = "result" + "".join(f"[{step!r}]" for step in path)
    raise ValueError(
        f"{name} cannot be added up: {_kind(left)} and {_kind(right)}; "
        "return numbers of the same shapes from every shard, or define combine()"
    )


def _are_numbers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"


def _kind(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}" if _are_numbers(value) else "an array of text"
    return f"a list of {len(value)}" if isinstance(value, list) else f"a {type(value).__name__}"
