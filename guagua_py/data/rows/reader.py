"""A reader streams a shard's rows as typed batches, whatever the format of its files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from guagua_py.config.job import InputSettings
from guagua_py.data.columns.layout import Layout
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.shard import FileShard
from guagua_py.data.rows.batch import Batch, Cells
from guagua_py.data.rows.conversion import RowConverter
from guagua_py.data.rows.read_counts import (
    count_batch,
    count_findings,
    count_summary_lines,
    empty_read_counts,
)
from guagua_py.errors import DataError, quoted


class Reader:
    """Iterate over a reader once. Its `read_counts` and `kept_by_split` grow as the batches come."""

    def __init__(self, shard: FileShard, layout: Layout, settings: InputSettings, dtype: str) -> None:
        self._shard = shard
        self._layout = layout
        self._dtype = dtype
        self._converter = RowConverter(layout, settings, dtype)
        self.kept_by_split: list[int] = []
        self.read_counts = empty_read_counts()

    def __iter__(self) -> Iterator[Batch]:
        for split in self._shard.splits:
            self.kept_by_split.append(0)
            content = self._layout.file_format.read_split(split, self._shard, self._layout, self._dtype)
            self.read_counts["title_lines"] += content.title_lines
            if split.start == 0:
                count_findings(self.read_counts, split.file, content.findings)
            for cells in content.cells:
                cells = _with_absent_columns(cells, content.absent)
                batch = self._converter.convert(self._with_partition_columns(cells, split.file))
                self.read_counts["blank"] += cells.blank
                count_summary_lines(self.read_counts, cells.summary_lines)
                count_batch(self.read_counts, batch)
                self.kept_by_split[-1] += batch.features.rows
                if batch.features.rows:
                    yield batch

    def _with_partition_columns(self, cells: Cells, file: InputFile) -> Cells:
        if not self._layout.partition_columns:
            return cells
        columns = dict(cells.columns)
        partition = {name.lower(): value for name, value in file.partition.items()}
        for column in self._layout.partition_columns:
            if column.name.lower() not in partition:
                folder = quoted(f"{column.name}=…")
                raise DataError(f"{file.name} is in no folder named {folder}, unlike others")
            value = pa.scalar(partition[column.name.lower()], pa.string())
            columns[column.name] = pa.repeat(value, cells.rows)
        return replace(cells, columns=columns)


def _with_absent_columns(cells: Cells, names: Sequence[str]) -> Cells:
    if not names:
        return cells
    return replace(cells, columns=cells.columns | dict.fromkeys(names, pa.nulls(cells.rows, pa.string())))
