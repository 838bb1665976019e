"""Cuts the input into shards. The plan depends on the files and the settings alone, never on the workers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from guagua_py.data.files import InputFile
from guagua_py.errors import ConfigError

MAX_SHARDS = 200_000


@dataclass(frozen=True)
class Split:
    """The lines whose first byte is in [start, end); all lines of a file that cannot be cut."""

    file: InputFile
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start

    def __str__(self) -> str:
        part = f", bytes {self.start:,} to {self.end:,}" if self.size < self.file.size else ""
        return self.file.uri + part


@dataclass(frozen=True)
class ShardPlan:
    index: int
    splits: tuple[Split, ...]

    @property
    def size(self) -> int:
        return sum(split.size for split in self.splits)

    def __str__(self) -> str:
        more = f" and {len(self.splits) - 1} more" if len(self.splits) > 1 else ""
        return f"shard {self.index} ({self.splits[0]}{more})"


def whole(file: InputFile) -> Split:
    return Split(file, 0, file.size)


def default_shard_bytes(total_bytes: int) -> int:
    """The first power of two from 1/128 of the input, from 4 to 128 MiB."""
    return 1 << min(27, max(22, math.ceil(math.log2(max(total_bytes, 1) / 128))))


def plan_shards(files: Sequence[InputFile], shard_bytes: int | None = None) -> list[ShardPlan]:
    total = sum(file.size for file in files)
    limit = shard_bytes or default_shard_bytes(total)
    groups: list[list[Split]] = []
    room = 0
    for split in (split for file in files for split in _cut(file, limit)):
        if split.size > room or split.file.is_test != groups[-1][-1].file.is_test:
            groups.append([])
            room = limit
        groups[-1].append(split)
        room -= split.size
        if len(groups) > MAX_SHARDS:
            raise ConfigError(f"the input makes more than {MAX_SHARDS:,} shards; raise input.shard_bytes")
    return [ShardPlan(index, tuple(group)) for index, group in enumerate(groups)]


def _cut(file: InputFile, limit: int) -> Iterator[Split]:
    start = 0
    # As in Hadoop, the last split takes up to a tenth more rather than leave a sliver.
    while file.is_splittable and (file.size - start) * 10 > limit * 11:
        yield Split(file, start, start + limit)
        start += limit
    yield Split(file, start, file.size)
