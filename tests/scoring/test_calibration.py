"""`calibrate` is held to scikit-learn's regressions on the margin."""

import json

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

import guagua_py as gg
from tests.support import customers, guagua, sparse_rows, train, write_frame


def table(count, seed, rise=0.0):
    """With a `rise`, the labels are higher than they were, and depend less on the columns."""
    rows = customers(count, seed)
    random = np.random.default_rng(seed)
    spend = rows["spend"].fillna(50)
    rows.loc[random.random(count) < rise, "churn"] = "yes"
    rows["bill"] = (1000 + 300 * rise + (3 - rise) * spend + random.normal(0, 9, count)).round(2)
    rows["years"] = random.uniform(0.2, 3, count).round(2)
    rows["claims"] = random.poisson(rows["years"] * np.exp(spend / 100) * (1 + rise))
    rows["w"] = random.integers(0, 4, count)
    return rows


OLD = table(700, seed=0)
NEW = table(900, seed=1, rise=0.3)
BAD = NEW["churn"] == "yes"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("calibration") / "old.csv", OLD)


def fit(path, program, label="churn", **settings):
    settings |= {"input__label": label, "input__features": ["plan", "spend"]}
    return train(path, program=program, iterations=8, **settings)[1]


@pytest.mark.parametrize(
    ("program", "settings"),
    [("nn", {}), ("gbdt", {}), ("scorecard", {}), ("logistic", {"ensemble__size": 2})],
)
def test_two_classes_get_the_logistic_regression_on_the_margin(path, tmp_path, program, settings):
    model = fit(path, program, input__weight="w", **settings)
    before = model.to_bytes()
    result = gg.calibrate(model, NEW, output=tmp_path / "new")
    margins = logit(model.predict_proba(NEW)[:, 1:])
    expected = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(margins, BAD, NEW["w"])
    assert (result.slope, result.shift) == pytest.approx((expected.coef_.item(), expected.intercept_.item()))
    saved = gg.load_model(tmp_path / "new")
    assert saved.predict_proba(NEW) == pytest.approx(expected.predict_proba(margins), abs=1e-6)
    assert model.to_bytes() == before
    edges = np.array(model.schema.reference["score"]["edges"])
    moved = expected.predict_proba(logit(edges)[:, None])[:, 1]
    assert saved.schema.reference["score"]["edges"] == pytest.approx(moved)


@pytest.mark.parametrize("program", ["linear", "gbdt"])
def test_a_quantity_gets_the_least_squares_line(path, program):
    model = fit(path, program, "bill")
    predicted = model.predict(NEW)[:, None]
    expected = LinearRegression().fit(predicted, NEW["bill"]).predict(predicted)
    assert gg.calibrate(model, NEW).model.predict(NEW) == pytest.approx(expected)
    shifted = gg.calibrate(model, NEW, shift_only=True)
    assert (shifted.slope, shifted.shift) == pytest.approx((1, NEW["bill"].mean() - predicted.mean()))


@pytest.mark.parametrize("program", ["linear", "gbdt"])
def test_a_log_link_leaves_the_exposure_as_it_is(path, program):
    model = fit(path, program, "claims", model__loss="poisson", input__exposure="years")
    margins = np.log(model.predict(NEW.assign(years=1)))[:, None]
    peer = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12)
    peer.fit(margins, NEW["claims"] / NEW["years"], NEW["years"])
    result = gg.calibrate(model, NEW)
    assert result.model.predict(NEW) == pytest.approx(list(peer.predict(margins) * NEW["years"]), rel=1e-5)
    assert not result.model.schema.reference
    shifted = gg.calibrate(model, NEW, shift_only=True)
    factor = NEW["claims"].sum() / model.predict(NEW).sum()
    assert np.exp(shifted.shift) == pytest.approx(factor)
    edges = np.array(model.schema.reference["score"]["edges"])
    assert shifted.model.schema.reference["score"]["edges"] == pytest.approx(edges * factor)


@pytest.mark.slow
def test_the_command_writes_a_folder_that_the_other_commands_take(path, tmp_path):
    source, output = tmp_path / "old", tmp_path / "new"
    source.mkdir()
    (source / "model.safetensors").write_bytes(fit(path, "gbdt").to_bytes())
    rows = write_frame(tmp_path / "new.csv", NEW)
    command = ["calibrate", source, "-i", rows, "-Dinput.shard_bytes=16KB", "-Dmodel.threshold=0.6", "-o"]
    assert f"{BAD.mean():.4f} after" in guagua(*command, output).stdout
    evaluation = json.loads(guagua("evaluate", output, "-i", rows, "--json").stdout)
    assert (evaluation["mean_score"], evaluation["threshold"]) == pytest.approx((BAD.mean(), 0.6))
    guagua("export", output, "--format", "onnx", "-o", tmp_path / "m.onnx", "--verify", rows)
    drifts = [json.loads(guagua("drift", each, "-i", rows, "--json").stdout) for each in (source, output)]
    assert drifts[1]["score"]["psi"] == pytest.approx(drifts[0]["score"]["psi"])
    model = gg.load_model(output)
    assert expit(sum(model.contributions(NEW).values())) == pytest.approx(model.predict_proba(NEW)[:, 1])
    guagua(*command, tmp_path / "again", "--workers", 2)
    assert (tmp_path / "again/model.safetensors").read_bytes() == (output / "model.safetensors").read_bytes()
    for used in (source, output):
        assert "never replaces" in guagua(*command, used, status=2).stderr


@pytest.mark.parametrize("shift_only", [False, True])
def test_scores_that_are_all_but_1_are_calibrated_too(path, shift_only):
    model = fit(path, "logistic")
    expected = gg.calibrate(model, NEW, shift_only=shift_only)
    found = gg.calibrate(model.rescaled(1, 60), NEW, shift_only=shift_only)
    assert found.model.predict_proba(NEW) == pytest.approx(expected.model.predict_proba(NEW), abs=1e-4)


def test_libsvm_rows_calibrate_a_model(tmp_path):
    rows = sparse_rows(tmp_path, 200)
    _, model = train(rows, program="logistic")
    calibrated = gg.calibrate(model, rows, shift_only=True).model
    assert gg.evaluate(calibrated, rows).metrics["mean_score"] == pytest.approx(0.5)


def test_what_cannot_be_calibrated_is_refused_by_name(path):
    with pytest.raises(gg.ConfigError, match="a forest cannot be calibrated"):
        gg.calibrate(fit(path, "forest"), NEW)
    with pytest.raises(gg.ConfigError, match="this one has 4 classes"):
        gg.calibrate(fit(path, "logistic", "w", model__task="multiclass"), NEW)
    with pytest.raises(gg.ConfigError, match="predicts none"):
        gg.calibrate(fit(path, "gbdt", "bill", model__loss="quantile"), NEW)
    model = fit(path, "logistic")
    faults = {
        "the same label": NEW.assign(churn="no"),
        "the same score": NEW.assign(plan="basic", spend=50),
        "separate the labels": NEW.assign(churn=model.predict(NEW)),
        "does not rank these rows": NEW.assign(churn=np.where(BAD, "no", "yes")),
    }
    for fault, rows in faults.items():
        with pytest.raises(gg.DataError, match=fault):
            gg.calibrate(model, rows)
    with pytest.raises(gg.DataError, match="no row to calibrate on"):
        gg.calibrate(model, NEW, input={"where": "spend > 1000"})
