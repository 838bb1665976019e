"""A shard as a program's `load` sees it."""

from collections.abc import Callable, Iterator

from guagua_py.data.files.lines import CHUNK_BYTES, Chunk, Place, read_chunks
from guagua_py.data.files.splits import ShardPlan, Split
from guagua_py.data.table.blocks import BlockList, BlockStorage
from guagua_py.program import Shard


class EmptyShard(BaseException):
    """Ends the loading of a shard without rows, so that no program has to think of one."""


class FileShard(Shard):
    def __init__(
        self,
        plan: ShardPlan,
        storage: BlockStorage,
        on_progress: Callable[[int], None] = lambda _: None,
        on_count: Callable[[str, int], None] = lambda *_: None,
    ) -> None:
        self.index = plan.index
        self.splits = plan.splits
        self.subset = plan.splits[0].file.subset
        self.was_cached = False
        self._storage = storage
        self._on_progress, self._on_count = on_progress, on_count
        self._done_bytes = 0
        self._chunk: Chunk | None = None
        self._line = 0

    @property
    def place(self) -> Place | None:
        """While `lines` runs, the last line that it gave; it prints as file:line."""
        return self._chunk.place(self._line) if self._chunk else None

    def lines(self, keep_blank: bool = False) -> Iterator[str]:
        """Every line that starts in this shard, without its line end."""
        is_empty = True
        for line in self.lines_if_any(keep_blank):
            is_empty = False
            yield line
        if is_empty:
            raise EmptyShard

    def lines_if_any(self, keep_blank: bool = False) -> Iterator[str]:
        for split in self.splits:
            for chunk in self.chunks(split):
                for number, line in enumerate(chunk.utf8().splitlines()):
                    if keep_blank or line.strip():
                        self._chunk, self._line = chunk, number
                        yield line.decode()
                self._chunk = None

    def chunks(self, split: Split, skip_to: int = 0, chunk_bytes: int = CHUNK_BYTES) -> Iterator[Chunk]:
        for chunk in read_chunks(split, skip_to, chunk_bytes):
            yield chunk
            self._on_progress(self._done_bytes + min(chunk.stored_position, split.end) - split.start)
        self._done_bytes += split.size

    def blocks(self) -> BlockList:
        """A new, empty list that shares the worker's memory budget."""
        return BlockList(self._storage)

    def count(self, name: str, amount: int = 1) -> None:
        """Add to a named counter. A shard that is loaded twice counts once."""
        self._on_count(name, amount)
