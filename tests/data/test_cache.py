import json
import os
import shutil
import stat
import time

import numpy as np
import pytest

import guagua_py as gg
from guagua_py.data.table import cache_key, raw_table
from guagua_py.errors import DataError
from tests.support import customers, defined, guagua, made_rows, sparse_rows, train, write_frame, write_rows


@pytest.fixture
def parsed(monkeypatch):
    """The shards that were parsed, and not taken from the cache."""
    shards, reader = [], raw_table.Reader
    monkeypatch.setattr(
        raw_table, "Reader", lambda shard, *rest: shards.append(shard.index) or reader(shard, *rest)
    )
    monkeypatch.setattr(cache_key, "_FINE_CLOCK_NS", 0)
    return shards


@pytest.fixture
def rows(tmp_path):
    return write_rows(tmp_path / "rows.csv", made_rows(900, 6))


def entries(cache_home):
    return sorted(cache_home.glob("guagua-py/shards-*/*"))


def outcome(path, **settings):
    summary, model = train(path, **{"input__shard_bytes": 9000} | settings)
    return model.to_bytes(), {key: value for key, value in summary.items() if not key.endswith("seconds")}


@pytest.mark.parametrize("kind", ["mixed", "sparse", "spilled"])
def test_a_second_job_parses_nothing_and_gives_the_same(tmp_path, parsed, kind):
    if kind == "sparse":
        path, settings = sparse_rows(tmp_path, 2000), {}
    else:
        path = write_frame(tmp_path / "rows.csv", customers(900))
        path.write_text(path.read_text() + "a,short,row\n")
        settings = {"input__label": "churn", "input__bad_rows": "skip", "input__split_by": "account"}
        settings |= {"memory__limit": 0} if kind == "spilled" else {}
    first = outcome(path, **settings)
    assert len(parsed) > 2
    parsed.clear()
    assert (outcome(path, **settings), parsed) == (first, [])
    assert outcome(path, cache__enabled=False, **settings) == first


@pytest.mark.parametrize(
    ("setting", "parses_again"),
    [
        *((each, False) for each in ({"seed": 1}, {"program": "logistic"}, {"input__test_fraction": 0.5})),
        *(
            (each, False)
            for each in ({"input__standardize": False}, {"input__sample": 0.5}, {"input__positive": "0"})
        ),
        *(
            (each, True)
            for each in ({"input__where": "x0 > 0"}, {"input__ignore": "x1"}, {"input__missing": "0.1"})
        ),
        *(
            (each, True)
            for each in ({"input__label_map": {"0": "no", "1": "yes"}}, {"model__dtype": "float64"})
        ),
        *((each, True) for each in ({"input__categorical": "x2"}, {"input__shard_bytes": 7000})),
    ],
    ids=str,
)
def test_only_the_settings_of_reading_are_in_the_key(rows, parsed, setting, parses_again):
    outcome(rows)
    parsed.clear()
    cached = outcome(rows, **setting)
    assert bool(parsed) == parses_again
    assert cached == outcome(rows, cache__enabled=False, **setting)


