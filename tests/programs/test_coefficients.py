"""A regression's coefficients and standard errors are those of statsmodels."""

import json

import numpy as np
import pandas as pd
import pytest

from guagua_py.programs import coefficients
from guagua_py.sklearn import GuaguaClassifier, GuaguaRegressor
from tests.support import defined, guagua, run_here, sparse_rows, write_frame

FEATURES = ["age", "plan", "debt"]


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    count = 1200
    rows = pd.DataFrame(
        {
            "age": random.normal(45, 10, count).round(1),
            "plan": random.choice(["a", "b", "c"], count, p=[0.2, 0.5, 0.3]),
            "debt": random.gamma(2, 500, count).round(),
            "weight": random.integers(0, 4, count),
            "years": random.uniform(0.5, 2, count).round(2),
        }
    )
    margin = (rows.age - 45) / 20 + 0.6 * (rows.plan == "a") - rows.debt / 4000
    return rows.assign(
        bad=(margin + random.logistic(size=count) > 0).astype(int),
        grade=np.digitize(margin + random.logistic(size=count), [-1, 1]),
        bill=(200 + 30 * margin + random.normal(0, 40, count)).round(2),
        claims=random.poisson(np.exp(margin) * rows.years),
        cost=random.gamma(3, np.exp(margin)).round(4),
    )


@pytest.fixture(scope="module")
def path(frame, tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("coefficients") / "rows.csv", frame)


def table_of(path, output, label, **settings):
    usual = {"input__features": FEATURES, "input__test_fraction": 0, "model__l2": 0, "output": output}
    result = run_here(path, input__label=label, **usual | settings)
    return result, pd.read_csv(output / "coefficients.csv").set_index("term")


def design_of(frame):
    levels = {f"plan={level}": frame.plan == level for level in "ca"}
    return pd.DataFrame({"(intercept)": 1, "age": frame.age, **levels, "debt": frame.debt}, dtype=float)


def assert_as_fitted(table, params, errors, p_values):
    known = table.drop("plan=(other)")
    np.testing.assert_allclose(known.std_error, errors, rtol=1e-3)
    np.testing.assert_allclose(known.z, np.divide(params, errors), atol=0.01)
    np.testing.assert_allclose(known.p, p_values, atol=0.005)


@pytest.mark.parametrize(
    ("label", "settings"),
    [
        ("bad", {"program": "logistic"}),
        ("bad", {"program": "logistic", "input__weight": "weight", "input__record_scale": 2}),
        ("bill", {"program": "linear", "input__weight": "weight"}),
        ("bill", {"program": "linear", "input__standardize": False, "model__dtype": "float64"}),
        ("claims", {"program": "linear", "model__loss": "poisson", "input__exposure": "years"}),
        ("cost", {"program": "linear", "model__loss": "gamma"}),
        ("bad", {"program": "logistic", "search__folds": 2}),
    ],
)
def test_the_table_is_that_of_statsmodels(frame, path, tmp_path, label, settings):
    sm = pytest.importorskip("statsmodels.api")
    result, table = table_of(path, tmp_path / "out", label, **settings)
    rows = frame[frame.weight > 0] if "input__weight" in settings else frame
    weights = rows.weight if "input__weight" in settings else np.ones(len(rows))
    families = {
        "bad": {"family": sm.families.Binomial()},
        "claims": {"family": sm.families.Poisson(), "exposure": rows.years},
        "cost": {"family": sm.families.Gamma(sm.families.links.Log())},
    }
    if label == "bill":
        fitted = sm.WLS(rows[label], design_of(rows), weights).fit()
    else:
        fitted = sm.GLM(rows[label], design_of(rows), var_weights=weights, **families[label]).fit()
    assert_as_fitted(table, fitted.params, fitted.bse, fitted.pvalues)
    assert table.reference["plan=a"] == "plan=b"
    assert table.note["plan=(other)"] == "it is 0 in every training row"
    model = result.model
    assert model.coef_names_ == list(table.index[1:])
    np.testing.assert_allclose(np.append(model.intercept_, model.coef_), table.coefficient)
    reported = json.loads((tmp_path / "out" / "details.json").read_text())["coefficients"]
    assert [line["term"] for line in reported["lines"]] == list(table.index)


