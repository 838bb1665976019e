"""The first rows of the input, in whichever format it is."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from guagua_py.config.job import InputSettings
from guagua_py.data.cells.text import Notation
from guagua_py.data.columns.column import Column, column_names
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.formats import libsvm, parquet
from guagua_py.data.formats.delimited import dialect
from guagua_py.data.formats.delimited.dialect import MAX_COLUMNS, Dialect
from guagua_py.errors import DataError


@dataclass(frozen=True)
class Sample:
    format: str
    file: InputFile
    notation: Notation
    named: bool
    columns: list[Column]
    """All still ignored; those from folder names come last."""
    cells: dict[str, Sequence[str]]
    row_bytes: float
    dialect: Dialect | None = None
    notices: list[str] = field(default_factory=list)


def take_sample(files: Sequence[InputFile], settings: InputSettings, known_names: Collection[str]) -> Sample:
    form = _format_of(files[0]) if settings.format == "auto" else settings.format
    notation, file = Notation(".", settings.missing), files[0]
    found, notices = None, []
    cells: Sequence[Sequence[str]]
    if form == "delimited":
        start = dialect.sniff(files, settings, known_names)
        found, file, notices, row_bytes = start.dialect, start.file, start.notices, start.row_bytes
        notation, named = found.notation, found.header is not None
        names = column_names(found.header or [""] * found.width)
        notices += [
            f"two columns are named {old!r}; the later one is {new!r} here"
            for old, new in zip(found.header or (), names, strict=False)
            if old and old != new
        ]
        cells = list(zip(*start.rows, strict=True)) or [()] * found.width
    elif form == "parquet":
        names, cells, row_bytes = parquet.first_rows(files)
        named = True
    else:
        (names, cells, row_bytes), named = libsvm.first_rows(file), True
    if len(names) > MAX_COLUMNS:
        raise DataError(f"{file.uri} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}")

    columns = [Column(name, position, "ignored") for position, name in enumerate(names)]
    by_name = dict(zip(names, cells, strict=True))
    stored = {name.lower() for name in names}
    for name in files[0].partition:
        if name.lower() not in stored:
            columns.append(Column(name, None, "ignored"))
            by_name[name] = sorted({each.partition.get(name) or "" for each in files})
    return Sample(form, file, notation, named, columns, by_name, row_bytes, found, notices)


def _format_of(file: InputFile) -> str:
    magic = file.first_bytes()
    if magic.startswith(b"PAR1") or file.uri.lower().endswith(".parquet"):
        return "parquet"
    if magic.startswith((b"ORC\0", b"ORC\n", b"ORC\x11", b"Obj\x01", b"SEQ\x06")):
        raise DataError(
            f"{file.uri} is an ORC, Avro or sequence file, which is not read; export it as Parquet or CSV"
        )
    if not file.compression and magic.startswith((b"\x1f\x8b", b"BZh9", b"\x28\xb5\x2f\xfd")):
        raise DataError(f"{file.uri} is compressed; end its name in .gz, .bz2 or .zst to say how")
    return "libsvm" if libsvm.recognises(file) else "delimited"
