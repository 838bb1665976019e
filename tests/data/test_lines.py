import bz2
import gzip
import random

import numpy as np
import pyarrow as pa
import pytest

from guagua_py.data.columns.layout import training_layout
from guagua_py.data.files import lines
from guagua_py.data.files.listing import list_files
from guagua_py.data.files.shard import FileShard
from guagua_py.data.files.splits import plan_shards, whole
from guagua_py.data.table.blocks import BlockStorage
from guagua_py.data.table.raw_table import RawTable
from guagua_py.errors import DataError
from tests.support import make_job

COMPRESSORS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def shards_of(path, shard_bytes=None):
    return [
        FileShard(plan, BlockStorage(1 << 30)) for plan in plan_shards(list_files([str(path)]), shard_bytes)
    ]


def read_lines(path, shard_bytes=None):
    return [line for shard in shards_of(path, shard_bytes) for line in shard.lines_if_any(keep_blank=True)]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("final_newline", [True, False])
def test_every_line_is_read_once_for_any_split_and_chunk_size(tmp_path, end, final_newline):
    draw, path = random.Random(1), tmp_path / "lines.txt"
    for _ in range(6):
        expected = [
            "".join(draw.choices("abé", k=draw.choice([0, 1, 3, 20]))) for _ in range(draw.randrange(9))
        ] + ["last"]
        path.write_bytes((end.join(expected) + end * final_newline).encode())
        for size in range(1, path.stat().st_size + 2):
            assert read_lines(path, size) == expected
            splits = [split for shard in shards_of(path, size) for split in shard.splits]
            chunks = [chunk for split in splits for chunk in lines.read_chunks(split, 0, draw.randint(1, 9))]
            assert [line.decode() for chunk in chunks for line in chunk.data.splitlines()] == expected


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("final_newline", [True, False])
@pytest.mark.parametrize("header", [[], ["label,serial"], ["A title", "", "label,serial"]], ids=len)
def test_every_row_is_parsed_once_for_any_split_size(tmp_path, end, final_newline, header):
    draw, job = random.Random(2), make_job()
    serials = [draw.randrange(10 ** draw.randint(1, 6)) for _ in range(14)]
    for name, part in (("a.csv", serials[:11]), ("b.csv", serials[11:])):
        text = end.join([*header, *(f"{serial % 2},{serial}" for serial in part)]) + end * final_newline
        (tmp_path / name).write_bytes(text.encode())
    layout = training_layout(list_files([str(tmp_path)]), job)
    for size in [1, 2, 3, *draw.sample(range(4, 200), 25)]:
        tables = [RawTable(shard, layout, job) for shard in shards_of(tmp_path, size)]
        assert [
            value
            for table in tables
            for rows in table.read(np.zeros(1000, int))
            for value in rows.features.numbers[0]
        ] == serials


@pytest.mark.parametrize("extension", COMPRESSORS)
def test_a_compressed_file_is_one_split_with_all_its_members(tmp_path, extension):
    path, compress = tmp_path / f"rows{extension}", COMPRESSORS[extension]
    path.write_bytes(compress(b"a\nb\n") + compress(b"c\r\nd"))
    assert len(shards_of(path, 1)) == 1
    assert read_lines(path, 1) == ["a", "b", "c", "d"]


@pytest.mark.parametrize("extension", COMPRESSORS)
def test_a_truncated_archive_is_an_error(tmp_path, extension):
    path = tmp_path / f"rows{extension}"
    path.write_bytes(COMPRESSORS[extension](random.Random(0).randbytes(9000).hex().encode())[:-40])
    with pytest.raises(DataError, match=f"cannot read {path}.*complete"):
        read_lines(path)


def test_a_place_knows_its_line_number_in_any_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 2)
    path = tmp_path / "numbers.txt"
    path.write_bytes(b"1\r\n2\n3\r4\r\n5\r\n6\n7")
    for chunk in lines.read_chunks(whole(list_files([str(path)])[0]), chunk_bytes=3):
        for n, line in enumerate(chunk.data.splitlines()):
            assert str(chunk.place(n)) == f"{path}:{line.decode()}"


@pytest.mark.parametrize("shard_bytes", [1 << 20, 1 << 30])
@pytest.mark.parametrize("end", [b"\n", b"\r"])
def test_an_endless_line_is_refused(tmp_path, shard_bytes, end):
    (tmp_path / "blob").write_bytes(b"short" + end + b"x" * (40 << 20))
    with pytest.raises(DataError, match="blob:2: the line is longer than 16 MiB"):
        read_lines(tmp_path / "blob", shard_bytes)


def test_a_file_that_changes_under_the_job_is_an_error(tmp_path):
    (tmp_path / "log").write_text("a\nb\n")
    (shard,) = shards_of(tmp_path / "log")
    (tmp_path / "log").write_text("a\n")
    with pytest.raises(DataError, match="had 4 bytes when the job started and has 2 now"):
        list(shard.lines_if_any())
