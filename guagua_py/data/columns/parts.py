"""The parts of a table may differ in their columns, as when one was added or dropped over time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from guagua_py.data.columns.column import Column, without_partitions
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.formats.base import evenly_spaced
from guagua_py.errors import DataError, listing, quoted

if TYPE_CHECKING:
    from guagua_py.data.columns.layout import Layout
    from guagua_py.data.formats.sample import Sample

_PARTS_TO_COMPARE = 4


class PartDifferences(NamedTuple):
    """A part lacks the columns with these names. The findings tell the user how it differs."""

    absent: Sequence[str] = ()
    findings: Sequence[str] = ()


def with_later_columns(sample: "Sample", files: Sequence[InputFile]) -> "Sample":
    """Add the columns that the first part lacks, and that the last or a few others have."""
    stored = without_partitions(sample.columns)
    partitions = sample.columns[len(stored) :]
    known = {column.name.lower() for column in sample.columns}
    cells = dict(sample.cells)
    types = dict(sample.types)
    for file in evenly_spaced(files, _PARTS_TO_COMPARE)[1:]:
        for name in _names_in(file, sample):
            if name.lower() not in known:
                known.add(name.lower())
                stored.append(Column(name, len(stored), "ignored"))
                cells[name] = [""]
                if types:
                    types[name] = pa.null()
    return replace(sample, columns=stored + partitions, cells=cells, types=types)


def _names_in(file: InputFile, sample: "Sample") -> Sequence[str]:
    with suppress(DataError):  # the worker that reads the file says what is wrong
        return sample.first_rows.format.column_names_in(file)
    return []


def compare_part(
    names: Sequence[str], absent: Sequence[Column], layout: "Layout", source: str
) -> PartDifferences:
    """Judge a part that has these names, and lacks the `absent` ones among the columns to be read.

    In training, its rows then miss those values. A part that also has a new column may have renamed one.
    """
    first_width = layout.first_part_width
    lacked = listing(quoted(column.name) for column in absent)
    lack = f"{source} lacks {lacked}, which other files have"
    if first_width is None or any(column.role not in ("feature", "ignored") for column in absent):
        if absent:
            raise DataError(f"{lack}; add the column, or leave it out with input.ignore")
        return PartDifferences()

    stored = without_partitions(layout.columns)
    first_names = {column.name.lower() for column in stored[:first_width]}
    new_names = [name for name in names if name.lower() not in first_names]
    if new_names and any(column.name.lower() in first_names for column in absent):
        raise DataError(
            f"{lack}, and has {listing(map(quoted, new_names))}; "
            "give a column one name in all files, or leave it out with input.ignore"
        )
    findings = [f"lacks {lacked}, whose values are missing in its rows"] if absent else []
    known = {column.name.lower() for column in layout.columns}
    if unknown := [quoted(name) for name in new_names if name.lower() not in known]:
        findings.append(f"has {listing(unknown)}, which the first and last files lack, and which is left out")
    return PartDifferences([column.name for column in absent], findings)
