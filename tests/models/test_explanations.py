"""Every model of a label has contributions by the user's columns, and reasons."""

import io
import itertools
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import guagua_py as gg
from tests.support import ROOT, customers, guagua, run_here, sparse_rows, write_frame

FEATURES = ["plan", "spend", "region", "shop"]
STORED = ROOT / "tests" / "stored" / "v1"


@pytest.fixture(scope="module")
def frame():
    rows = customers(1500)
    random = np.random.default_rng(1)
    shops = random.integers(0, 12, len(rows))
    crossed = (shops % 2 == 0) == (rows.region == "north")
    return rows.assign(
        shop=[f"s{shop}" for shop in shops],
        bill=100 + 30 * crossed + rows.spend.fillna(50) + random.normal(size=len(rows)),
        size=np.digitize(rows.spend.fillna(50) + random.normal(0, 9, len(rows)), [40, 60]),
        years=random.uniform(0.5, 2, len(rows)),
    )


@pytest.fixture(scope="module")
def path(frame, tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("explanations") / "rows.csv", frame)


def fit(path, label, **settings):
    usual = {"iterations": 10, "input__features": FEATURES, "input__test_fraction": 0}
    return run_here(path, input__label=label, **usual | settings).model


def margins_of(model, table):
    if model.task != "regression":
        return special.logit(model.predict_proba(table)[:, 1])
    return np.log(model.predict(table)) if model.log_link else model.predict(table)


def shapley_values(model, table, baseline):
    values = dict.fromkeys(baseline, 0.0)
    for is_present in itertools.product([False, True], repeat=len(baseline)):
        absent = {name: baseline[name] for name, is_in in zip(baseline, is_present, strict=True) if not is_in}
        worth = margins_of(model, table.assign(**absent))
        for name, is_in in zip(baseline, is_present, strict=True):
            weight = 1 / (len(baseline) * math.comb(len(baseline) - 1, sum(is_present) - is_in))
            values[name] += weight * worth * (1 if is_in else -1)
    return values | {"bias": margins_of(model, table.assign(**baseline))}


def assert_exact(model, frame):
    model = model.with_schema(replace(model.schema, reference={}))  # so its baseline is one row
    baseline = {name: frame[name].mode()[0] for name in FEATURES} | {"spend": frame.spend.mean(), "years": 1}
    expected = shapley_values(model, frame[:60], {name: baseline[name] for name in model.players})
    found = model.contributions(frame[:60])
    assert list(found) == [f"contribution_{name}" for name in expected]
    np.testing.assert_allclose(list(found.values()), list(expected.values()), atol=1e-4)


@pytest.mark.parametrize(
    ("label", "settings"),
    [
        ("churn", {"program": "logistic"}),
        ("bill", {"program": "linear", "input__standardize": False}),
        ("bill", {"program": "linear", "input__numbers": "piecewise"}),
        ("bill", {"program": "linear", "model__loss": "gamma", "input__exposure": "years"}),
    ],
)
def test_regressions_have_the_exact_shapley_values(frame, path, label, settings):
    assert_exact(fit(path, label, **settings), frame)


@pytest.mark.parametrize("settings", [{}, {"ensemble__size": 2}])
def test_a_regression_is_explained_against_the_mean_training_row(frame, path, settings):
    model = fit(path, "churn", program="logistic", **settings)
    found = pd.DataFrame(model.contributions(frame))
    np.testing.assert_allclose(found.contribution_bias, margins_of(model, frame).mean(), atol=1e-4)
    for name in FEATURES:  # in a sum of columns, every coalition gains the same from a column
        expected = (
            margins_of(model, frame.assign(**{name: frame[name][0]})).mean() - found.contribution_bias[0]
        )
        assert found[f"contribution_{name}"][0] == pytest.approx(expected, abs=1e-4)


def test_a_pair_is_shared_between_its_columns_by_their_shapley_values(frame, path):
    model = fit(path, "bill", program="linear", input__categories="target")
    assert any(len(statistic["sides"]) == 2 for statistic in model.schema.statistics)
    assert_exact(model, frame)


