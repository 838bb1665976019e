"""A job reads each current row once: not deleted rows, unfinished files, or the same file through a link."""

import gzip
import json
import os
import shutil
import time
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import guagua_py as gg
from guagua_py.data.files.job_files import files_to_plan, input_files
from guagua_py.data.files.lines import read_chunks
from guagua_py.data.files.listing import list_files
from guagua_py.data.files.splits import whole
from tests.support import made_rows, make_job, train, write_rows


def make_files(root, *names, content="1\n"):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def listed(root, pattern="", **settings):
    job = make_job(input__paths=f"{root}/{pattern}", **settings)
    return [file.uri.removeprefix(f"{root}/") for file in files_to_plan(job.input)]


def commit(root, version, *actions):
    make_files(root, f"_delta_log/{version:020}.json", content="\n".join(map(json.dumps, actions)))


def add(path, **more):
    return {"add": {"path": path, **more}}


def remove(path):
    return {"remove": {"path": path}}


@pytest.fixture
def delta(tmp_path):
    make_files(tmp_path, "d=1/old", "d=1/new one", "d=2/kept", "d=2/uncommitted")
    commit(tmp_path, 0, {"protocol": {"minReaderVersion": 1}}, add("d=1/old"), add("d=2/kept"))
    commit(tmp_path, 1, add("d=1/new%20one"), remove("d=1/old"), add("d=2/kept"), remove("d=2/kept"))
    return tmp_path


def test_a_delta_table_trains_on_its_current_rows(shared, caplog):
    summary, _ = train(shared / "cases/delta-folder/t", input__label="y")
    assert summary["rows"]["read"] == 60
    assert caplog.text.count("1 of 2 files are left out, because _delta_log") == 1


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", ["d=1/new one", "d=2/kept"]),
        ("d=1", ["d=1/new one"]),
        ("d=2/*", ["d=2/kept"]),
        ("**/*e*", ["d=1/new one", "d=2/kept"]),
        ("d=1/old", ["d=1/old"]),
    ],
)
def test_the_delta_log_is_followed_for_any_part_of_its_table(delta, pattern, expected):
    assert listed(delta, pattern) == expected


def test_a_delta_checkpoint_stands_for_the_commits_before_it(delta):
    shutil.rmtree(delta / "_delta_log")
    commit(delta, 11, add("d=1/new%20one"), remove("d=1/old"))
    parts = {
        "10.checkpoint.0000000001.0000000002": "d=1/old",
        "10.checkpoint.0000000002.0000000002": "d=2/kept",
    }
    parts["11.checkpoint.0000000001.0000000002"] = "d=2/uncommitted"  # its second part is not written yet
    for name, path in parts.items():
        table = pa.Table.from_pylist([add(path, size=2)])
        pq.write_table(table, delta / "_delta_log" / f"{'0' * 18}{name}.parquet")
    assert listed(delta) == ["d=1/new one", "d=2/kept"]


@pytest.mark.parametrize(
    ("version", "action", "said"),
    [
        (2, add("d=2/kept", deletionVector={"cardinality": 1}), "deletion vectors.*df.write.parquet"),
        (2, {"metaData": {"configuration": {"delta.columnMapping.mode": "name"}}}, "column mapping"),
        (2, {"protocol": {"minReaderVersion": 3, "readerFeatures": ["v2Checkpoint"]}}, "v2Checkpoint"),
        (2, {"protocol": {"minReaderVersion": 4}}, "reader version 4"),
        (2, add("s3://bucket/other"), "another folder"),
        (2, add("d=3/lost"), "lists .*d=3/lost, which the folder lacks"),
        (2, {"add": 1}, "_delta_log is damaged"),
        (3, add("d=1/old"), "lacks version 2"),
    ],
)
def test_a_delta_table_whose_files_are_not_its_rows_is_refused(delta, version, action, said):
    commit(delta, version, action)
    with pytest.raises(gg.DataError, match=said):
        listed(delta)


