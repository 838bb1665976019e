"""Losses with a log link refuse the labels that they cannot take, and an exposure multiplies a prediction."""

import json
import time

import numpy as np
import pandas as pd
import pytest
from scipy.special import huber
from sklearn import metrics

import guagua_py as gg
from tests.support import defined, guagua, held_out, run_here, write_frame

ROWS = 2000
PROGRAMS = ["gbdt", "linear"]


@pytest.fixture(scope="module")
def frame():
    """The exposure differs by zone, and the rate does not. A model that confuses the two shows it."""
    random = np.random.default_rng(0)
    zone = random.integers(0, 12, ROWS)
    age = random.integers(-10, 11, ROWS) / 10
    years = (random.uniform(0.5, 1, ROWS) * (1 + zone)).round(2)
    claims = random.poisson(years * np.exp(age))
    zones = [f"z{number}" for number in zone]
    return pd.DataFrame({"claims": claims, "years": years, "age": age, "zone": zones})


@pytest.fixture(scope="module")
def path(frame, tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("claims") / "rows.csv", frame)


def fit(path, program="gbdt", **settings):
    usual = {"iterations": 10, "input__label": "claims", "model__loss": "poisson", "input__exposure": "years"}
    return run_here(path, program=program, **usual | settings)


def saved(result, folder):
    (folder / "model.safetensors").write_bytes(result.model.to_bytes())
    return folder / "model.safetensors"


def with_cell(frame, folder, column, value):
    """The cell is in line 1502."""
    changed = frame.astype({column: object})
    changed.loc[1500, column] = value
    return write_frame(folder / "changed.csv", changed)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(("loss", "label"), [("poisson", -1), ("tweedie", -0.5), ("gamma", 0)])
def test_a_label_that_the_loss_cannot_take_is_a_bad_row(frame, tmp_path, program, loss, label):
    positive = frame.assign(claims=frame.claims + 1)
    good = write_frame(tmp_path / "good.csv", positive)
    bad = with_cell(positive, tmp_path, "claims", label)
    fault = rf"changed.csv:1502: the label in column 0 \('claims'\) is '{label}', but model.loss={loss} takes"
    for key in ("input__paths", "input__test_paths", "input__validation_paths"):
        with pytest.raises(gg.DataError, match=fault):
            fit(good, program, model__loss=loss, **{key: bad})
    result = fit(bad, program, model__loss=loss, input__bad_rows="skip")
    assert result.summary["rows"]["skipped"] == 1
    refusal = guagua("evaluate", saved(result, tmp_path), "-i", bad, status=1).stderr
    assert "changed.csv:1502" in refusal
    assert f"model.loss={loss}" in refusal


def test_a_shard_that_was_cached_under_another_loss_is_checked_again(frame, tmp_path):
    bad = with_cell(frame, tmp_path, "claims", -1)
    time.sleep(0.05)  # a file that was just written is not cached
    cached = {"cache__dir": tmp_path / "cache", "input__exposure": None}
    fit(bad, model__loss="squared", **cached)
    assert list((tmp_path / "cache").glob("*/*"))
    with pytest.raises(gg.DataError, match=r"changed\.csv:1502"):
        fit(bad, **cached)


def test_trees_check_the_labels_by_the_loss_that_they_inherit(frame, path, tmp_path):
    first = saved(fit(path), tmp_path)
    with pytest.raises(gg.DataError, match=r"changed\.csv:1502"):
        fit(with_cell(frame, tmp_path, "claims", -1), model__loss="auto", model__init=first)


