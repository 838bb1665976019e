"""The local store does what every store promises."""

import os
import subprocess
import sys

import pytest

from guagua_py.errors import JobError
from guagua_py.storage import store_for

STORE = store_for("/")


def test_paths_are_local_and_uris_are_not(tmp_path):
    addresses = [tmp_path, "a.csv", "hdfs:///a.csv", "s3://bucket/a.csv"]
    assert [store_for(address).is_local for address in addresses] == [True, True, False, False]


def test_a_written_file_can_be_read_listed_renamed_and_deleted(tmp_path):
    first, second = f"{tmp_path}/new/a", f"{tmp_path}/other/b"
    STORE.write(first, b"abc")
    assert STORE.info(first)[:3] == (first, 3, False)
    assert STORE.children(f"{tmp_path}/new") == [STORE.info(first)]
    with STORE.open(first) as file, STORE.open_for_arrow(first) as stream, STORE.local_path(first) as path:
        assert file.read() == stream.read() == path.read_bytes() == b"abc"

    STORE.rename(first, second)
    assert (STORE.read_small(first), STORE.read_small(second)) == (None, b"abc")
    STORE.download(second, tmp_path / "copy/c")
    STORE.write(first, tmp_path / "copy/c")
    assert STORE.read_small(first) == b"abc"

    for address in (first, f"{tmp_path}/other", f"{tmp_path}/absent"):
        STORE.delete(address)
        assert (STORE.info(address), STORE.children(address)) == (None, [])


def test_a_failed_write_names_the_file(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(JobError, match=f"cannot write {tmp_path}/file/below"):
        STORE.write(f"{tmp_path}/file/below", b"")


def test_a_skipped_name_is_not_even_looked_at(tmp_path):
    (tmp_path / ".loop").symlink_to(".loop")
    assert STORE.children(str(tmp_path), skip=lambda name: name.startswith(".")) == []


def test_a_pipe_is_neither_a_file_nor_a_folder(tmp_path):
    pipe = f"{tmp_path}/pipe"
    os.mkfifo(pipe)
    assert STORE.info(pipe) is None
    assert STORE.is_pipe_or_device(pipe)
    assert not STORE.is_pipe_or_device(str(tmp_path))


def test_a_link_is_the_same_file_and_a_copy_is_not(tmp_path):
    for name in ("file", "copy"):
        (tmp_path / name).write_text("x")
    (tmp_path / "link").symlink_to("file")
    others = [f"{tmp_path}/link", f"{tmp_path}/copy", f"{tmp_path}/absent", "s3://bucket/file"]
    assert [STORE.same_file(f"{tmp_path}/file", other) for other in others] == [True, False, False, False]


def test_a_file_that_is_written_again_has_another_version(tmp_path):
    address = f"{tmp_path}/file"
    STORE.write(address, b"a")
    before = STORE.version(address, 0)
    assert STORE.version(address, 0) == before
    STORE.write(address, b"b")
    assert STORE.version(address, 0) != before


@pytest.mark.slow
def test_reading_a_job_file_imports_neither_arrow_nor_numpy():
    script = "import sys, guagua_py.config.resolve, guagua_py.storage.remote; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pyarrow", "numpy"} & set(modules)
