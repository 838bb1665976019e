"""Early stopping, the time budget, warm starts and divergence."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import guagua_py as gg
from tests.support import customers, defined, guagua, held_out, made_rows, run_here, write_frame, write_rows

OVERFITS = {"model__hidden": [40], "model__l2": 0, "iterations": 300}


@pytest.fixture
def few(tmp_path):
    return write_rows(tmp_path / "few.csv", made_rows(400, 12))


def test_early_stopping_returns_the_best_iterations_model_and_keeps_the_test_rows(few):
    result = run_here(few, stop__patience=7, **OVERFITS)
    best = min(result.metrics, key=lambda line: line["validation_error"])
    assert result.summary["best"] == {
        "metric": "validation_error",
        "value": best["validation_error"],
        "iteration": best["iteration"],
    }
    assert (result.summary["stopped"], len(result.metrics)) == ("stop.patience", best["iteration"] + 7)
    assert result.summary["validation_error"] == best["validation_error"]
    assert result.summary["rows"]["test"] == held_out(400).sum()
    until_then = run_here(
        few, input__validation_fraction=0.1, **OVERFITS | {"iterations": best["iteration"] - 1}
    )
    assert result.model.to_bytes() == until_then.model.to_bytes()


@pytest.mark.parametrize(
    ("metric", "oracle", "pick"), [("auc", roc_auc_score, max), ("error", log_loss, min)]
)
def test_the_metric_is_measured_on_the_validation_files(tmp_path, few, metric, oracle, pick):
    other = write_rows(tmp_path / "other.csv", made_rows(500, 12, seed=1))
    result = run_here(few, stop__metric=metric, input__validation_paths=other, **OVERFITS)
    frame = pd.read_csv(other)
    assert result.summary["rows"]["validation"] == 500
    assert oracle(frame.label, result.model.predict_proba(frame)[:, 1]) == pytest.approx(
        pick(line[f"validation_{metric}"] for line in result.metrics), abs=1e-5
    )


def test_a_gain_within_the_tolerance_is_none(table):
    assert run_here(table, stop__patience=3, stop__tolerance=10).summary["iterations"] == 4


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"stop__metric": "test_error"}, "measured on the validation rows"),
        ({"stop__metric": "rmse"}, "give only error, auc"),
        ({"stop__patience": 3, "input__validation_fraction": 0}, "no validation row"),
        ({"input__validation_fraction": 0.8}, "leave no row for training"),
    ],
)
def test_stopping_without_a_figure_to_watch_is_refused(few, settings, said):
    with pytest.raises(gg.ConfigError, match=said):
        run_here(few, **settings)


def test_the_time_budget_ends_a_job_with_its_model(few):
    result = run_here(few, iterations=10**9, stop__seconds=0.2)
    assert result.summary["stopped"] == "stop.seconds"
    assert result.model.to_bytes() == run_here(few, iterations=result.summary["iterations"]).model.to_bytes()


def test_a_warm_start_goes_on_where_the_model_stands(tmp_path, few):
    run_here(few, update__rule="sgd", iterations=4, output=tmp_path / "first")
    warm = run_here(few, update__rule="sgd", iterations=3, model__init=tmp_path / "first")
    assert warm.model.to_bytes() == run_here(few, update__rule="sgd", iterations=7).model.to_bytes()


def test_a_warm_start_keeps_the_models_encoding_and_names_what_does_not_fit(tmp_path):
    settings = {"input__label": "churn", "iterations": 0, "model__init": tmp_path / "first"}
    first = run_here(
        write_frame(tmp_path / "a.csv", customers(800)), input__label="churn", output=tmp_path / "first"
    )
    later = customers(600, seed=1).query("plan != 'basic' and churn == 'yes'").eval("spend = spend * 3")
    warm = run_here(write_frame(tmp_path / "b.csv", later), **settings)
    np.testing.assert_array_equal(warm.model.predict_proba(later), first.model.predict_proba(later))

    for frame, more, said in [
        (later, {"model__hidden": [8]}, r"hidden layers \[32\], and this job \[8\]"),
        (later, {"model__activation": "tanh"}, "has relu units"),
        (later.drop(columns="spend"), {}, "has the features 'spend'"),
        (later.assign(age=later.spend), {}, "no weights for 'age'"),
        (later, {"input__categorical": "spend"}, "has it as a number"),
        (later.assign(churn="maybe"), {}, "'maybe' was never seen"),
        (later[later.columns[::-1]], {}, "in another order"),
    ]:
        with pytest.raises(gg.GuaguaError, match=said):
            run_here(write_frame(tmp_path / "c.csv", frame), **settings | more)


@pytest.mark.parametrize("strategy", ["gradient", "average"])
@pytest.mark.slow
def test_divergence_keeps_the_last_good_model_and_frees_the_folder(tmp_path, few, strategy):
    job = ["run", "-i", few, "-o", tmp_path / "out", "--workers", 1]
    job += defined(program="linear", update__rule="sgd", update__strategy=strategy)
    said = guagua(*job, "-Dupdate.rate=30", status=1).stderr
    assert "lower update.rate from 30, or set update.clip_norm; any output folder keeps the last good" in said
    assert np.abs(gg.load_model(tmp_path / "out").predict(pd.read_csv(few))).max() < 10
    assert json.loads((tmp_path / "out/summary.json").read_text())["status"] == "failed"
    assert not (tmp_path / "out/_SUCCESS").exists()
    guagua(*job, "-Dupdate.rate=0.1")


def test_a_job_cannot_replace_the_model_that_it_starts_from(tmp_path, few):
    before = run_here(few, iterations=1, output=tmp_path / "m").model.to_bytes()
    with pytest.raises(gg.ConfigError, match="would replace"):
        run_here(few, model__init=tmp_path / "m", output=tmp_path / "m", overwrite=True)
    assert gg.load_model(tmp_path / "m").to_bytes() == before


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"program": "linear", "update__batch_fraction": 0.5}, ""),
        (
            {"program": "linear", "update__batch_fraction": 0.5, "update__rate": 0.5},
            "the training error has risen",
        ),
        ({"update__batch_fraction": 1e-9}, "every sample was empty"),
        (
            {"update__strategy": "average", "local__replicas": 200, "update__rate": 1e-4},
            "of the replicas got rows",
        ),
    ],
)
def test_a_job_that_ends_badly_says_so(tmp_path, caplog, settings, said):
    alike = [[n / 2, *[n / 4] * 8] for n in range(200)]
    run_here(write_rows(tmp_path / "alike", alike), input__label=0, iterations=10, **settings)
    assert [said in message for message in caplog.messages] == [True] * bool(said)


def test_dropout_narrows_the_gap_to_the_test_rows(few):
    plain, dropped = (
        run_here(few, update__rule="adam", model__dropout=share, **OVERFITS).summary for share in (0, 0.5)
    )
    assert dropped["train_error"] > plain["train_error"]
    assert dropped["test_error"] < plain["test_error"]