@pytest.mark.parametrize("loss", ["absolute", "huber", "quantile", "poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("most", [2, 4])
def test_a_loss_for_quantities_makes_a_regression_of_few_values(frame, tmp_path, caplog, loss, most):
    path = write_frame(tmp_path / "few.csv", frame.assign(claims=frame.claims.clip(1, most)))
    assert fit(path, model__loss=loss, input__exposure=None, iterations=1).summary["task"] == "regression"
    assert "whole numbers" not in caplog.text


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_exposure_multiplies_the_prediction_and_is_no_feature(frame, path, tmp_path, program):
    result = fit(path, program)
    model = gg.load_model(saved(result, tmp_path))
    assert model.features == ["age", "zone"]
    predicted = model.predict(frame)
    np.testing.assert_allclose(predicted, frame.years * model.predict(frame.assign(years=1)), 1e-6)

    guagua("predict", tmp_path, "-i", path, "-o", tmp_path / "predicted.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "predicted.csv").prediction, predicted, 1e-6)
    is_test = held_out(ROWS)
    deviance = metrics.mean_poisson_deviance(frame.claims[is_test], predicted[is_test])
    assert result.summary["test"]["deviance"] == pytest.approx(deviance)
    assert result.summary["test_error"] == pytest.approx(deviance)
    evaluation = json.loads(guagua("evaluate", tmp_path, "-i", path, "--json").stdout)
    assert evaluation["deviance"] == pytest.approx(metrics.mean_poisson_deviance(frame.claims, predicted))

    with pytest.raises(gg.DataError, match="lacks the column 'years'"):
        model.predict(frame.drop(columns="years"))
    without = write_frame(tmp_path / "without.csv", frame.drop(columns="years"))
    assert "that is the exposure" in guagua("predict", tmp_path, "-i", without, "-o", "-", status=1).stderr


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_model_starts_from_the_label_per_exposure(frame, path, program):
    model = fit(path, program, iterations=0, input__test_fraction=0).model
    np.testing.assert_allclose(
        model.predict(frame), frame.years * frame.claims.sum() / frame.years.sum(), 1e-6
    )


def test_target_statistics_are_rates(frame, path):
    """As counts, they would rise with the zone's number, as the exposure does."""
    model = fit(path, iterations=0).model
    bins = model.binning.bin(model._rows_of(frame)).by_feature.reshape(len(model.binning), -1)
    zone_numbers = frame.zone.str[1:].astype(int)
    assert abs(np.corrcoef(bins[-1, :ROWS], zone_numbers)[0, 1]) < 0.7


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(("cell", "found"), [(0, "0"), (-2, "-2"), ("", "missing")])
def test_an_exposure_must_be_there_and_positive(frame, path, tmp_path, program, cell, found):
    bad = with_cell(frame, tmp_path, "years", cell)
    fault = f"changed.csv:1502: the exposure in column 1 ('years') is {found}, and must be above 0"
    with pytest.raises(gg.DataError) as error:
        fit(bad, program, input__gaps="zero")
    assert fault in str(error.value)
    result = fit(path, program)
    assert fault in guagua("predict", saved(result, tmp_path), "-i", bad, "-o", "-", status=1).stderr
    with pytest.raises(gg.DataError, match=f"is {found}, and must be above 0"):
        result.model.predict(pd.read_csv(bad))


@pytest.mark.parametrize(
    ("program", "loss", "fault"),
    [
        ("gbdt", "squared", "input.exposure needs a loss with a log link, but model.loss is squared"),
        ("gbdt", "auto", "input.exposure needs a loss with a log link"),
        ("linear", "auto", "input.exposure needs a loss with a log link"),
        ("forest", "auto", "input.exposure is set, but forest has no use for it"),
        ("nn", "auto", "input.exposure is set, but nn has no use for it"),
        ("kmeans", "auto", "input.exposure is set, but kmeans has no use for it"),
    ],
)
def test_an_exposure_is_refused_without_a_log_link(path, program, loss, fault):
    with pytest.raises(gg.ConfigError, match=fault):
        fit(path, program, model__loss=loss)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(("first", "second"), [("years", None), (None, "years")])
def test_a_warm_start_keeps_to_the_exposure_of_its_model(path, tmp_path, program, first, second):
    earlier = saved(fit(path, program, input__exposure=first), tmp_path)
    with pytest.raises(gg.ConfigError, match=r"model\.init .* exposure"):
        fit(path, program, model__init=earlier, input__exposure=second)


@pytest.mark.parametrize(
    ("settings", "key", "name", "oracle"),
    [
        (
            {"model__loss": "tweedie", "model__power": 1.3},
            "deviance",
            "mean deviance",
            lambda actual, predicted: metrics.mean_tweedie_deviance(actual, predicted, power=1.3),
        ),
        (
            {"model__loss": "quantile", "model__quantile": 0.9},
            "pinball_loss",
            "pinball loss",
            lambda actual, predicted: metrics.mean_pinball_loss(actual, predicted, alpha=0.9),
        ),
        (
            {"model__loss": "huber", "model__delta": 2},
            "huber_loss",
            "Huber loss",
            lambda actual, predicted: huber(2, actual - predicted).mean(),
        ),
    ],
)
def test_the_figure_of_the_loss_stands_beside_rmse(frame, path, tmp_path, settings, key, name, oracle):
    out = tmp_path / "out"
    keys = defined(program="gbdt", iterations=3, input__label="claims", stop__metric=key, **settings)
    printed = guagua("run", "-i", path, "-o", out, *keys, "-Dcluster.workers=1")
    assert f"test {name}" in printed.stdout
    assert "test RMSE" in printed.stdout
    assert "stop.mode" not in printed.stderr
    assert f"test {name}" in (out / "report.html").read_text()
    assert name in guagua("evaluate", out, "-i", path).stdout
    evaluation = json.loads(guagua("evaluate", out, "-i", path, "--json").stdout)
    assert evaluation[key] == pytest.approx(oracle(frame.claims, gg.load_model(out).predict(frame)))
