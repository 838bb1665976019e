"""Cuts the input into shards. The plan depends on the files and the settings alone, never on the workers."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from guagua_py.config.sizes import SMALLEST_DEFAULT_SHARD_BYTES
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.table.train_test_split import TRAIN
from guagua_py.errors import ConfigError
from guagua_py.program import DEFAULT_SHARD_COUNT

MAX_SHARDS = 200_000
_SPLITS_PER_REPLICA, _SMALLEST_STRIDE_BYTES = 32, 256


@dataclass(frozen=True)
class Split:
    """The lines whose first byte is in [start, end); all lines of a file that cannot be cut."""

    file: InputFile
    start: int
    end: int
    number: int = 0
    """Its place among all the job's splits, in the order of the input."""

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


def default_shard_bytes(total_bytes: int, shards: int = DEFAULT_SHARD_COUNT) -> int:
    """The first power of two that makes no more shards than that, from 4 to 128 MiB."""
    return 1 << min(27, math.ceil(math.log2(max(total_bytes / shards, SMALLEST_DEFAULT_SHARD_BYTES))))


def plan_shards(
    files: Sequence[InputFile],
    shard_bytes: int | None = None,
    replicas: int | None = None,
    combine_files: bool = True,
    usual_shards: int = DEFAULT_SHARD_COUNT,
) -> list[ShardPlan]:
    """With `replicas`, the training files are cut small and dealt out, so each shard spans the input."""
    limit = shard_bytes or default_shard_bytes(sum(file.size for file in files), usual_shards)
    numbers, groups = itertools.count(), []
    if replicas:
        training = [file for file in files if file.subset == TRAIN]
        stride = sum(file.size for file in training) // (replicas * _SPLITS_PER_REPLICA)
        dealt = list(_cut(training, max(stride, _SMALLEST_STRIDE_BYTES), numbers))
        groups = [dealt[first::replicas] for first in range(min(replicas, len(dealt)))]
        files = files[len(training) :]
    room = 0
    for split in _cut(files, limit, numbers):
        if split.size > room or split.file.subset != groups[-1][-1].file.subset:
            groups.append([])
            room = limit
        groups[-1].append(split)
        room = room - split.size if combine_files else 0
        if len(groups) > MAX_SHARDS:
            raise ConfigError(f"the input makes more than {MAX_SHARDS:,} shards; raise input.shard_bytes")
    return [ShardPlan(index, tuple(group)) for index, group in enumerate(groups)]


def _cut(files: Sequence[InputFile], limit: int, numbers: Iterator[int]) -> Iterator[Split]:
    for file in files:
        start = 0
        # As in Hadoop, the last split takes up to a tenth more rather than leave a sliver.
        while file.is_splittable and (file.size - start) * 10 > limit * 11:
            yield Split(file, start, start + limit, next(numbers))
            start += limit
        yield Split(file, start, file.size, next(numbers))