def test_a_streams_files_are_those_that_it_committed(tmp_path):
    make_files(tmp_path, "a", "b", "failed")
    for batch, name in [("9.compact", "a"), ("10", "b")]:
        record = json.dumps({"path": f"hdfs://elsewhere/{name}", "action": "add"})
        make_files(tmp_path, f"_spark_metadata/{batch}", content=f"v1\n{record}")
    assert listed(tmp_path) == ["a", "b"]


@pytest.mark.parametrize(
    ("names", "patterns", "said"),
    [
        (["p=1/base_0000002/0", "p=1/delta_0000001_0000001_0000/0"], ["", "p=1", "*/*/0"], "Hive trans"),
        (["data/p=1/0", "metadata/v1.metadata.json", "metadata/m.avro"], ["", "data", "data/p=1"], "Iceberg"),
        (["2026/01/0", "2026/01/.hoodie_partition_metadata", ".hoodie/x"], ["", "2026/01"], "Hudi"),
        (["bucket-0/0", "manifest/m", "schema/schema-0", "snapshot/LATEST"], [""], "Paimon"),
        (["p=1/0", "_temporary/0/task/0"], ["", "p=*"], "holds _temporary"),
        (["0", "1._COPYING_"], ["", "*"], "still being written"),
        (["0.csv", "1.csv.part"], [""], "still being written"),
    ],
)
def test_other_table_formats_and_unfinished_folders_are_refused(tmp_path, names, patterns, said):
    make_files(tmp_path, *names)
    for pattern in patterns:
        with pytest.raises(gg.DataError, match=said):
            listed(tmp_path, pattern)
    assert listed(tmp_path, names[0]) == names[:1]


def test_folders_that_only_resemble_a_table_format_are_read(tmp_path, caplog):
    names = ["base_20260101/0", "data/0.part", "delta_20260101_20260102/0", "metadata/about.json"]
    make_files(tmp_path, *names)
    assert listed(tmp_path) == names
    make_files(tmp_path, "rows.tmp")
    assert listed(tmp_path, "*.tmp") == ["rows.tmp"]
    assert not caplog.text


def test_a_likely_copy_and_a_later_unfinished_job_get_a_notice(tmp_path, caplog):
    make_files(tmp_path, "a.csv", "a.csv.gz", "b.csv.gz", "_SUCCESS", "_temporary/0")
    assert listed(tmp_path) == ["a.csv", "a.csv.gz", "b.csv.gz"]
    assert f"{tmp_path}/a.csv.gz may repeat" in caplog.text
    assert "holds _temporary" in caplog.text


def test_a_file_is_read_once_under_its_own_name_however_many_links_lead_to_it(tmp_path, caplog):
    make_files(tmp_path, "t/year=2025/a", "t/year=2026/a", "outside")
    links = {"latest": "year=2026", "first": "year=2025/a", "year=2025/loop": "..", "x": "../outside"}
    for name, target in links.items():
        (tmp_path / "t" / name).symlink_to(target)
    (tmp_path / "by-link").symlink_to("t")
    for root in (tmp_path / "t", tmp_path / "by-link"):
        assert listed(root) == listed(root, "**") == ["x", "year=2025/a", "year=2026/a"]
    assert "is read once" in caplog.text
    assert listed(tmp_path / "t", input__test_paths=tmp_path / "t/latest") == ["x", "year=2025/a", "latest/a"]


@pytest.mark.parametrize("pattern", ["", "*", "*/*.csv", "**/*.csv", "latest"])
def test_a_link_that_leads_nowhere_is_named(tmp_path, pattern):
    make_files(tmp_path, "2025/a.csv")
    (tmp_path / "latest").symlink_to("2026")
    with pytest.raises(gg.DataError, match=r"latest is a link to .*2026, which is not there"):
        listed(tmp_path, pattern)
    assert listed(tmp_path, "2*") == ["2025/a.csv"]


