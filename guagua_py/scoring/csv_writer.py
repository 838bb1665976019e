"""Predictions are written as CSV that a spreadsheet takes for data alone."""

import codecs
import csv
import itertools
from collections.abc import Iterator
from pathlib import Path

from guagua_py.arrays import Array
from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.files.shard import FileShard
from guagua_py.storage.atomic import whole_file

_NUMBERS = Notation(".,", ())


def write_part(folder: Path, shard: FileShard, batches: Iterator[list[tuple[str, Array]]]) -> int:
    """Write batches of named columns, and return the number of rows. Without any, there is no file."""
    first = next(batches, None)
    if first is None:
        return 0
    rows = 0
    with whole_file(folder / f"part-{shard.index:06}.csv") as file:
        writer = csv.writer(codecs.getwriter("utf-8")(file), lineterminator="\n")
        writer.writerow([_as_text(name) for name, _ in first])
        for batch in itertools.chain([first], batches):
            columns = [_cells(column) for _, column in batch]
            writer.writerows(zip(*columns, strict=True))
            rows += len(columns[0])
    return rows


def _cells(column: Array) -> list[str]:
    if column.dtype.kind == "f":
        return [f"{value:.9g}" for value in column.tolist()]
    return [_as_text(str(value)) for value in column.tolist()]


def _as_text(text: str) -> str:
    """A spreadsheet would run text like =1+1 as a formula."""
    is_formula = len(text) > 1 and text[0] in "=+-@" and not _NUMBERS.is_number(text)
    return f"'{text}" if is_formula else text
