"""The master decides what each column is from a sample: the first rows, and the partitions' values."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa

from guagua_py.config.job import InputSettings
from guagua_py.data.cells.text import is_text_type
from guagua_py.data.columns.column import MAX_COLUMNS, Column
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.formats.base import FirstRows
from guagua_py.data.formats.registry import find_format
from guagua_py.errors import DataError


@dataclass(frozen=True)
class Sample:
    """A sample has some cells of every column, in whichever format the input is."""

    first_rows: FirstRows
    columns: list[Column]
    """All of them still have the role `ignored`. The partition columns come last."""
    cells: dict[str, Sequence[str]]
    types: dict[str, pa.DataType]
    """A column has a type here if its file has a schema."""

    def is_unreadable(self, name: str) -> bool:
        """Return whether a column has a type that is neither a number, a date nor text."""
        return name in self.types and not self.cells[name]

    def is_stored_as_text(self, name: str) -> bool:
        """Return whether a file's own schema says that a column holds text."""
        return name in self.types and is_text_type(self.types[name])

    @property
    def file_name(self) -> str:
        """Messages about the columns name this file."""
        return self.first_rows.file.name


def take_sample(files: Sequence[InputFile], settings: InputSettings, known_names: Collection[str]) -> Sample:
    """Read the first rows of the input. A line that holds `known_names` is a header."""
    file_format = find_format(settings.format, files)
    first_rows = file_format.read_first_rows(files, settings, known_names)
    names = first_rows.names
    if len(names) > MAX_COLUMNS:
        raise DataError(
            f"{first_rows.file.name} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}"
        )

    columns = [Column(name, position, "ignored") for position, name in enumerate(names)]
    cells = dict(zip(names, first_rows.cells, strict=True))
    stored_names = {name.lower() for name in names}
    for name in files[0].partition:
        if name.lower() not in stored_names:
            columns.append(Column(name, None, "ignored"))
            cells[name] = sorted({file.partition.get(name) or "" for file in files})
    return Sample(first_rows, columns, cells, dict(first_rows.types))
