"""Predictions as CSV that a spreadsheet takes for data alone."""

import codecs
import csv
import itertools
from collections.abc import Iterator
from pathlib import Path

from guagua_py.arrays import Array
from guagua_py.data.cells.text import Notation
from guagua_py.data.files.shard import FileShard
from guagua_py.storage.atomic import whole_file

_NUMBERS = Notation(".,", ())


def write_part(folder: Path, shard: FileShard, batches: Iterator[list[tuple[str, Array]]]) -> int:
    """Each batch is a list of named columns. Returns the rows written; without any, there is no file."""
    if (first := next(batches, None)) is None:
        return 0
    rows = 0
    with whole_file(folder / f"part-{shard.index:06}.csv") as file:
        writer = csv.writer(codecs.getwriter("utf-8")(file), lineterminator="\n")
        writer.writerow([_inert(name) for name, _ in first])
        for batch in itertools.chain([first], batches):
            writer.writerows(zip(*(_cells(column) for _, column in batch), strict=True))
            rows += len(batch[0][1])
    return rows


def _cells(column: Array) -> list[str]:
    if column.dtype.kind == "f":
        return [f"{value:.9g}" for value in column.tolist()]
    return [_inert(str(value)) for value in column.tolist()]


def _inert(text: str) -> str:
    """A spreadsheet would run text like =1+1 as a formula."""
    is_formula = len(text) > 1 and text[0] in "=+-@" and not _NUMBERS.is_number(text)
    return f"'{text}" if is_formula else text
