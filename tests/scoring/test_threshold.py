"""`model.threshold` decides `prediction` everywhere."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

import guagua_py as gg
from guagua_py.sklearn import GuaguaClassifier
from tests.models.engines import by_pypmml  # noqa: F401 - it is a fixture
from tests.support import customers, guagua, run_here, train, write_frame

ROWS = customers(400)[["churn", "plan", "spend", "joined", "region"]]
IS_POSITIVE = ROWS["churn"] == "yes"


class FixedWeights(gg.SupervisedProgram):
    def start(self):
        return np.linspace(-1, 1, self.columns.input_count)

    def compute(self, data, state, context):
        return 0

    def update(self, state, total, context):
        return state

    def raw_scores(self, state, inputs):
        return inputs @ state


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("threshold") / "rows.csv", ROWS)


def saved(model, folder):
    (folder / "model.safetensors").write_bytes(model.to_bytes())
    return folder


@pytest.mark.parametrize(
    "settings",
    [
        {"program": "logistic"},
        {"program": "gbdt", "iterations": 12},
        {"program": "nn", "ensemble__size": 2},
        {"program": "auto", "search__trials": 2, "search__folds": 2},
        {"program": FixedWeights},
    ],
)
def test_the_stored_threshold_decides_predictions_and_test_metrics(path, tmp_path, settings):
    test_path = write_frame(tmp_path / "test.csv", ROWS)
    summary, model = train(path, input__test_paths=test_path, model__threshold=0.45, **settings)
    scores = model.predict_proba(ROWS)[:, 1]
    assert ((scores >= 0.45) != (scores > 0.5)).any()
    assert list(model.predict(ROWS) == "yes") == list(scores >= 0.45)
    assert summary["test"]["confusion"] == confusion_matrix(IS_POSITIVE, scores >= 0.45).tolist()
    assert summary["test"]["accuracy"] == pytest.approx(np.mean((scores >= 0.45) == IS_POSITIVE))
    other = model.with_threshold(0.55)
    columns = other.prediction_columns(other._rows_of(ROWS))
    assert list(columns["prediction"] == "yes") == list(scores >= 0.55)
    assert model.schema.threshold == 0.45


def test_a_score_at_the_threshold_is_positive(path):
    _, model = train(path, program="gbdt")
    score = model.predict_proba(ROWS)[0, 1]
    assert model.with_threshold(score).predict(ROWS)[0] == "yes"
    assert model.with_threshold(np.nextafter(score, 1)).predict(ROWS)[0] == "no"


def test_out_of_fold_predictions_and_the_estimator_follow_the_threshold(path, tmp_path):
    search = {"search__folds": 2, "search__predictions": True}
    run_here(path, program="logistic", iterations=5, model__threshold=0.2, output=tmp_path / "out", **search)
    found = pd.concat(map(pd.read_csv, (tmp_path / "out").glob("out_of_fold*/part*")))
    assert list(found["prediction"] == "yes") == list(found["score"] >= 0.2)
    estimator = GuaguaClassifier(program="logistic", iterations=5, settings={"model.threshold": 0.2})
    inputs = ROWS[["plan", "spend"]]
    estimator.fit(inputs, ROWS["churn"])
    assert list(estimator.predict(inputs) == "yes") == list(estimator.predict_proba(inputs)[:, 1] >= 0.2)


def test_a_definition_overrides_the_stored_threshold(path, tmp_path):
    folder = saved(train(path, program="logistic", model__threshold=0.2)[1], tmp_path)
    found = pd.read_csv(io.StringIO(guagua("predict", folder, "-i", path, "-Dmodel.threshold=0.7").stdout))
    assert list(found["prediction"] == "yes") == list(found["score"] >= 0.7)
    evaluation = json.loads(guagua("evaluate", folder, "-i", path, "-Dmodel.threshold=0.7", "--json").stdout)
    assert evaluation["confusion"] == confusion_matrix(IS_POSITIVE, found["score"] >= 0.7).tolist()
    assert ">0.7<" in guagua("export", folder, "--format=pmml", "-o-", "-Dmodel.threshold=0.7").stdout


@pytest.mark.parametrize(
    ("program", "form"),
    [("nn", "onnx"), ("forest", "onnx"), ("gbdt", "lightgbm")],
)
def test_an_export_carries_the_threshold_or_says_that_it_cannot(path, tmp_path, program, form):
    folder = saved(train(path, program=program, model__threshold=0.42, input__ignore="joined")[1], tmp_path)
    told = guagua("export", folder, "--format", form, "-o", tmp_path / "export", "--verify", path).stderr
    assert "agrees with predict on 400 rows" in told
    assert ("has no place for model.threshold" in told) == (form == "lightgbm")


@pytest.mark.slow
def test_pmml_carries_the_threshold(path, by_pypmml):  # noqa: F811
    rows = ROWS[["plan", "spend"]].dropna()
    for program in ("logistic", "nn", "gbdt"):
        _, model = train(path, program=program, model__threshold=0.42, input__features=list(rows))
        predictions, _ = by_pypmml(model.export("pmml"), rows.to_dict("list"))
        assert list(predictions) == list(model.predict(rows))


def test_a_threshold_is_refused_without_two_classes(path):
    with pytest.raises(gg.ConfigError, match="cut-off between two classes, but the task is regression"):
        train(path, program="linear", input__label="spend", input__bad_rows="skip", model__threshold=0.3)
    with pytest.raises(gg.ConfigError, match=r"model\.threshold is set, but kmeans has no use for it"):
        train(path, program="kmeans", model__threshold=0.3)
