"""What goes into the coordinator (events, in the past tense) and what comes out (instructions)."""

from dataclasses import dataclass
from typing import TypeAlias

from guagua_py.runtime.protocol.merge_tree import Span


@dataclass(frozen=True)
class WorkerJoined:
    worker: int
    shards: tuple[int, ...] = ()
    """Those that it still has loaded from an earlier connection."""
    host: str = ""


@dataclass(frozen=True)
class WorkerLost:
    worker: int


@dataclass(frozen=True)
class DrainAsked:
    worker: int


@dataclass(frozen=True)
class ShardLoaded:
    worker: int
    shard: int


@dataclass(frozen=True)
class RoundOpened:
    round: int
    may_drop: bool = False
    """Whether it can commit without its late shards."""


@dataclass(frozen=True)
class ResultArrived:
    worker: int
    round: int
    spans: tuple[Span, ...]
    seconds: float = 0.0
    """The computing that went into it."""


@dataclass(frozen=True)
class TrialBegun:
    worker: int
    round: int
    shard: int


@dataclass(frozen=True)
class Ticked:
    pass


Event: TypeAlias = (
    WorkerJoined | WorkerLost | DrainAsked | ShardLoaded | RoundOpened | ResultArrived | TrialBegun | Ticked
)


@dataclass(frozen=True)
class Enlist:
    """Send the worker the program, and the schema if there is one."""

    worker: int


@dataclass(frozen=True)
class Load:
    worker: int
    shards: tuple[int, ...]
    ahead: bool = False
    """Beside its other work, rather than when a round first needs them."""


@dataclass(frozen=True)
class Drop:
    worker: int
    shards: tuple[int, ...]


@dataclass(frozen=True)
class Compute:
    worker: int
    round: int
    shards: tuple[int, ...]
    is_trial: bool = False
    """Of one suspect. The worker says when it begins, as one that was dead already proves nothing."""


@dataclass(frozen=True)
class Hurry:
    """Send what is done, and from now on in this round each shard's result by itself."""

    worker: int
    round: int


@dataclass(frozen=True)
class Release:
    """The worker has drained, and may go."""

    worker: int


@dataclass(frozen=True)
class Merge:
    """These spans of the result that just arrived count."""

    spans: tuple[Span, ...]


@dataclass(frozen=True)
class Commit:
    """Every shard has been merged exactly once, or else is among the dropped."""

    round: int
    dropped: tuple[int, ...] = ()


@dataclass(frozen=True)
class Fail:
    """The shard kills every worker that touches it."""

    shard: int
    deaths: int


@dataclass(frozen=True)
class Notify:
    text: str


Instruction: TypeAlias = Enlist | Load | Drop | Compute | Hurry | Release | Merge | Commit | Fail | Notify