def test_many_classes_are_each_against_the_first(frame, path, tmp_path):
    sm = pytest.importorskip("statsmodels.api")
    _, table = table_of(path, tmp_path / "out", "grade", program="logistic")
    fitted = sm.MNLogit(frame.grade, design_of(frame)).fit(disp=False)
    for n in (0, 1):
        assert_as_fitted(table[table.label == n + 1], fitted.params[n], fitted.bse[n], fitted.pvalues[n])


@pytest.mark.parametrize("products_in_float64", [1e9, 0])
def test_only_the_collinear_columns_lose_their_errors(
    frame, path, tmp_path, monkeypatch, products_in_float64
):
    _, before = table_of(path, tmp_path / "before", "bad", program="logistic")
    monkeypatch.setattr(coefficients, "_MOST_PRODUCTS_IN_FLOAT64", products_in_float64)
    doubled = write_frame(tmp_path / "rows.csv", frame.assign(cents=100 * frame.debt + 7))
    features = [*FEATURES, "cents"]
    _, table = table_of(doubled, tmp_path / "out", "bad", program="logistic", input__features=features)
    assert table.std_error[["debt", "cents"]].isna().all()
    assert "collinear" in table.note["cents"]
    np.testing.assert_allclose(table.std_error[["age", "plan=a"]], before.std_error[["age", "plan=a"]], 1e-3)


def test_the_notes_say_what_the_table_lacks(path, tmp_path, monkeypatch):
    def notes(source, **settings):
        summary = run_here(source, program="logistic", iterations=2, **settings).summary
        return " ".join(summary["coefficients"]["notes"])

    assert "no standard errors for LIBSVM input" in notes(sparse_rows(tmp_path, 50))
    assert "per encoded input" in notes(path, input__label="bad", input__numbers="quantile")
    monkeypatch.setattr(coefficients, "_MOST_PARAMETERS", 3)
    assert "keep fewer with select.top" in notes(path, input__label="bad")


def test_names_stay_text_and_workers_change_nothing(frame, tmp_path):
    rows = frame[["debt", "plan", "age", "bad"]].rename(columns={"age": "=<b>age"})
    path = write_frame(tmp_path / "rows.csv", rows)
    keys = {"program": "logistic", "input__label": "bad", "input__shard_bytes": 8000}
    output = tmp_path / "out"
    printed = guagua("run", "-i", path, *defined(**keys), "-o", output, "--workers", 2).stdout
    assert "the strongest of the 6 in coefficients.csv" in printed
    assert "=&lt;b&gt;age" in (output / "report.html").read_text().partition('id="coefficients"')[2]
    written = (output / "coefficients.csv").read_text()
    assert "\n'=<b>age," in written
    run_here(path, output=tmp_path / "alone", **keys)
    assert (tmp_path / "alone" / "coefficients.csv").read_text() == written


def test_the_estimators_have_coefficients_as_scikit_learns_do(frame):
    numbers = frame[["age", "debt"]].assign(empty=np.nan)[["age", "empty", "debt"]]
    regressor = GuaguaRegressor(program="linear").fit(numbers, frame.bill)
    expected = numbers.fillna(0) @ regressor.coef_ + regressor.intercept_
    np.testing.assert_allclose(regressor.predict(numbers), expected, rtol=1e-5)
    classifier = GuaguaClassifier(program="logistic").fit(frame[FEATURES], frame.grade)
    assert classifier.coef_.shape == (3, len(classifier.coef_names_))
    assert not hasattr(GuaguaClassifier(hidden=(2,), iterations=1).fit(numbers, frame.bad), "coef_")
