"""`logistic` and `linear` at their defaults end at scikit-learn's optimum."""

import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.linear_model import ElasticNet, LinearRegression, LogisticRegression

import guagua_py as gg
from tests.programs.public_sets import LABELS, training_rows
from tests.support import run_here, write_rows

WINE = "wine-quality/winequality-red.csv"


def penalty(slopes, l1, l2):
    return l1 * np.abs(slopes).sum() + l2 / 2 * np.square(slopes).sum()


def log_objective(slopes, biases, inputs, targets, l1, l2):
    logits = inputs @ slopes.T + biases
    logits = np.column_stack([0 * logits, logits]) if len(biases) == 1 else logits
    losses = logsumexp(logits, axis=1) - logits[np.arange(len(targets)), targets.astype(int)]
    return losses.mean() + penalty(slopes, l1, l2)


def fitted(model):
    (layer,) = model.network.layers(model.weights.astype(float))
    return layer[:, :-1], layer[:, -1]


@pytest.mark.slow
@pytest.mark.parametrize("name", LABELS)
def test_logistic_reaches_the_optimum(shared, name):
    path, label = shared / "data" / name, LABELS[name]
    result = run_here(path, program="logistic", input__label=label)
    inputs, targets, _ = training_rows(path, input__label=label, model__task=result.model.task)
    peer = LogisticRegression(solver="newton-cg", tol=1e-8).fit(inputs, targets)
    problem = inputs, targets, 0, 1 / len(targets)
    assert log_objective(*fitted(result.model), *problem) == pytest.approx(
        log_objective(peer.coef_, peer.intercept_, *problem), abs=1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["german-credit/german.csv", "shifu-wdbc/DataSet1/part-00", "higgs-sample/regression.train"]
)
def test_owl_qn_reaches_the_optimum_with_its_zeros(shared, name):
    path, label = shared / "data" / name, LABELS[name]
    slopes, biases = fitted(
        run_here(path, program="logistic", input__label=label, model__l1=0.005, model__l2=0.001).model
    )
    inputs, targets, _ = training_rows(path, input__label=label)
    peer = LogisticRegression(
        solver="saga", l1_ratio=5 / 6, C=1 / (0.006 * len(targets)), tol=1e-8, max_iter=50_000, random_state=0
    ).fit(inputs, targets)
    problem = inputs, targets, 0.005, 0.001
    assert log_objective(slopes, biases, *problem) == pytest.approx(
        log_objective(peer.coef_, peer.intercept_, *problem), abs=1e-5
    )
    assert (peer.coef_ == 0).sum() > 3
    assert ((slopes == 0) != (peer.coef_ == 0)).sum() <= 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "l1", "l2"),
    [(WINE, 0, 0), (WINE, 0, 0.1), (WINE, 0.02, 0), (WINE, 0.01, 0.05)]
    + [(name, 0, 0) for name in LABELS if name.startswith(("agaricus", "german", "higgs", "spambase"))],
)
def test_linear_reaches_the_optimum(shared, name, l1, l2):
    path, label = shared / "data" / name, LABELS[name]
    penalties = {"model__l1": l1, "model__l2": l2} if l1 or l2 else {}
    model = run_here(path, program="linear", input__label=label, **penalties).model
    inputs, targets, _ = training_rows(path, input__label=label, model__task="regression")
    peer = ElasticNet(alpha=l1 + l2, l1_ratio=l1 / (l1 + l2), tol=1e-10) if l1 or l2 else LinearRegression()
    peer.fit(inputs, targets)

    def objective(slopes, bias):
        return np.mean((inputs @ slopes + bias - targets) ** 2) / 2 + penalty(slopes, l1, l2)

    (slopes,), (bias,) = (part * model.schema.target_scale for part in fitted(model))
    assert objective(slopes, bias + model.schema.target_mean) == pytest.approx(
        objective(peer.coef_, peer.intercept_), abs=1e-5
    )


def test_an_exact_line_is_found_and_the_job_ends_early(tmp_path):
    rows = [[3 * a - 2 * b + 7, a, b] for a in range(10) for b in range(6)]
    result = run_here(write_rows(tmp_path / "rows", rows), program="linear")
    assert result.summary["stopped"] == "converged"
    assert result.summary["iterations"] == len(result.metrics) < 20
    assert result.model.predict([[100, 50]]) == pytest.approx(207, rel=1e-4)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"program": "logistic"}, "holds fractions, not classes; use program=linear"),
        ({"program": "logistic", "model__hidden": [4]}, "has no hidden layer"),
        ({"program": "linear", "model__task": "binary"}, "linear is for regression"),
        ({"program": "linear", "model__dropout": 0.1}, "no hidden unit to drop"),
        ({"update__rule": "lbfgs", "update__batch_fraction": 0.5}, "needs the true gradient"),
        ({"update__rule": "rprop", "update__decay": 0.5}, "sizes its own steps"),
        ({"update__rule": "adagrad", "update__momentum": 0.5}, "has no momentum"),
        ({"update__rule": "adamm"}, "did you mean adam"),
        ({"update__clip_value": [2, 1]}, "the lower first"),
        ({"local__steps": 5}, "takes no local steps"),
        ({"update__strategy": "average", "local__steps": 5, "local__epochs": 2}, "so is local.steps"),
        ({"program": "kmeans", "update__rate": 0.1}, "kmeans has no use for it"),
    ],
)
def test_settings_that_clash_are_refused(tmp_path, settings, said):
    with pytest.raises(gg.GuaguaError, match=said):
        run_here(write_rows(tmp_path / "rows", [[n / 4, n] for n in range(30)]), **settings)
