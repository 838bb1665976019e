"""This module cuts the input into splits, and groups the splits into shards.

The plan depends on the files and the settings alone, never on the workers.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from guagua_py.config.sizes import SMALLEST_DEFAULT_SHARD_BYTES
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.table.train_test_split import TRAIN
from guagua_py.errors import ConfigError
from guagua_py.program import DEFAULT_SHARD_COUNT

MAX_SHARDS = 200_000
_SPLITS_PER_REPLICA = 32
_SMALLEST_REPLICA_SPLIT_BYTES = 256
_LARGEST_DEFAULT_SHARD_BYTES = 128 << 20


@dataclass(frozen=True)
class Split:
    """A split is the lines whose first byte is in [start, end), or all of a file that cannot be cut."""

    file: InputFile
    start: int
    end: int
    number: int = 0
    """A job's splits are numbered in the order of the input."""

    @property
    def size(self) -> int:
        return self.end - self.start

    def __str__(self) -> str:
        part = f", bytes {self.start:,} to {self.end:,}" if self.size < self.file.size else ""
        return self.file.name + part


@dataclass(frozen=True)
class ShardPlan:
    """A shard is the unit of work: one worker loads all of its splits together."""

    index: int
    splits: tuple[Split, ...]

    @property
    def size(self) -> int:
        return sum(split.size for split in self.splits)

    def __str__(self) -> str:
        more = f" and {len(self.splits) - 1} more" if len(self.splits) > 1 else ""
        return f"shard {self.index} ({self.splits[0]}{more})"


def whole(file: InputFile) -> Split:
    """Return the split that covers a file."""
    return Split(file, 0, file.size)


def default_shard_bytes(total_bytes: int, shards: int = DEFAULT_SHARD_COUNT) -> int:
    """Return the first power of two that makes no more than `shards` shards, from 4 to 128 MiB."""
    wanted_bytes = max(total_bytes / shards, SMALLEST_DEFAULT_SHARD_BYTES)
    power_of_two = 1 << math.ceil(math.log2(wanted_bytes))
    return min(power_of_two, _LARGEST_DEFAULT_SHARD_BYTES)


def plan_shards(
    files: Sequence[InputFile],
    shard_bytes: int | None = None,
    replicas: int | None = None,
    combine_files: bool = True,
    usual_shards: int = DEFAULT_SHARD_COUNT,
) -> list[ShardPlan]:
    """Plan the shards. With `replicas`, each replica gets one shard that spans all the training files."""
    limit = shard_bytes or default_shard_bytes(sum(file.size for file in files), usual_shards)
    numbers = itertools.count()
    groups: list[list[Split]] = []
    if replicas:
        training_files = [file for file in files if file.subset == TRAIN]
        groups = _deal_to_replicas(training_files, replicas, numbers)
        files = files[len(training_files) :]
    for group in _pack(_cut(files, limit, numbers), limit, combine_files):
        groups.append(group)
        if len(groups) > MAX_SHARDS:
            raise ConfigError(f"the input makes more than {MAX_SHARDS:,} shards; raise input.shard_bytes")
    return [ShardPlan(index, tuple(group)) for index, group in enumerate(groups)]


def _deal_to_replicas(files: Sequence[InputFile], replicas: int, numbers: Iterator[int]) -> list[list[Split]]:
    """Cut the files small and deal the splits out in turn, so that sorted input biases no replica."""
    split_bytes = sum(file.size for file in files) // (replicas * _SPLITS_PER_REPLICA)
    splits = list(_cut(files, max(split_bytes, _SMALLEST_REPLICA_SPLIT_BYTES), numbers))
    return [splits[first::replicas] for first in range(min(replicas, len(splits)))]


def _pack(splits: Iterable[Split], limit: int, combine_files: bool) -> Iterator[list[Split]]:
    """Group neighbouring splits of one subset, up to `limit` bytes a group."""
    group: list[Split] = []
    group_bytes = 0
    for split in splits:
        if group:
            fits = combine_files and group_bytes + split.size <= limit
            if not fits or split.file.subset != group[-1].file.subset:
                yield group
                group = []
                group_bytes = 0
        group.append(split)
        group_bytes += split.size
    if group:
        yield group


def _cut(files: Sequence[InputFile], limit: int, numbers: Iterator[int]) -> Iterator[Split]:
    for file in files:
        start = 0
        # As in Hadoop, the last split takes up to a tenth more rather than leave a sliver.
        while file.is_splittable and (file.size - start) * 10 > limit * 11:
            yield Split(file, start, start + limit, next(numbers))
            start += limit
        yield Split(file, start, file.size, next(numbers))
