"""The one binary tree over shard numbers in which results merge, wherever and whenever they arrive."""

from collections.abc import Callable
from typing import Any, NamedTuple

from guagua_py.errors import JobError, explain
from guagua_py.program import Program, add_up
from guagua_py.serialization.values import plain


class Span(NamedTuple):
    first: int
    stop: int

    def __str__(self) -> str:
        return (
            f"shard {self.first}"
            if self.stop == self.first + 1
            else f"shards {self.first} to {self.stop - 1}"
        )

    @property
    def width(self) -> int:
        """The subtree's leaves, counting those that the last shard cuts off."""
        return 1 << (self.stop - self.first - 1).bit_length()

    def is_subtree(self, shard_count: int) -> bool:
        (first, stop), width = self, self.width
        return first < stop and first % width == 0 and stop == min(first + width, shard_count)


class MergeTree:
    """Merges two subtrees as soon as both are in, so it holds few results. None contributes nothing."""

    def __init__(self, shard_count: int, combine: Callable[[Any, Any], Any]) -> None:
        self._shard_count = shard_count
        self._combine = combine
        self._waiting: dict[Span, Any] = {}

    def add(self, span: Span, value: Any) -> None:
        width = span.width
        while width < self._shard_count:
            first = span.first ^ width
            if first < self._shard_count:
                sibling = Span(first, min(first + width, self._shard_count))
                if sibling not in self._waiting:
                    break
                other = self._waiting.pop(sibling)
                if sibling < span:
                    span, value = Span(first, span.stop), self._merge(sibling, other, span, value)
                else:
                    span, value = Span(span.first, sibling.stop), self._merge(span, value, sibling, other)
            width *= 2
        self._waiting[span] = value

    def subtrees(self) -> dict[Span, Any]:
        return self._waiting

    def total(self) -> Any:
        return self._waiting[Span(0, self._shard_count)]

    def _merge(self, left_span: Span, left: Any, right_span: Span, right: Any) -> Any:
        if left is None or right is None:
            return right if left is None else left
        try:
            merged = self._combine(left, right)
            return merged if self._combine is add_up else plain(merged, "the combined result")
        except Exception as error:
            raise JobError(f"merging {left_span} with {right_span}: {explain(error)}") from error


def combiner(program: Program, method: str) -> Callable[[Any, Any], Any]:
    combine: Callable[[Any, Any], Any] = getattr(program, method) if method else add_up
    return add_up if getattr(combine, "__func__", None) is Program.combine else combine
