"""The results of one order on one worker, merged into whole subtrees until they are sent."""

import threading
import time
from collections.abc import Callable
from functools import reduce
from typing import Any

from guagua_py.program import add_up
from guagua_py.runtime.protocol.merge_tree import MergeTree, Span
from guagua_py.runtime.protocol.rounds import Effects

Send = Callable[[dict[Span, list[Any]], float], None]
"""(each subtree's result and effects, the seconds that they took)"""


class ResultBuffer:
    def __init__(self, shard_count: int, combine: Callable[[Any, Any], Any], send: Send) -> None:
        self._shard_count, self._combine, self._send = shard_count, combine, send
        self._tree = MergeTree(shard_count, combine)
        self._effects: dict[int, Effects] = {}
        self._lock = threading.Lock()
        self._seconds = self._counted_until = 0.0
        self._is_hurried = False
        self.is_unwanted = False

    def add(self, shard: int, result: Any, effects: Effects, began: float) -> None:
        with self._lock:
            self._tree.add(Span(shard, shard + 1), result)
            if effects:
                self._effects[shard] = effects
            now = time.monotonic()  # threads overlap, and time that two spent counts once
            self._seconds += now - max(began, self._counted_until)
            self._counted_until = now
        if self._is_hurried:
            self.flush()

    def hurry(self) -> None:
        self._is_hurried = True
        self.flush()

    def flush(self) -> None:
        with self._lock:
            subtrees, effects, seconds = self._tree.subtrees(), self._effects, self._seconds
            self._tree, self._effects, self._seconds = MergeTree(self._shard_count, self._combine), {}, 0.0
        if subtrees and not self.is_unwanted:
            parts: dict[Span, list[Any]] = {
                span: [result, reduce(add_up, (effects[n] for n in range(*span) if n in effects), {})]
                for span, result in subtrees.items()
            }
            self._send(parts, seconds)
