"""A shard as a program's `load` sees it."""

from collections.abc import Callable, Iterator

from guagua_py.data.lines import CHUNK_BYTES, Chunk, read_chunks
from guagua_py.data.splits import ShardPlan, Split
from guagua_py.data.store import BlockList, Storage


class Shard:
    def __init__(
        self, plan: ShardPlan, storage: Storage, on_progress: Callable[[int], None] = lambda _: None
    ) -> None:
        self.index = plan.index
        self.splits = plan.splits
        self.is_test = plan.splits[0].file.is_test
        self._storage = storage
        self._on_progress = on_progress
        self._done_bytes = 0

    def lines(self) -> Iterator[str]:
        """Every line that starts in this shard, blank ones too, without its line end."""
        for split in self.splits:
            for chunk in self.chunks(split):
                yield from map(bytes.decode, chunk.utf8().splitlines())

    def chunks(self, split: Split, skip_to: int = 0, chunk_bytes: int = CHUNK_BYTES) -> Iterator[Chunk]:
        for chunk in read_chunks(split, skip_to, chunk_bytes):
            yield chunk
            self._on_progress(self._done_bytes + min(chunk.stored_position, split.end) - split.start)
        self._done_bytes += split.size

    def blocks(self) -> BlockList:
        """A new, empty list that shares the worker's memory budget."""
        return BlockList(self._storage)
