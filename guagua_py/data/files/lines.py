"""Reads a split as chunks of whole lines. A line ends with LF, CRLF or CR, as in Hadoop."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pyarrow as pa

from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.multiline import JoinedRows
from guagua_py.data.files.splits import Split
from guagua_py.errors import DataError

CHUNK_BYTES = 4 << 20
MAX_LINE_BYTES = 16 << 20
_PEEK_BYTES = 16 << 10
_LINE_END = re.compile(rb"\r\n|\n|\r(?=.)", re.DOTALL)


@dataclass(frozen=True)
class Place:
    """A line, counted from the chunk at `offset`. Its number in the file is worked out only for a message."""

    file: InputFile
    offset: int | None
    """None in a table without lines, where `line` counts rows."""
    line: int = 0

    @classmethod
    def from_value(cls, value: dict[str, Any]) -> "Place":
        return cls(InputFile(**value["file"]), value["offset"], value["line"])

    def __str__(self) -> str:
        return next(spell_places([self]))


def spell_places(places: Iterable[Place]) -> Iterator[str]:
    """As file:line. Given in file order, they cost one reading of each file between them."""
    for file, within in groupby(places, lambda place: place.file):
        first, *others = within
        if first.offset is None:
            yield from (f"{file.uri}, row {place.line + 1}" for place in (first, *others))
            continue
        with _open_text(file) as stream:
            position, ends, last = 0, 0, b""
            for place in (first, *others):
                while data := stream.read(min(CHUNK_BYTES, (place.offset or 0) - position)):
                    ends += _count_line_ends(last + data) - _count_line_ends(last)
                    position, last = position + len(data), data[-1:]
                yield f"{file.uri}:{ends + place.line + 1}"


@dataclass(frozen=True)
class Chunk:
    file: InputFile
    offset: int
    data: bytes
    stored_position: int
    """How far the stored file has been read, which differs from the offset under compression."""

    def place(self, line: int) -> Place:
        return Place(self.file, self.offset, line)

    def utf8(self) -> bytes:
        encoding = self.file.encoding if self.file.has_ascii_line_ends else "utf-8"
        if encoding == "utf-8" and self.data.isascii():
            return self.data
        try:
            # A byte order mark can stand anywhere in files that were joined.
            return self.data.decode(encoding).replace("\ufeff", "").encode()
        except UnicodeDecodeError as error:
            place = self.place(_count_line_ends(self.data[: error.start]))
            raise DataError(
                f"{place}: this is not {encoding} text; name the encoding with input.encoding "
                "(cp1252 and utf-16 are common on Windows)"
            ) from None


def read_chunks(split: Split, skip_to: int = 0, chunk_bytes: int = CHUNK_BYTES) -> Iterator[Chunk]:
    """The split's lines, without those before the line at offset `skip_to`."""
    file = split.file
    with _reporting_errors(file), file.open() as stored:
        if file.is_splittable:
            stream = stored
            offset = max(skip_to, _line_start_from(stored, file, split.start))
            end: float = _line_start_from(stored, file, split.end)
            stored.seek(offset)
        else:
            stream, offset, end = _as_text(stored, file), skip_to, float("inf")
            stream.read(skip_to)
        rest = b""
        while data := stream.read(int(max(0, min(max(chunk_bytes, len(rest)), end - offset - len(rest))))):
            if b"\n" not in data:  # the last CR may then be in what was left over
                data, rest = rest + data, b""
            if len(rest) + len(data) > MAX_LINE_BYTES and not _LINE_END.search(
                rest + data, 0, MAX_LINE_BYTES
            ):
                raise _too_long(Place(file, offset))
            # A final CR may be half of a CRLF.
            if cut := data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1:
                yield Chunk(file, offset, b"".join([rest, memoryview(data)[:cut]]), stored.tell())
                offset, rest = offset + len(rest) + cut, b""
            rest += data[cut:]
        if rest:
            yield Chunk(file, offset, rest, stored.tell())


def _line_start_from(stored: pa.NativeFile, file: InputFile, position: int) -> int:
    """The offset of the first line that starts at or after `position`."""
    if position in (0, file.size):
        return position
    stored.seek(position - 1)
    data = b""
    while not (match := _LINE_END.search(data)):
        if len(data) > MAX_LINE_BYTES:
            raise _too_long(Place(file, position))
        if not (more := stored.read(max(_PEEK_BYTES, len(data)))):
            return file.size
        data += more
    return position - 1 + match.end()


def _count_line_ends(data: bytes) -> int:
    return data.count(b"\n") + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)


def _too_long(place: Place) -> DataError:
    return DataError(f"{place}: the line is longer than {MAX_LINE_BYTES >> 20} MiB; is this a text file?")


def _as_text(stored: pa.NativeFile, file: InputFile) -> pa.NativeFile:
    stream = pa.CompressedInputStream(stored, file.compression) if file.compression else stored
    if not file.has_ascii_line_ends:
        stream = pa.transcoding_input_stream(stream, file.encoding, "utf-8")
    return JoinedRows(stream, MAX_LINE_BYTES) if file.multiline else stream


@contextmanager
def _open_text(file: InputFile) -> Iterator[pa.NativeFile]:
    with _reporting_errors(file), file.open() as stored:
        yield _as_text(stored, file)


@contextmanager
def _reporting_errors(file: InputFile) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise DataError(f"{file.uri} is not {file.encoding} text ({error}); correct input.encoding") from None
    except OSError as error:
        advice = (
            f"; is it a complete {file.compression} file?" if file.compression and not error.errno else ""
        )
        raise DataError(f"cannot read {file.uri}: {error}{advice}") from None
