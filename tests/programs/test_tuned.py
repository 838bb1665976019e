"""`model.preset=tuned` and the cosine schedule work with the other keys, and any key overrides the preset."""

import math

import numpy as np
import pytest

import guagua_py as gg
from guagua_py.config.job import TUNED_DEFAULTS
from guagua_py.config.resolve import brief_yaml, job_yaml, resolve
from guagua_py.config.sources import from_file
from guagua_py.programs.nn.settings import tuned_replicas
from tests.support import (
    customers,
    defined,
    dotted,
    guagua,
    make_job,
    run_here,
    sparse_rows,
    write_frame,
    write_rows,
)

TUNED = {"model__preset": "tuned"}


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    return write_frame(
        tmp_path_factory.mktemp("tuned") / "rows.csv",
        customers(1500).assign(joined_day=lambda frame: frame.joined.dt.day),
    )


def tuned(path, **settings):
    return run_here(path, **TUNED | {"input__label": "churn", "iterations": 3} | settings)


def test_it_learns_from_heavy_tails_where_the_default_network_cannot(tmp_path):
    random = np.random.default_rng(0)
    hidden = random.normal(size=(4000, 4))
    labels = (hidden[:, 0] * hidden[:, 1] + random.normal(0, 0.3, 4000) > 0).astype(int)
    path = write_rows(tmp_path / "rows.csv", zip(labels, *np.exp(4 * hidden).T, strict=True))
    plain, found = (run_here(path, input__label=0, **own).summary["test"]["auc"] for own in ({}, TUNED))
    assert found > max(0.85, plain + 0.05)


def test_the_summary_says_what_was_chosen_and_the_job_file_repeats_the_bytes(churn, tmp_path):
    printed = guagua("run", "-i", churn, "-o", tmp_path / "a", *defined(input__label="churn", **TUNED)).stdout
    assert "adamw at a cosine learning rate from 0.01, weight decay" in printed
    assert "batches of 64 rows on 1 replica" in printed
    assert '<p id="network">' in (tmp_path / "a/report.html").read_text()
    assert "hidden: auto" in (tmp_path / "a/job.yaml").read_text()
    repeated = gg.testing.run(tmp_path / "a/job.yaml", output=tmp_path / "b")
    assert repeated.model.to_bytes() == (tmp_path / "a/model.safetensors").read_bytes()
    assert repeated.summary["network"]["hidden"] == list(repeated.model.network.sizes[1:-1])
    assert "Optimizer: adamw" in guagua("check", tmp_path / "a/job.yaml").stdout


@pytest.mark.parametrize("write", [job_yaml, brief_yaml])
@pytest.mark.parametrize("overrides", [{}, {key: make_job().value(key) for key in TUNED_DEFAULTS}])
def test_a_key_at_its_usual_default_overrides_the_preset_and_is_written(tmp_path, write, overrides):
    job = make_job(**TUNED, **overrides)
    assert {key: job.value(key) for key in TUNED_DEFAULTS} == (overrides or TUNED_DEFAULTS)
    (tmp_path / "job.yaml").write_text(write(job))
    assert resolve(from_file(str(tmp_path / "job.yaml"))) == job


@pytest.mark.parametrize(
    ("settings", "chosen"),
    [
        ({"model__hidden": [32], "local__batch_size": 256}, {"hidden": [32], "batch_size": 256}),
        ({}, {"dropout": 0.1, "batch_size": 64, "average_steps": 17, "weight_decay": 4}),
        ({"input__label": "joined_day", "model__task": "regression"}, {"dropout": 0, "weight_decay": 2.2}),
        ({"model__hidden": []}, {"hidden": [], "dropout": 0}),
        (
            {"update__weight_decay": 0, "update__scale_inputs": False},
            {"weight_decay": 0, "scale_inputs": False},
        ),
        ({"update__rule": "sgd", "update__decay": 0.9}, {"schedule": "constant", "weight_decay": 0}),
        ({"update__rule": "lbfgs"}, {"batch_size": None, "dropout": 0}),
        ({"update__batch_fraction": 0.5}, {"batch_size": None, "scale_inputs": True}),
        (
            {"update__strategy": "diloco", "local__replicas": 3, "local__steps": 9},
            {"replicas": 3, "epochs": None},
        ),
        ({"input__standardize": False, "input__validation_fraction": 0}, {"replicas": 1}),
        ({"model__dtype": "float64", "model__l1": 1e-4, "local__average_steps": 1}, {"average_steps": 1}),
    ],
)
def test_the_preset_gives_way_to_other_keys(churn, settings, chosen):
    summary = tuned(churn, **settings).summary
    assert {key: summary["network"][key] for key in chosen} == chosen
    assert math.isfinite(summary["train_error"])