def rewrite_with_the_same_size_and_time(path):
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text(path.read_text().replace("1", "2"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("chunks_before", [0, 1])
def test_a_file_that_changes_before_or_while_it_is_read_is_refused(tmp_path, chunks_before):
    make_files(tmp_path, "rows", content="1\n" * 10)
    (file,) = list_files([str(tmp_path)])
    chunks = read_chunks(whole(file), chunk_bytes=4)
    for _ in range(chunks_before):
        next(chunks)
    rewrite_with_the_same_size_and_time(tmp_path / "rows")
    with pytest.raises(gg.DataError, match="rows has changed since the job started"):
        list(chunks)


def test_another_host_may_read_its_own_copy_unless_that_changes_after_the_listing(tmp_path):
    make_files(tmp_path, "rows")
    (file,) = list_files([str(tmp_path)])
    elsewhere = replace(file, modified_ns=1, changed_ns=1, listed_on="another host", listed_ns=time.time_ns())
    assert elsewhere.first_bytes() == b"1\n"
    with pytest.raises(gg.DataError, match="has changed"):
        replace(elsewhere, listed_ns=file.changed_ns - 1).first_bytes()


@pytest.mark.parametrize(
    ("name", "content"),
    [("0.gz", gzip.compress(b"", mtime=0)), ("0", b"\n"), ("0", b"\xef\xbb\xbf"), ("0", b"# none\n")],
)
def test_a_first_part_without_rows_does_not_decide_the_format(tmp_path, name, content):
    (tmp_path / "1").write_text("".join(f"{n % 2} {n % 3}:1 {3 + n % 5}:0.5\n" for n in range(50)))
    _, expected = train(tmp_path)
    (tmp_path / name).write_bytes(content)
    assert train(tmp_path)[1].to_bytes() == expected.to_bytes()


def test_parts_without_rows_make_no_difference_to_parquet(tmp_path):
    pq.write_table(pa.table({"y": [0, 1] * 20, "x": np.arange(40) / 7}), tmp_path / "5.parquet")
    _, expected = train(tmp_path)
    (tmp_path / "0.gz").write_bytes(gzip.compress(b""))
    (tmp_path / "1").write_text("\n")
    pq.write_table(pa.table({}), tmp_path / "2.parquet")
    pq.write_table(pa.table({"other": pa.array([], pa.string())}), tmp_path / "9.parquet")
    summary, model = train(tmp_path)
    assert summary["rows"]["read"] == 40
    assert model.to_bytes() == expected.to_bytes()


def test_a_partitions_value_need_not_be_utf8(tmp_path):
    for label in (b"caf\xe8", b"caf\xe9"):
        folder = tmp_path / os.fsdecode(b"k=" + label)
        folder.mkdir()
        write_rows(folder / "rows.csv", made_rows(30, 2))
    assert train(tmp_path, input__label="k")[0]["classes"] == [r"caf\xe8", r"caf\xe9"]


@pytest.mark.parametrize(
    ("folder", "column"), [("event-date", "event-date"), ("1st.day", "1st.day"), ("a%3Ab c", "a:b c")]
)
def test_a_partition_column_may_have_any_name(tmp_path, folder, column):
    for label in "01":
        (tmp_path / f"{folder}={label}").mkdir()
        write_rows(tmp_path / f"{folder}={label}/rows.csv", [row[1:] for row in made_rows(30, 2)])
    summary, _ = train(tmp_path, input__label=column)
    assert (summary["label"], summary["classes"]) == (column, ["0", "1"])


def test_a_filter_tells_long_partition_values_apart(tmp_path):
    first, second = "k=1234567890123456001/a", "k=1234567890123456002/a"
    make_files(tmp_path, first, second)
    assert listed(tmp_path, input__where="k != 1234567890123456001") == [second]


def test_a_checkpoint_of_reading_version_1_goes_on_with_its_files(delta, caplog):
    settings = make_job(input__paths=delta, input__reading_version=1).input
    every_file = sorted(str(path) for path in delta.glob("d=*/*"))
    current = [file.uri for file in input_files(settings)]
    assert [file.uri for file in files_to_plan(settings, current)] == current
    assert "began with" not in caplog.text
    assert [file.uri for file in files_to_plan(settings, every_file)] == every_file
    assert "goes on with the files that it began with" in caplog.text


def test_a_parquet_footer_that_counts_no_rows_hides_none(shared):
    path = shared / "cases/parquet-footer-zero-rows/t.parquet"
    assert train(path, input__label="y")[0]["rows"]["read"] == 40
