"""`linear` with a log link agrees with statsmodels and scikit-learn, and does all that a network does."""

import json
import os

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import TweedieRegressor

import guagua_py as gg
from tests.models.test_verify import needs_java
from tests.support import defined, guagua, held_out, run_here, write_frame

ROWS = 3000
NUMBERS = ["a", "b", "noise"]
FAMILIES = {
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "tweedie": sm.families.Tweedie(var_power=1.3),
}


@pytest.fixture(scope="module")
def frame():
    """Each loss has a label of its name."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame((random.normal(size=(ROWS, 3)) * [1, 30, 1] + [0, 2000, 0]).round(2), columns=NUMBERS)
    rows["zone"] = random.choice(["north", "south", "isle"], ROWS, p=[0.6, 0.39, 0.01])
    rows["years"] = random.uniform(0.1, 2, ROWS).round(3)
    rows["w"] = random.choice([0, 0.5, 1, 4], ROWS)
    mean = rows.years * np.exp(0.5 * rows.a - (rows.b - 2000) / 100 + (rows.zone == "isle"))
    counts = random.poisson(mean)
    return rows.assign(poisson=counts, gamma=random.gamma(2, 500 * mean), tweedie=random.gamma(counts, 1e6))


@pytest.fixture(scope="module")
def path(frame, tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("glm") / "rows.csv", frame)


def settings_for(loss="poisson", **settings):
    usual = {
        "program": "linear",
        "model__loss": loss,
        "model__power": 1.3 if loss == "tweedie" else 1.5,
        "input__label": loss,
        "input__features": [*NUMBERS, "zone"],
        "input__exposure": "years",
    }
    return usual | settings


def fit(path, loss="poisson", **settings):
    return run_here(path, **settings_for(loss, **{"input__test_fraction": 0} | settings))


def design_of(features):
    return sm.add_constant(pd.get_dummies(features, drop_first=True).astype(float))


def largest_relative_difference(found, expected):
    return np.abs(found / expected - 1).max()


@pytest.mark.parametrize("loss", FAMILIES)
@pytest.mark.parametrize(
    "settings", [{}, {"input__weight": "w"}, {"input__standardize": False}, {"model__dtype": "float64"}]
)
def test_the_predictions_are_those_of_statsmodels(frame, path, loss, settings):
    result = fit(path, loss, **settings)
    design = design_of(frame[[*NUMBERS, "zone"]])
    weights = frame[settings["input__weight"]] if "input__weight" in settings else np.ones(ROWS)
    peer = sm.GLM(frame[loss], design, FAMILIES[loss], exposure=frame.years, freq_weights=weights)
    fitted = peer.fit(tol=1e-11, tol_criterion="params")
    assert largest_relative_difference(result.model.predict(frame), fitted.mu) < 1e-5
    assert result.summary["train_error"] == pytest.approx(fitted.deviance / weights.sum(), 1e-6)
    assert result.summary["stopped"] == "converged"
    assert result.summary["iterations"] < 30


@pytest.mark.slow
def test_the_poisson_glm_of_motor_claims_is_that_of_statsmodels(shared):
    """The commonest postcodes have an input each, and the others share one."""
    path = shared / "data/motor-claims/motor-claims.csv.gz"
    left_out = ["id", "claim", "amount", "average"]
    keys = {"input__label": "nclaims", "input__exposure": "expo", "input__ignore": left_out}
    model = run_here(path, program="linear", model__loss="poisson", **keys).model
    rows = pd.read_csv(path, dtype={"postcode": str})
    common = [name.partition("=")[2] for name in model.schema.input_names if name.startswith("postcode=")]
    assert len(common) > 100
    features = rows.drop(columns=[*left_out, "nclaims", "expo"])
    design = design_of(features.assign(postcode=rows.postcode.where(rows.postcode.isin(common), "other")))
    train = ~held_out(len(rows))
    peer = sm.GLM(rows.nclaims[train], design[train], FAMILIES["poisson"], exposure=rows.expo[train])
    expected = peer.fit(method="newton", max_start_irls=0).predict(design, exposure=rows.expo)
    assert largest_relative_difference(model.predict(rows), expected) < 1e-5


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("gamma", 2)])
def test_l2_is_the_alpha_of_scikit_learn(frame, path, loss, power):
    model = fit(path, loss, model__l2=0.2, input__features=NUMBERS, input__exposure=None).model
    inputs = model._rows_of(frame).inputs.astype(float)
    peer = TweedieRegressor(power=power, link="log", alpha=0.2, tol=1e-10).fit(inputs, frame[loss])
    assert largest_relative_difference(model.predict(frame), peer.predict(inputs)) < 1e-5


def test_l1_meets_the_conditions_of_the_lasso(frame, path):
    model = fit(path, model__l1=0.08).model
    slopes = (model.predict(frame) - frame.poisson) @ model._rows_of(frame).inputs / ROWS
    weights = model.weights[:-1]
    assert (weights != 0).tolist()[:3] == [True, True, False]
    np.testing.assert_allclose(slopes[weights != 0], -0.08 * np.sign(weights[weights != 0]), 1e-4)
    assert (np.abs(slopes[weights == 0]) <= 0.08).all()


def test_collinear_inputs_share_their_effect_and_a_new_category_is_average(frame, path, tmp_path):
    more = frame.assign(total=frame.a + frame.noise, same=7.1)
    model = fit(
        write_frame(tmp_path / "more.csv", more), input__features=[*NUMBERS, "zone", "total", "same"]
    ).model
    assert np.abs(model.weights).max() < 2
    assert largest_relative_difference(model.predict(more), fit(path).model.predict(frame)) < 1e-5
    new, north = (model.predict(more.assign(zone=zone)) for zone in ("moon", "north"))
    assert largest_relative_difference(new, north) < 0.1


@pytest.mark.parametrize("indices", [12, 40_000])
def test_libsvm_rows_give_the_predictions_of_scikit_learn(tmp_path, indices):
    """With many indices, a block holds only those that it uses."""
    random = np.random.default_rng(0)
    used = sparse.random_array((1000, 12), density=0.3, rng=random).toarray().round(2)
    counts = random.poisson(np.exp(used @ random.normal(size=12)))
    matrix = sparse.csr_matrix(
        sparse.hstack([sparse.csr_array((1000, indices - 12)), sparse.csr_array(used)])
    )
    dump_svmlight_file(matrix, counts, str(tmp_path / "rows"))
    keys = {"program": "linear", "model__loss": "poisson", "input__test_fraction": 0}
    model = run_here(tmp_path / "rows", **keys, input__shard_bytes=8000).model
    peer = TweedieRegressor(power=1, alpha=0, tol=1e-10).fit(used, counts)
    assert largest_relative_difference(model.predict(matrix), peer.predict(used)) < 1e-5


@pytest.mark.parametrize(
    "settings",
    [
        {"update__rule": "adam", "update__rate": 0.05},
        {"update__batch_fraction": 0.5},
        {"update__strategy": "average", "local__replicas": 2, "iterations": 40},
    ],
)
def test_other_optimizers_come_near_the_optimum(path, settings):
    best = fit(path).summary["train_error"]
    assert best < fit(path, **settings).summary["train_error"] < 1.03 * best


def test_a_label_of_zeros_predicts_next_to_nothing(frame, tmp_path):
    model = fit(write_frame(tmp_path / "zeros.csv", frame.assign(poisson=0))).model
    assert model.predict(frame).max() < 1e-6


def test_early_stopping_saves_the_best_validation_deviance(path):
    summary = fit(path, stop__metric="deviance", stop__patience=2).summary
    assert summary["best"]["metric"] == "validation_deviance"
    assert summary["validation_error"] == pytest.approx(summary["best"]["value"])


def test_a_warm_start_goes_on_from_a_glm_alone(frame, path, tmp_path):
    first = fit(path, iterations=1).model
    (tmp_path / "glm").write_bytes(first.to_bytes())
    assert fit(path, iterations=0, model__init=tmp_path / "glm").model.to_bytes() == first.to_bytes()
    finished = fit(path, model__init=tmp_path / "glm").model
    assert largest_relative_difference(finished.predict(frame), fit(path).model.predict(frame)) < 1e-5

    squared = {"model__loss": "squared", "input__exposure": None}
    with pytest.raises(gg.ConfigError, match=r"a poisson GLM; set program=linear and model\.loss=poisson"):
        fit(path, model__init=tmp_path / "glm", **squared)
    (tmp_path / "network").write_bytes(fit(path, **squared).model.to_bytes())
    with pytest.raises(gg.ConfigError, match="is a network, and a GLM starts only from a GLM"):
        fit(path, model__init=tmp_path / "network")


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"model__power": 1.2}, "only model.loss=tweedie has a use for it"),
        ({"model__task": "binary"}, "linear is for regression"),
        ({"stop__metric": "auc"}, "use error, deviance, rmse"),
        ({"model__hidden": 3}, "linear has no hidden layer"),
        ({"model__loss": "huber"}, "no model.loss=huber; use log or squared, or program=gbdt"),
        ({"program": "nn"}, "no model.loss=poisson; use log or squared, or program=linear or gbdt"),
    ],
)
def test_what_a_glm_cannot_do_is_refused(path, settings, fault):
    with pytest.raises(gg.ConfigError, match=fault):
        fit(path, **settings)


def run(path, out, *flags, **settings):
    guagua(
        "run",
        "-i",
        path,
        "-o",
        out,
        *defined(**settings_for(input__features="a,b,noise,zone", input__shard_bytes=40_000, **settings)),
        *flags,
    )
    return (out / "model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def output(path, tmp_path_factory):
    out = tmp_path_factory.mktemp("glm") / "out"
    run(path, out, cluster__workers=1)
    return out


def test_the_bytes_are_the_same_on_other_workers_on_disk_and_after_a_resume(path, output, tmp_path):
    expected = (output / "model.safetensors").read_bytes()
    assert run(path, tmp_path / "out", iterations=2, cluster__workers=3, memory__limit=0) != expected
    assert run(path, tmp_path / "out", "--resume", cluster__workers=2) == expected


def test_the_report_has_the_deviance_and_the_importance(output):
    summary = json.loads((output / "summary.json").read_text())
    assert summary["loss"] == "poisson"
    page = (output / "report.html").read_text()
    assert f"test mean deviance</dt><dd>{summary['test']['deviance']:.4g}" in page
    importance = page.partition('id="importance"')[2]
    assert importance.index("<td>a<") < importance.index("<td>b<") < importance.index("<td>noise<")


@pytest.mark.parametrize("format", ["onnx", pytest.param("pmml", marks=needs_java)])
def test_an_export_scores_as_predict_does(path, output, tmp_path, format):
    exported = tmp_path / f"model.{format}"
    own_process = {"env": os.environ}  # the JVM would take over pytest's signals
    printed = guagua("export", output, "--format", format, "-o", exported, "--verify", path, **own_process)
    assert "3,000 rows" in printed.stdout + printed.stderr
    assert b"years" in exported.read_bytes()


def test_the_onnx_export_of_libsvm_rows_scores_as_predict_does(tmp_path):
    path = tmp_path / "rows"
    path.write_text("".join(f"{n % 4} {n % 7}:{n % 5}.5 {9 + n % 3}:1\n" for n in range(300)))
    (tmp_path / "glm").write_bytes(run_here(path, program="linear", model__loss="poisson").model.to_bytes())
    printed = guagua(
        "export", tmp_path / "glm", "--format=onnx", "-o", tmp_path / "glm.onnx", "--verify", path
    )
    assert "300 rows" in printed.stdout + printed.stderr


def test_encog_is_refused_by_name(output):
    with pytest.raises(gg.ConfigError, match="a poisson GLM cannot be exported as encog"):
        gg.load_model(output).export("encog")