class Products(gg.SupervisedProgram):
    standardizes_label = True

    def start(self):
        return 0

    def compute(self, data, state, context):
        return 0

    def update(self, state, total, context):
        return state

    def raw_scores(self, state, inputs):
        return (inputs @ np.cos(np.arange(inputs.shape[1]))) ** 2 / 10


def test_a_users_program_has_the_exact_values_where_columns_interact_in_twos(frame, path):
    assert_exact(fit(path, "bill", program=Products, iterations=1), frame)


@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid"])
def test_a_networks_contributions_add_up_and_lie_near_the_shapley_values(frame, path, activation):
    model = fit(path, "churn", model__hidden=[8, 4], model__activation=activation, model__dtype="float64")
    found = pd.DataFrame(model.contributions(frame))
    np.testing.assert_allclose(found.sum(axis=1), margins_of(model, frame), atol=1e-6)
    baseline = {name: frame[name].mode()[0] for name in model.players} | {"spend": frame.spend.mean()}
    expected = shapley_values(model, frame, baseline)
    assert np.corrcoef(found.contribution_spend, expected["spend"])[0, 1] > 0.9


@pytest.mark.parametrize(("name", "rows"), [("network", "customers.csv"), ("sparse", "rows.svm")])
def test_models_of_the_first_release_have_contributions(name, rows):
    command = ["predict", STORED / f"{name}.safetensors", "-i", STORED / rows, "--contributions"]
    written = pd.read_csv(io.StringIO(guagua(*command).stdout))
    margins = written.filter(like="contribution_").sum(axis=1)
    np.testing.assert_allclose(special.expit(margins), written.score, atol=1e-5)


def test_libsvm_input_is_explained_by_the_indices_with_a_weight_or_refused(tmp_path):
    rows = sparse_rows(tmp_path, 200)
    model = run_here(rows, program="logistic", iterations=3, input__test_fraction=0).model
    matrix = sparse.csr_array(([2.0, 1.0], [3, 13], [0, 2]), (1, 14))
    found = {name: value for name, (value,) in model.contributions(matrix).items() if value}
    assert list(found) == ["contribution_3", "contribution_13", "contribution_bias"]
    assert sum(found.values()) == pytest.approx(margins_of(model, matrix)[0], abs=1e-6)
    with pytest.raises(gg.ConfigError, match="LIBSVM indices, and contributions are for at most 10,000"):
        run_here(rows, model__hidden=[2], iterations=1).model.reasons(matrix)


@pytest.mark.parametrize("program", ["logistic", "gbdt"])
def test_reasons_are_the_columns_that_raise_the_predicted_class_most(frame, path, program):
    model = fit(path, "size", program=program, model__task="multiclass")
    rows = frame[:80]
    contributions = model.contributions(rows)
    reasons = pd.DataFrame(model.reasons(rows, 5), dtype=object)
    for row, label in enumerate(model.predict(rows)):
        own = {name: contributions[f"contribution_{name}_for_{label}"][row] for name in model.players}
        raising = [name for name in sorted(own, key=own.get, reverse=True) if own[name] > 0]
        assert list(reasons.iloc[row]) == raising + [None] * (5 - len(raising))
    assert len(model.reasons(rows[:0])["reason_3"]) == 0
    with pytest.raises(gg.ConfigError, match="the number of reasons is 0"):
        model.reasons(rows, 0)


def test_the_command_writes_reasons_as_text(frame, tmp_path):
    rows = frame.rename(columns={"spend": "=spend"})
    path = write_frame(tmp_path / "rows.csv", rows)
    model = fit(path, "churn", program="logistic", input__features=["plan", "=spend"])
    (tmp_path / "model").write_bytes(model.to_bytes())
    command = ["predict", tmp_path / "model", "-i", path, "--reasons", 2]
    written = pd.read_csv(io.StringIO(guagua(*command).stdout), keep_default_na=False)
    assert list(written) == ["prediction", "score", "reason_1", "reason_2"]
    expected = model.reasons(rows, 2)["reason_1"]
    assert list(written.reason_1) == [{None: "", "=spend": "'=spend"}.get(name, name) for name in expected]
    guagua(*command, "--contributions", "-o", tmp_path / "out.parquet")
    assert list(pd.read_parquet(tmp_path / "out.parquet").reason_1.fillna("")) == [n or "" for n in expected]
