"""A model of trees does not depend on the workers, their memory or a resume."""

import json

import pytest

import guagua_py as gg
from guagua_py.filenames import checkpoint_files
from guagua_py.programs.trees.boosting import BoostedTrees
from tests.support import customers, sparse_rows, write_frame

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    frame = customers(9000).assign(shop=[f"s{n**2 % 997}" for n in range(9000)], w=[1, 2.5] * 4500)
    path = write_frame(tmp_path_factory.mktemp("trees") / "rows.csv", frame)
    return {"input.paths": path, "input.label": "churn", "input.weight": "w", "input.shard_bytes": "30KB"}


def outcome(output, **settings):
    summary = gg.run(**{"program": "gbdt", "iterations": 8, "output": output} | settings).summary
    lines = (output / "metrics.jsonl").read_text().splitlines()
    metrics = [json.loads(line) | {"seconds": 0} for line in lines]
    return summary, ((output / "model.safetensors").read_bytes(), metrics, summary["test"])


@pytest.mark.parametrize("kind", ["gbdt", "forest", "sparse"])
def test_any_workers_threads_and_memory_limit_give_the_same_bytes(tmp_path, table, kind):
    job = {
        "gbdt": table | {"stop.patience": 3},
        "forest": table | {"program": "forest", "tree.leaves": 40},
        "sparse": {"input.paths": sparse_rows(tmp_path, 9000), "input.shard_bytes": "15KB"},
    }[kind]
    summary, expected = outcome(tmp_path / "1", **job, cluster={"workers": 1, "threads": 1})
    assert (summary["shards"] >= 10, summary["spilled_bytes"]) == (True, 0)
    limit = {"limit": summary["memory_bytes"] // 20}
    tight, found = outcome(tmp_path / "2", **job, cluster={"workers": 2, "threads": 3}, memory=limit)
    assert tight["spilled_bytes"] >= 0.9 * summary["memory_bytes"]
    assert found == expected
    if kind == "gbdt":
        assert outcome(tmp_path / "5", **job, cluster={"workers": 5})[1] == expected


def test_moved_shards_dropped_caches_and_resumes_change_nothing(table):
    settings = table | {"input.shard_bytes": "150KB", "tree.leaves": 6, "iterations": 3}
    gg.testing.check_program(BoostedTrees, **settings)


def test_a_resume_adds_trees_and_its_checkpoints_do_not_grow(tmp_path, table):
    job = table | {"checkpoint.every": 2, "input.shard_bytes": "300KB"}
    _, expected = outcome(tmp_path / "whole", **job | {"iterations": 30})
    outcome(tmp_path / "parts", **job | {"iterations": 4})
    early_bytes = checkpoint_files(tmp_path / "parts")[-1][1].stat().st_size
    summary, found = outcome(tmp_path / "parts", **job | {"iterations": 30}, resume=True)
    assert (summary["resumed_from"], found) == (4, expected)
    assert checkpoint_files(tmp_path / "parts")[-1][1].stat().st_size <= early_bytes + 16
