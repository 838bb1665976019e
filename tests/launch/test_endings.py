"""However a job ends, the user hears why, and nothing is left behind."""

import json
import os
import shutil
import signal
import sys

import psutil
import pytest

import guagua_py as gg
from tests.support import PROGRAMS, defined, guagua, is_gone, wait_until


@pytest.mark.parametrize(
    ("victim", "how", "status", "said"),
    [
        ("launcher", signal.SIGINT, 130, "interrupted"),
        ("launcher", signal.SIGTERM, 130, "interrupted"),
        ("launcher", signal.SIGHUP, 130, "interrupted"),
        ("launcher", signal.SIGKILL, -9, ""),
        ("master", signal.SIGTERM, 130, ""),
    ],
)
def test_no_process_and_no_spill_file_is_left(
    tmp_path, tmp_path_factory, table, spawn, victim, how, status, said
):
    scratch, out = tmp_path_factory.mktemp("t"), tmp_path / "out"
    settings = defined(iterations=10**9, memory__limit=0, input__shard_bytes="100KiB")
    launcher = spawn(
        "run", "-i", table, "-o", out, "--workers", 2, *settings, env=os.environ | {"TMPDIR": str(scratch)}
    )
    wait_until(lambda: (out / "metrics.jsonl").exists() and (out / "metrics.jsonl").stat().st_size)
    children = psutil.Process(launcher.pid).children(recursive=True)
    assert ["worker" in child.cmdline() for child in children].count(True) == 2
    (master,) = (child for child in children if "master" in child.cmdline())

    os.kill(launcher.pid if victim == "launcher" else master.pid, how)
    errors = launcher.communicate(timeout=30)[1]
    wait_until(lambda: all(map(is_gone, children)), 15)
    assert launcher.returncode == status
    assert said in errors
    assert "Traceback" not in errors
    assert "was lost" not in errors
    assert not list(scratch.iterdir())
    assert not [name for name in ("_SUCCESS", "join.json", ".master.json") if (out / name).exists()]
    iterations = len((out / "metrics.jsonl").read_text().splitlines())
    found = json.loads(guagua("status", out, "--json").stdout)
    assert (found["status"], found["iteration"], found["checkpoint"]) == (
        "interrupted",
        iterations,
        iterations,
    )


def run_program(folder, name, workers=2):
    (folder / "numbers").write_text("1\n2\n")
    settings = defined(program=f"{PROGRAMS}:{name}", input__shard_bytes=2, cluster__threads=2)
    return guagua(
        "run", "-i", folder / "numbers", "-o", folder / "out", "--workers", workers, *settings, status=1
    ).stderr


@pytest.mark.parametrize("workers", [1, 2])
def test_a_workers_exception_does_not_wait_for_other_shards(tmp_path, workers):
    errors = run_program(tmp_path, "FailsInShardOne", workers)
    assert (
        f"compute failed on shard 1 ({tmp_path}/numbers, bytes 2 to 4): ZeroDivisionError: no luck" in errors
    )
    assert "sample_programs.py:" in errors
    assert any("Traceback" in log.read_text() for log in tmp_path.glob("out/logs/worker-*.log"))


def test_a_masters_exception_names_its_cause(tmp_path):
    assert "on the master: KeyError: 'absent'" in run_program(tmp_path, "FailsOnMaster")


def test_a_result_that_cannot_travel_is_named(tmp_path):
    assert "the result['seen'][0] is of type set" in run_program(tmp_path, "ReturnsASet")


def test_a_shard_that_kills_every_worker_is_named(tmp_path):
    errors = run_program(tmp_path, "KillsItsWorker")
    assert f"shard 1 ({tmp_path}/numbers, bytes 2 to 4) kills every worker that takes it" in errors


def test_a_master_that_keeps_dying_fails_the_job(tmp_path):
    assert "the master keeps dying: the last was killed" in run_program(tmp_path, "KillsItsMaster", workers=1)


def test_workers_that_cannot_start_fail_the_job(tmp_path, table, monkeypatch):
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    with pytest.raises(gg.JobError, match=r"workers keep dying: the last .* exited with status 1"):
        gg.run(input={"paths": table})
