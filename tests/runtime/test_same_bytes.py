"""The model file does not depend on the workers, their threads, their memory or their deaths."""

import json
import os
import re

import pytest

import guagua_py as gg
from tests.support import PATIENCE_S, ROOT, customers, defined, guagua, sparse_rows, write_frame

pytestmark = pytest.mark.slow

JOB = defined(input__shard_bytes="20KiB", model__hidden="9,5", iterations=15)


def run(table, out, workers, *settings, **options):
    guagua("run", "-i", table, "-o", out, "--workers", workers, *JOB, *settings, **options)
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["workers"], summary["shards"] >= 20) == (workers, True)
    metrics = [json.loads(line) | {"seconds": 0} for line in (out / "metrics.jsonl").read_text().splitlines()]
    return summary, ((out / "model.safetensors").read_bytes(), metrics, summary["test"])


@pytest.mark.parametrize("kernel", ["", "numpy"], ids=["default", "numpy"])
def test_any_workers_threads_and_memory_limit_give_the_same_bytes(tmp_path, table, kernel):
    options = {"env": os.environ | {"GUAGUA_KERNEL": kernel}}
    summary, expected = run(table, tmp_path / "1", 1, "-Dcluster.threads=1", **options)
    assert summary["spilled_bytes"] == 0
    assert run(table, tmp_path / "2", 2, "-Dcluster.threads=3", **options)[1] == expected
    assert run(table, tmp_path / "5", 5, **options)[1] == expected
    tight, found = run(
        table, tmp_path / "tight", 2, f"-Dmemory.limit={summary['memory_bytes'] // 20}", **options
    )
    assert tight["memory_bytes"] > 0
    assert tight["spilled_bytes"] >= 0.9 * summary["memory_bytes"]
    assert found == expected


def mixed_table(folder):
    frame = customers(12_000).assign(shop=[f"s{n**2 % 997}" for n in range(12_000)], w=[1, 2.5] * 6000)
    settings = defined(input__label="churn", input__weight="w", input__sample=0.5, input__split_by="account")
    return write_frame(folder / "rows.csv", frame), settings


def sparse_table(folder):
    return sparse_rows(folder, 30_000), []


@pytest.mark.parametrize("make_input", [mixed_table, sparse_table])
def test_categories_sampling_and_sparse_gradients_give_the_same_bytes(tmp_path, make_input):
    path, settings = make_input(tmp_path)
    expected = run(path, tmp_path / "1", 1, *settings)[1]
    assert run(path, tmp_path / "3", 3, *settings, "-Dmemory.limit=20KB")[1] == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"program": "logistic", "model.l1": 0.001},
        {"program": "linear", "stop.patience": 2},
        {"program": "kmeans"},
        {"program": f"{ROOT}/examples/boosted_trees.py:BoostedTrees"},
        {"update.batch_fraction": 0.2, "model.dropout": 0.2, "update.clip_norm": 0.1},
        {"update.strategy": "average", "local.batch_size": 50},
        {"update.strategy": "diloco", "local.steps": 7},
    ],
    ids=["logistic", "linear", "kmeans", "trees", "sampled", "average", "diloco"],
)
def test_every_program_and_strategy_gives_the_same_bytes_on_workers(tmp_path, table, settings):
    settings |= {"input.paths": table, "input.shard_bytes": "40KiB", "iterations": 6}
    gg.testing.run(output=tmp_path / "here", **settings)
    spread = gg.run(
        output=tmp_path / "spread", cluster={"workers": 3, "threads": 2}, memory={"limit": 20_000}, **settings
    )
    assert spread.summary["spilled_bytes"] > 0
    assert len({path.read_bytes() for path in tmp_path.glob("*/model.safetensors")}) == 1


def test_a_worker_that_computes_differently_is_named(tmp_path, table, spawn):
    master = spawn("master", "-i", table, "-o", tmp_path, "--workers", 2, *JOB, "-Dcluster.balance=false")
    for kernel in ("", "numpy"):
        spawn("worker", "--join", tmp_path / "join.json", env=os.environ | {"GUAGUA_KERNEL": kernel})
    notices = master.communicate(timeout=PATIENCE_S)[1]
    summary = json.loads((tmp_path / "summary.json").read_text())
    if summary["kernel"] == "numpy":
        pytest.skip("the C kernel is not built, or this CPU cannot run it")
    assert re.search(r"worker \d \(pid \d+ on .*\) computes with", notices)
    assert [fingerprint.split()[0] for fingerprint in summary["fingerprints"]] == ["fused", "numpy"]
