import numpy as np
import pandas as pd
import pytest

from tests.scorecard.loans import days_of, loans, train_card
from tests.support import guagua, write_frame

pytestmark = pytest.mark.slow


def rows_at_the_edges(model):
    """Return new rows with unseen categories, and with values on and next to the card's bounds."""
    rows = loans(200, seed=1).astype({"age": float, "stamp": float})
    rows.loc[:3, "=home"] = ["palace", None, "007", "MISSING"]
    for column in model.card:
        if column.kind == "number":
            bounds = np.array([high for each in column.bins for _, high in each.intervals][:-1] + column.ends)
            values = [*bounds, *np.nextafter(bounds, np.inf), *np.nextafter(bounds, -np.inf), np.nan, 0]
            rows.loc[: len(values) - 1, column.name] = values
    return rows


@pytest.fixture(scope="module")
def model(trained):
    """The threshold is a score that some rows have exactly."""
    scores = trained.model.predict_proba(rows_at_the_edges(trained.model))[:, 1]
    return trained.model.with_threshold(float(np.sort(scores)[100]))


def test_onnxruntime_gives_the_same_points_scores_and_labels(model):
    session = pytest.importorskip("onnxruntime").InferenceSession(model.export("onnx"))
    rows = rows_at_the_edges(model)
    raw = rows.assign(opened=days_of(rows.opened)).fillna({"=home": ""})
    types = {"tensor(string)": object, "tensor(float)": np.float32, "tensor(double)": np.float64}
    feed = {each.name: raw[[each.name]].to_numpy(types[each.type]) for each in session.get_inputs()}
    labels, scores, points = session.run(["prediction", "score", "points"], feed)
    assert points[:, 0].tolist() == model.points(rows).tolist()
    assert labels[:, 0].astype(int).tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(scores[:, 0], model.predict_proba(rows)[:, 1], rtol=1e-5)


def test_jpmml_gives_the_same_points_scores_labels_and_reasons(model):
    library = pytest.importorskip("jpmml_evaluator")
    rows = rows_at_the_edges(model)
    raw = rows.assign(opened=days_of(rows.opened)).astype(object)
    evaluator = library.make_evaluator(model.export("pmml"), backend="jpype")
    found = evaluator.evaluateAll(raw.where(raw.notna(), None), nan_as_missing=False)
    assert found.points.tolist() == model.points(rows).tolist()
    assert found.prediction.astype(int).tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(found.score, model.predict_proba(rows)[:, 1], rtol=1e-12)
    contributions = pd.DataFrame(model.contributions(rows)).iloc[:, :-1].set_axis(model.players, axis=1)
    for number, own in contributions.iterrows():
        expected = own[own > 0].sort_values(ascending=False, kind="stable").index[:4]
        assert found.filter(like="reason_").iloc[number].dropna().tolist() == list(expected)


@pytest.mark.parametrize(("format", "library"), [("onnx", "onnxruntime"), ("pmml", "jpmml_evaluator")])
@pytest.mark.parametrize(
    "settings",
    [
        {"input__gaps": "zero", "model__dtype": "float64"},
        {"program": "logistic", "input__numbers": "woe", "iterations": 3},
    ],
)
def test_an_export_is_verified(trained, tmp_path, settings, format, library):
    pytest.importorskip(library)
    train_card(trained.path, output=tmp_path / "out", **settings)
    rows = write_frame(tmp_path / "rows.csv", rows_at_the_edges(trained.model))
    guagua("export", tmp_path / "out", "--format", format, "-o", tmp_path / "export", "--verify", rows)
    assert (tmp_path / "export").stat().st_size
