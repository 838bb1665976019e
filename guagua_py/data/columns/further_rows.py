"""Where the first rows say nothing about a column, this module looks at rows from all over the input."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

import pyarrow as pa

from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.cells.text import as_text, sample_text
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.shard import FileShard
from guagua_py.data.files.splits import ShardPlan, Split
from guagua_py.data.formats.base import Format, evenly_spaced
from guagua_py.data.formats.sample import Sample
from guagua_py.data.rows.batch import Cells
from guagua_py.data.table.blocks import BlockStorage
from guagua_py.errors import DataError

if TYPE_CHECKING:
    from guagua_py.data.columns.layout import Layout

_MOST_PLACES = 16
_BYTES_AT_A_PLACE = 512 << 10
_MOST_COMPRESSED_CHUNKS = 4
_MOST_COLUMN_READS = 4000
_ENOUGH_CELLS = 1000


def look_further(sample: Sample, files: Sequence[InputFile], layout: "Layout") -> Sample:
    """Return the sample with further cells of the layout's features, for a bounded amount of work."""
    notation = layout.notation
    found: dict[str, list[str]] = {column.name: [] for column in layout.other_features}
    types = dict(sample.types)
    places = min(_MOST_PLACES, max(2, _MOST_COLUMN_READS // len(found)))
    for cells in _cells_all_over(files, layout, places):
        for name, known in found.items():
            column = cells.columns.get(name)
            if column is None or len(known) >= _ENOUGH_CELLS:
                continue
            if name in types and pa.types.is_null(types[name]):
                types[name] = column.type
            known.extend(_some_values(column, notation))
        if all(len(known) >= _ENOUGH_CELLS for known in found.values()):
            break
    further = {name: [*sample.cells[name], *known] for name, known in found.items()}
    return replace(sample, cells=sample.cells | further, types=types)


def _some_values(column: pa.Array, notation: Notation) -> list[str]:
    if column.null_count == len(column):
        return []
    text = as_text(column)
    distinct = text.unique()
    if len(distinct) == 1 and notation.is_missing(distinct[0].as_py() or ""):
        return []  # this spares an empty column the slower steps
    present = column.filter(notation.trim(text).is_valid())
    rows = evenly_spaced(range(len(present)), _ENOUGH_CELLS // 2)
    return sample_text(present.take(pa.array(rows, pa.int64())))


def _cells_all_over(files: Sequence[InputFile], layout: "Layout", places: int) -> Iterator[Cells]:
    if not files[0].is_splittable:
        places = min(places, _MOST_COMPRESSED_CHUNKS)
    chosen = evenly_spaced(files, places)
    places_in_file = places // len(chosen)
    for file in chosen:
        for split in _splits_all_over(file, layout.file_format, places_in_file):
            shard = FileShard(ShardPlan(0, (split,)), BlockStorage(0))
            with suppress(DataError):  # the worker that reads these rows says what is wrong
                content = layout.file_format.read_split(split, shard, layout, "float64")
                yield from islice(content.cells, 1 if file.is_splittable else places_in_file)


def _splits_all_over(file: InputFile, file_format: Format, count: int) -> Iterator[Split]:
    if not file.is_splittable:
        yield Split(file, 0, file.size)
        return
    stride = max(_BYTES_AT_A_PLACE, -(-file.size // count))
    for start in range(0, file.size, stride):
        end = min(start + stride, file.size)
        middle = min(start + _BYTES_AT_A_PLACE, end)
        # A format whose splits cannot be so small takes both.
        yield from file_format.spread_sample([Split(file, start, middle), Split(file, middle, end)], 1)
