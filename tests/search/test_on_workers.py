"""A search's model does not depend on the workers, their memory, a crash or a pause."""

import json

import pytest

import guagua_py as gg
from tests.support import customers, defined, guagua, wait_until, write_frame

pytestmark = pytest.mark.slow

JOBS = {
    "auto": {"program": "auto", "iterations": 5, "search.folds": 2},
    "bagged": {
        "program": "gbdt",
        "iterations": 4,
        "search.space": {"tree.leaves": [3, 6]},
        "ensemble.size": 2,
    },
    "folds": {
        "program": "logistic",
        "iterations": 4,
        "search.space": {"model.l2": [1, 0.01]},
        "search.folds": 2,
    },
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    frame = customers(3000).assign(shop=[f"s{n**2 % 997}" for n in range(3000)], w=[1, 2.5] * 1500)
    path = write_frame(tmp_path_factory.mktemp("search") / "rows.csv", frame)
    return {"input.paths": path, "input.label": "churn", "input.weight": "w", "input.shard_bytes": "50KB"}


def outcome(result):
    return result.model.to_bytes(), *(result.summary.get(name) for name in ("trials", "cv", "test"))


@pytest.mark.parametrize("kind", JOBS)
def test_any_workers_and_memory_limit_give_the_same_bytes_as_does_the_job_file(tmp_path, table, kind):
    first = gg.run(**table, **JOBS[kind], output=tmp_path / "1", cluster={"workers": 1, "threads": 1})
    second = gg.run(
        tmp_path / "1" / "job.yaml",
        output=tmp_path / "2",
        cluster={"workers": 2, "threads": 3},
        memory={"limit": 0},
    )
    assert second.summary["spilled_bytes"] > 0
    assert second.summary["iterations"] > first.summary["iterations"]  # it ran in waves
    assert outcome(second) == outcome(first)


@pytest.mark.parametrize("kind", ["bagged", "folds"])
def test_moved_shards_dropped_caches_and_resumes_change_nothing(table, kind):
    settings = table | JOBS[kind] | {"iterations": 2, "input.shard_bytes": "100KB"}
    gg.testing.check_program(settings.pop("program"), **settings)


@pytest.mark.parametrize("kind", JOBS)
def test_a_time_limit_gives_the_best_so_far_and_a_resume_the_whole_result(tmp_path, table, kind):
    job = table | JOBS[kind] | {"output": tmp_path, "cluster.workers": 1}
    cut = gg.run(**job, stop={"seconds": 1e-3})
    assert (cut.summary["stopped"], cut.summary["iterations"]) == ("stop.seconds", 1)
    assert {trial["status"] for trial in cut.summary["trials"]} == {"unfinished"}
    if kind == "folds":
        assert cut.summary["trials"][0]["value"] == pytest.approx(
            cut.summary["cv"]["log_loss"]["mean"], rel=1e-5
        )
    assert len(cut.model.predict(customers(5).assign(shop="s1"))) == 5
    with pytest.raises(gg.ConfigError, match="its trials are judged by iterations="):
        gg.run(**job | {"iterations": 9}, resume=True)
    resumed = gg.run(**job, resume=True)
    assert (resumed.summary["resumed_from"], resumed.summary["stopped"]) == (1, None)
    assert outcome(resumed) == outcome(gg.testing.run(**job | {"output": None}))
    leaderboard = json.loads((tmp_path / "leaderboard.json").read_text())
    assert [len(trial["curve"]) for trial in leaderboard["trials"]] == [
        trial["iterations"] for trial in resumed.summary["trials"]
    ]


def test_a_killed_search_shows_its_trials_as_interrupted_and_predict_names_the_way_on(tmp_path, table, spawn):
    out, rows = tmp_path / "out", table["input.paths"]
    settings = defined(input__label="churn", iterations=10**6, checkpoint__every=1, stop__patience=10**6)
    space = "-Dsearch.space={model.l2: [0.0, 0.1]}"
    launcher = spawn("run", "-i", rows, "-o", out, *settings, space)
    wait_until(lambda: (out / "leaderboard.json").exists() and any(out.glob("checkpoints/iteration-*")))
    launcher.terminate()
    launcher.communicate(timeout=60)

    status = json.loads(guagua("status", out, "--json").stdout)
    assert [trial["status"] for trial in status["leaderboard"]["trials"]] == ["interrupted"] * 2
    assert "--resume" in guagua("predict", out, "-i", rows, status=2).stderr