def test_a_warm_start_keeps_the_layers_and_the_encoding(churn, tmp_path):
    same_rows = {"input__validation_fraction": 0.1}  # a model holds counts of its training rows
    earlier = run_here(
        churn, input__label="churn", model__hidden=[5], iterations=2, output=tmp_path / "a", **same_rows
    )
    found = tuned(churn, model__init=tmp_path / "a", iterations=0, **same_rows)
    assert found.model.to_bytes() == earlier.model.to_bytes()


def test_libsvm_input_gets_what_applies(tmp_path):
    path = write_rows(tmp_path / "rows", [(n % 2, f"{n % 6}:1", f"{9 + n % 7}:0.5") for n in range(900)], " ")
    assert run_here(path, **TUNED).summary["test"]["auc"] == 1
    with pytest.raises(gg.ConfigError, match=r"input\.numbers is set, but LIBSVM"):
        run_here(sparse_rows(tmp_path, 50), input__numbers="quantile", **TUNED)


def test_the_bytes_depend_neither_on_workers_nor_on_memory(churn):
    settings = dotted(TUNED | {"input__label": "churn", "iterations": 4, "local__replicas": 3})
    gg.testing.check_program("nn", **settings, **{"input.paths": churn})
    spilled = gg.run(**settings, **{"input.paths": churn, "cluster.workers": 2, "memory.limit": 0})
    assert spilled.model.to_bytes() == run_here(churn, **settings).model.to_bytes()


def test_only_a_large_input_gets_more_replicas():
    assert [tuned_replicas(mib << 20, usual=8) for mib in (0, 32, 33, 200, 9000)] == [1, 1, 2, 8, 8]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(
            ({"program": name, **TUNED}, "model.preset is set")
            for name in ("logistic", "linear", "gbdt", "kmeans")
        ),
        ({"model__hidden": "auto"}, "model.hidden is auto"),
        ({"local__batch_size": "auto", "update__strategy": "average"}, "local.batch_size is auto"),
        ({"update__rule": "adam", "update__weight_decay": 1}, "update.weight_decay is set"),
        ({"update__rule": "rprop", "update__schedule": "cosine"}, "update.schedule is set"),
        ({"update__rule": "lbfgs", "update__schedule": "cosine"}, "update.schedule is set"),
        ({"program": "gbdt", "update__schedule": "cosine"}, "update.schedule is set"),
        ({"update__decay": 0.9, "update__schedule": "cosine"}, "update.decay is set"),
        ({"update__horizon": 5}, "update.horizon is set"),
    ],
)
def test_a_key_without_an_effect_is_refused_by_name(table, settings, message):
    with pytest.raises(gg.ConfigError, match=message):
        run_here(table, **settings)


@pytest.mark.parametrize("horizon", [None, 3, 10])
def test_the_steps_follow_the_cosine(tmp_path, horizon):
    """Far from its goal, Manhattan moves a weight by exactly the learning rate."""
    path = write_rows(tmp_path / "rows.csv", [(1000 + n, n) for n in range(20)])
    settings = {"update__rule": "manhattan", "update__schedule": "cosine", "update__horizon": horizon}
    result = run_here(
        path, program="linear", iterations=5, input__label=0, input__standardize=False, **settings
    )
    length = horizon or 5
    rates = [0.01 * (1 + math.cos(math.pi * min(done, length - 1) / length)) / 2 for done in range(5)]
    np.testing.assert_allclose(result.state["weights"], sum(rates), rtol=1e-6)


def test_a_resume_with_more_iterations_keeps_the_curve(churn, tmp_path):
    settings = dotted(
        TUNED | {"input__paths": churn, "input__label": "churn", "input__validation_fraction": 0}
    )
    gg.run(**settings, iterations=4, output=tmp_path / "a")
    resumed = gg.run(**settings, iterations=6, output=tmp_path / "a", resume=True)
    assert resumed.summary["resumed_from"] == 4
    assert (
        resumed.model.to_bytes()
        == run_here(churn, **settings, iterations=6, update__horizon=4).model.to_bytes()
    )
    assert (
        resumed.model.to_bytes()
        == gg.testing.run(tmp_path / "a/job.yaml", output=tmp_path / "b").model.to_bytes()
    )
