"""One shard's rows, parsed once into typed columns that can spill."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from guagua_py.arrays import Array
from guagua_py.config.job import Job
from guagua_py.data import sides
from guagua_py.data.delimited import DelimitedParser
from guagua_py.data.heading import read_heading
from guagua_py.data.labels import ShardLabels
from guagua_py.data.layout import Layout
from guagua_py.data.regroup import Regrouper
from guagua_py.data.shard import Shard

_BLOCK_CELLS = 1 << 18

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rows:
    numbers: Array
    label_numbers: Array
    label_codes: Array
    is_test: Array


class RawTable:
    def __init__(self, shard: Shard, layout: Layout, job: Job) -> None:
        assert layout.label
        self.shard = shard
        self.labels = ShardLabels(layout.label, layout.dialect.notation, job.input.label_map)
        self.rows = 0
        self.title_lines = 0
        self.missing = np.zeros(len(layout.features), np.int64)
        self._job = job
        self._blocks = shard.blocks()
        regrouper = Regrouper(max(1, _BLOCK_CELLS // len(layout.features)), self._append)
        for split in shard.splits:
            heading = read_heading(split.file, layout)
            if heading.title_lines and split.start == 0:
                self.title_lines += heading.title_lines
                log.info(f"{split.file.uri}: skipped {heading.title_lines} title lines")
            parser = DelimitedParser(heading.layout, job.model.dtype)
            for batch in map(parser.parse, shard.chunks(split, heading.data_offset)):
                regrouper.add(batch.numbers, *self.labels.read(batch))
        regrouper.flush()

    def read(self, first_row: int, for_the_last_time: bool = False) -> Iterator[Rows]:
        """`first_row` is the number of rows in all the shards before this one."""
        for numbers, label_numbers, label_codes in (
            self._blocks.drain() if for_the_last_time else self._blocks
        ):
            count = len(label_codes)
            is_test = sides.is_test(self._job.seed, first_row, count, self._job.input.test_fraction)
            yield Rows(numbers, label_numbers, label_codes, is_test)
            first_row += count

    def _append(self, numbers: Array, *labels: Array) -> None:
        self.rows += numbers.shape[1]
        if (absent := np.isnan(numbers)).any():
            self.missing += absent.sum(axis=1)
        self._blocks.append(numbers, *labels)
