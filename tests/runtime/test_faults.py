"""Real processes, struck at named places. Each job ends with the bytes of one that ran in peace."""

import json
import os
import shutil
import signal
import socket
import urllib.request
from collections import Counter

import pytest

from guagua_py.runtime.output.status import recorded_status
from tests.support import PROGRAMS, guagua, run_here, wait_until, write_rows

SHARDS = 8


class Scenario:
    def __init__(self, folder):
        self.folder, self.out, self.job = folder, folder / "out", folder / "job.json"
        write_rows(folder / "numbers", [[f"{n * 1.1:07.2f}"] for n in range(SHARDS * 10)])

    def plan(self, faults=None, seconds=0, iterations=6, **settings):
        self.faults = faults or {}
        self.settings = {"program": f"{PROGRAMS}:Scripted", "input.shard_bytes": 80}
        params = {"faults": self.faults, "marks": str(self.folder), "seconds": seconds}
        own = {"input.paths": ["numbers"], "output": "out", "iterations": iterations, "params": params}
        self.job.write_text(
            json.dumps(self.settings | own | {key.replace("__", "."): v for key, v in settings.items()})
        )
        return self.job

    def metrics(self):
        return [json.loads(line) for line in (self.out / "metrics.jsonl").read_text().splitlines()]

    def loads(self):
        return Counter(map(int, (self.folder / "loads").read_text().split()))

    def owned(self):
        """Shards by the worker's pid."""
        return {worker["pid"]: worker["shards"] for worker in recorded_status(self.out).get("workers", [])}

    def wrap_up(self, master):
        """Ends a job without end by running it again, to where it stands."""
        master.terminate()
        assert master.wait(60) == 130
        return ["master", self.job, "--resume", "--workers", 1, f"-Diterations={len(self.metrics())}"]

    def check(self):
        summary = json.loads((self.out / "summary.json").read_text())
        iterations, peace = summary["iterations"], self.folder / "peace"
        assert all((self.folder / f"fired-{name}").exists() for name in self.faults)
        peace.mkdir()
        params = {"faults": {}, "marks": str(peace)}
        run_here(
            self.folder / "numbers",
            output=peace / "out",
            iterations=iterations,
            params=params,
            **self.settings,
        )
        assert (self.out / "model.safetensors").read_bytes() == (peace / "out/model.safetensors").read_bytes()
        assert [line["iteration"] for line in self.metrics()] == list(range(1, iterations + 1))
        assert summary["counters"] == {"computes": SHARDS * iterations}
        return summary


@pytest.fixture
def scenario(tmp_path):
    return Scenario(tmp_path)


def test_workers_that_die_or_hang_while_loading_or_computing(scenario):
    faults = {
        "load-1": "SIGKILL",
        "compute-2-6": "SIGKILL",
        "compute-4-0": "SIGSTOP",
        "compute-6-7": "SIGKILL",
    }
    guagua("run", scenario.plan(faults, cluster__timeout=1.5, cluster__balance=False), "--workers", 2)
    assert scenario.check()["lost_workers"] == 4


def test_survivors_keep_their_shards(scenario, spawn):
    master = spawn(
        "master", scenario.plan({"compute-3-0": "SIGKILL"}, cluster__balance=False), "--workers", 4
    )
    for _ in range(4):
        spawn("worker", "--join", scenario.out / "join.json")
    assert master.wait(60) == 0
    scenario.check()
    assert scenario.loads() == Counter([*range(SHARDS), 0, 1])


def test_backups_carry_a_job_past_a_hung_worker_before_it_is_given_up(scenario):
    guagua("run", scenario.plan({"compute-2-0": "SIGSTOP"}, cluster__timeout=3600), "--workers", 2)
    summary = scenario.check()
    assert (summary["lost_workers"], summary["backup_shards"] >= 4) == (0, True)


def test_a_compute_that_outlasts_the_timeout_is_no_death(scenario):
    job = scenario.plan({"compute-2-0": "hold the GIL"}, cluster__timeout=1, cluster__balance=False)
    guagua("run", job, "--workers", 1)
    assert scenario.check()["lost_workers"] == 0


def test_a_master_that_dies_or_hangs_in_any_round_comes_back_to_loaded_workers(scenario):
    faults = dict.fromkeys(["survey", "start", "update-1", "update-6", "finish"], "SIGKILL") | {
        "update-4": "SIGSTOP"
    }
    job = scenario.plan(faults, checkpoint__every=2, cluster__timeout=2, cluster__balance=False)
    assert guagua("run", job, "--workers", 2).stderr.count("starting it again") == 6
    assert scenario.check()["resumed_from"] in (4, 6)
    assert scenario.loads() == Counter(range(SHARDS))