def test_a_change_that_keeps_the_size_and_the_time_is_noticed(rows, parsed):
    before, times = outcome(rows), rows.stat()
    with open(rows, "r+b") as file:
        file.seek(at := rows.read_bytes().index(b"\n0,", 6000) + 1)
        file.write(b"1")
    os.utime(rows, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert at > 4096
    assert before != outcome(rows) == outcome(rows, cache__enabled=False)


def test_a_file_that_was_just_written_is_not_kept(rows, cache_home, monkeypatch):
    monkeypatch.setattr(cache_key, "_FINE_CLOCK_NS", 60 * 10**9)
    outcome(rows)
    assert not entries(cache_home)


def test_a_file_that_changes_while_it_is_read_is_not_kept(rows, parsed, cache_home, monkeypatch):
    reader = raw_table.Reader
    monkeypatch.setattr(
        raw_table, "Reader", lambda *given: time.sleep(0.02) or rows.touch() or reader(*given)
    )
    outcome(rows)
    assert not entries(cache_home)


def test_bad_rows_fail_a_job_that_follows_one_which_skipped_them(rows, parsed):
    rows.write_text(rows.read_text() + "1,2\n")
    outcome(rows, input__bad_rows="skip")
    with pytest.raises(DataError, match=r"rows\.csv:902"):
        outcome(rows)


def test_a_damaged_entry_is_parsed_again_and_replaced(rows, parsed, cache_home):
    expected, random = outcome(rows), np.random.default_rng(0)
    victim, other, *_ = entries(cache_home)
    whole = victim.read_bytes()
    first_value = 16 + int.from_bytes(whole[:8], "little")
    damaged = [whole[:size] for size in (0, 5, first_value, len(whole) // 2, len(whole) - 16, len(whole) - 1)]
    damaged += [bytes(len(whole)), other.read_bytes(), whole[:first_value] + whole[-16:], whole + b"x"]
    for at in (0, 7, 8, len(whole) - 1, *random.integers(0, len(whole), 8)):
        damaged.append(whole[:at] + bytes([whole[at] ^ 0x40]) + whole[at + 1 :])
    for content in damaged:
        victim.write_bytes(content)
        parsed.clear()
        assert (outcome(rows), len(parsed), victim.read_bytes()) == (expected, 1, whole)


def test_it_keeps_to_its_limit_by_dropping_what_was_used_longest_ago(rows, parsed, cache_home):
    old, used, new = (shutil.copy(rows, rows.with_name(name)) for name in ("old.csv", "use.csv", "new.csv"))
    outcome(used)
    limit = int(2.5 * sum(entry.stat().st_blocks * 512 for entry in entries(cache_home)))
    (foreign := entries(cache_home)[0].with_name("notes.txt")).write_text("not ours")
    (abandoned := entries(cache_home)[0].with_suffix(".x.partial")).touch()
    os.utime(abandoned, (0, 0))
    for path in (old, used, new):
        time.sleep(0.02)
        outcome(path, cache__limit=limit)
    assert sum(entry.stat().st_size for entry in entries(cache_home)) <= limit
    assert foreign.exists()
    assert not abandoned.exists()
    for path, is_whole in ((used, True), (new, True), (old, False)):
        parsed.clear()
        outcome(path, cache__limit=limit)
        assert (not parsed) == is_whole


def test_an_input_beyond_the_limit_keeps_its_first_shards(rows, parsed, cache_home):
    outcome(rows, cache__limit=30_000)
    shards = len(parsed)
    parsed.clear()
    outcome(rows, cache__limit=30_000)
    assert 0 < len(parsed) == shards - len(entries(cache_home)) < shards


def test_a_lowered_limit_holds_from_the_next_job(rows, parsed, cache_home):
    outcome(rows)
    time.sleep(0.02)
    outcome(rows, cache__limit=0)
    assert not entries(cache_home)


def test_it_is_private_and_shuns_a_folder_that_is_not(rows, parsed, cache_home, caplog):
    expected = outcome(rows)
    folder = entries(cache_home)[0].parent
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, *entries(cache_home))} == {0o700, 0o600}
    folder.chmod(0o777)
    parsed.clear()
    assert outcome(rows, cache__dir=str(folder.parent)) == expected
    assert len(parsed) == len(entries(cache_home))
    assert "other users can reach it" in caplog.text


def test_a_folder_that_cannot_be_made_costs_only_a_notice(rows, parsed, caplog):
    assert outcome(rows, cache__dir=str(rows / "inside")) == outcome(rows)
    assert "cache.enabled=false" in caplog.text


def test_nothing_is_kept_when_it_is_off_or_of_a_callers_table(rows, parsed, cache_home):
    outcome(rows, cache__enabled=False)
    gg.testing.run(data=customers(200), input={"label": "churn"}, iterations=1)
    assert not entries(cache_home)


def test_workers_share_it_and_the_summary_counts(rows, tmp_path):
    results = []
    for name, workers in (("first", 2), ("second", 1)):
        guagua(
            "run",
            "-i",
            rows,
            "-o",
            tmp_path / name,
            "--workers",
            workers,
            *defined(input__shard_bytes=9000, iterations=2),
        )
        summary = json.loads((tmp_path / name / "summary.json").read_text())
        results.append(((tmp_path / name / "model.safetensors").read_bytes(), summary["cached_shards"]))
    assert results == [(results[0][0], 0), (results[0][0], summary["shards"])]
