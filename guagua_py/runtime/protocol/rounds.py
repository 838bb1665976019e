"""What a round asks of the shards, and what comes back beside their results."""

from typing import Any, NamedTuple, Protocol, TypeAlias

from guagua_py.runtime.protocol.shared_values import SharedValue

READY = "@ready"
"""Waits until the shards are loaded or prepared."""
ITERATE = "@iterate"
"""`compute`, between the interceptors' hooks."""
END = "@end"
"""The interceptors' `after_job`."""

Effects: TypeAlias = dict[str, Any]
"""Any of `counters`, `votes`, `empty` and `files`, which add up in any order; the master adds `dropped`."""


class Request(NamedTuple):
    method: str
    message: Any = None
    combine: str = ""
    iteration: int = 0
    ordinal: int = 0


class Rounds(Protocol):
    shard_count: int

    def round(self, request: Request) -> tuple[Any, Effects]: ...

    def share_value(self, shared: SharedValue) -> None: ...

    def share_schema(self, schema: Any) -> None: ...


def are_effects(value: Any) -> bool:
    def fits(key: str, item: Any) -> bool:
        if kind := {"counters": int, "files": str}.get(key):
            return isinstance(item, dict) and all(isinstance(inner, kind) for inner in item.values())
        return key in ("votes", "empty") and isinstance(item, int)

    return isinstance(value, dict) and all(fits(*entry) for entry in value.items())