@pytest.mark.parametrize(("how", "status", "resumed"), [("SIGKILL", -9, (0,)), ("SIGTERM", 130, (3,))])
def test_workers_with_a_copied_join_file_find_the_resumed_master(
    scenario, spawn, tmp_path_factory, how, status, resumed
):
    job = ["master", scenario.plan({"update-3": how}), "--workers", 2, "--listen", "127.0.0.1:0", "--resume"]
    scratch = tmp_path_factory.mktemp("t")
    first = spawn(*job, env=os.environ | {"TMPDIR": str(scratch)})
    wait_until((scenario.out / "join.json").exists)
    copy = shutil.copy(scenario.out / "join.json", scenario.folder)
    workers = [spawn("worker", "--join", copy) for _ in range(2)]
    assert first.wait(60) == status
    assert ("dead" if how == "SIGKILL" else "interrupted") in guagua("status", scenario.out).stdout
    guagua(*job)
    assert [worker.wait(60) for worker in workers] == [0, 0]
    assert scenario.check()["resumed_from"] in resumed
    assert scenario.loads() == Counter(range(SHARDS))
    assert len(list(scenario.out.glob("logs/worker-*.log"))) == 4
    assert not (scenario.out / ".master.json").exists()
    assert not list(scratch.iterdir())


def test_workers_join_and_drain_and_it_all_can_be_watched(scenario, spawn):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    job = scenario.plan(seconds=0.01, iterations=10**6, cluster__metrics_port=port)
    master, join = spawn("master", job, "--workers", 1), ["worker", "--join", scenario.out / "join.json"]
    wait_until(lambda: "round" in recorded_status(scenario.out))
    assert "waiting for workers to join: 0 of 1" in guagua("status", scenario.out).stdout
    first = spawn(*join)
    wait_until(lambda: scenario.owned() == {first.pid: 8} and scenario.metrics())
    second = spawn(*join)
    wait_until(lambda: scenario.owned() == {first.pid: 4, second.pid: 4})
    assert "to compute shard" in guagua("status", scenario.out).stdout
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}"
    ) as page:
        lines = page.read().decode().splitlines()
    assert {"guagua_workers 2.0", "guagua_moved_shards_total 4.0", 'guagua_figure{name="rows"} 80.0'} <= set(
        lines
    )

    first.terminate()
    assert first.wait(60) == 0
    wait_until(lambda: scenario.owned() == {second.pid: 8})
    assert recorded_status(scenario.out)["lost_workers"] == 0
    guagua(*scenario.wrap_up(master))
    scenario.check()


def test_a_newcomer_that_cannot_read_the_input_is_sent_away(scenario, spawn):
    master = spawn("master", scenario.plan(seconds=0.01, iterations=10**6), "--workers", 1)
    spawn(*(join := ["worker", "--join", scenario.out / "join.json"]))
    wait_until(lambda: recorded_status(scenario.out).get("iteration"))
    hidden = (scenario.folder / "numbers").rename(scenario.folder / "hidden")
    assert "cannot read" in guagua(*join, status=1).stderr
    hidden.rename(scenario.folder / "numbers")
    guagua(*scenario.wrap_up(master))
    scenario.check()


def test_shards_move_away_from_a_slow_worker(scenario, spawn):
    master = spawn("master", scenario.plan(seconds=0.01, iterations=10**6), "--workers", 2)
    join = ["worker", "--join", scenario.out / "join.json", "--threads", 1]
    fast, slow = spawn(*join), spawn(*join, env=os.environ | {"SLOWER": "6"})
    wait_until(lambda: scenario.owned() == {fast.pid: 7, slow.pid: 1})
    guagua(*scenario.wrap_up(master)[:4], 2, f"-Diterations={len(scenario.metrics())}")
    assert "times slower than the others" in master.stderr.read()
    scenario.check()


def test_with_a_ratio_below_one_an_iteration_goes_on_without_late_shards(scenario):
    settings = {"cluster__min_ratio": 0.5, "cluster__round_timeout": 1, "cluster__timeout": 60}
    job = scenario.plan({"compute-2-6": "hold the GIL"}, iterations=2, cluster__threads=1, **settings)
    assert "late results, of shard" in guagua("run", job, "--workers", 2).stdout
    dropped = json.loads((scenario.out / "summary.json").read_text())["dropped"]
    assert {"6": 1, "7": 1}.items() <= dropped.items() <= {str(n): 1 for n in range(4, 8)}.items()
    first, second = scenario.metrics()
    assert (first["rows"], second["rows"], second["dropped_shards"]) == (
        80,
        80 - 10 * len(dropped),
        len(dropped),
    )


def test_a_worker_does_not_follow_its_folder_to_another_job(scenario, spawn):
    master = spawn("master", scenario.plan({"update-2": "SIGKILL"}), "--workers", 1)
    worker = spawn("worker", "--join", scenario.out / "join.json")
    assert master.wait(60) == -signal.SIGKILL
    spawn("master", scenario.job, "--workers", 1, "-Dseed=1", "--overwrite")
    assert "is now another job's" in worker.communicate(timeout=60)[1]
