"""Other runtimes, given raw columns, reproduce our predictions."""

import shutil
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import onnx
import onnxruntime
import pytest

from guagua_py.models.exports.onnx_export import to_onnx
from guagua_py.models.exports.pmml_export import to_pmml
from tests.support import customers, guagua, train, write_frame


def awkward(frame):
    return frame.rename(columns={"region": "<script>", "spend": "score"}).replace(
        {"south": "=1+1", "north": "a & <b>"}
    )


FRAME, NEW = awkward(customers(600)), awkward(customers(60, seed=1))
NEW.loc[:2, "plan"] = ["never seen", "PLUS", "NA"]
RAW = NEW.assign(joined=NEW.joined.to_numpy().astype("M8[D]").astype(float))
JOBS = {
    "binary": {"input__label": "churn", "model__hidden": [8, 4]},
    "multiclass": {"input__label": "plan", "input__bad_rows": "skip", "model__activation": "tanh"},
    "squared": {
        "input__label": "plan",
        "input__bad_rows": "skip",
        "model__loss": "squared",
        "model__activation": "sigmoid",
    },
    "regression": {"input__label": "score", "input__bad_rows": "skip", "model__dtype": "float64"},
    "unscaled": {
        "input__label": "churn",
        "input__standardize": False,
        "input__ignore": "joined",
        "model__hidden": [],
    },
}


@pytest.fixture(scope="module", params=JOBS)
def model(request, tmp_path_factory):
    path = write_frame(tmp_path_factory.mktemp("export") / "rows.csv", FRAME)
    return train(path, iterations=25, model__l2=0.001, **JOBS[request.param])[1]


@pytest.fixture(scope="module")
def pmml_engine():
    if not shutil.which("java"):
        pytest.skip("the PMML evaluator needs Java")
    import pypmml

    yield pypmml.Model
    pypmml.Model.close()


def assert_reproduces(model, predictions, shares):
    if model.task == "regression":
        np.testing.assert_allclose(np.ravel(predictions), model.predict(NEW), atol=1e-5)
    else:
        assert np.ravel(predictions).tolist() == model.predict(NEW).tolist()
        np.testing.assert_allclose(
            shares, model.predict_proba(NEW)[:, int(model.task == "binary") :], atol=1e-5
        )


def test_onnxruntime(model):
    content = to_onnx(model)
    onnx.checker.check_model(onnx.load_from_string(content), full_check=True)
    session = onnxruntime.InferenceSession(content)
    feed = {
        each.name: RAW[[each.name]].fillna("").to_numpy(object)
        if "string" in each.type
        else RAW[[each.name]].to_numpy(model.weights.dtype)
        for each in session.get_inputs()
    }
    assert sorted(feed) == sorted(model.features)
    predictions, *shares = session.run(None, feed)
    assert_reproduces(model, predictions, *shares or [None])


@pytest.mark.slow
def test_pypmml(model, pmml_engine):
    content = to_pmml(model)
    assert not [element for element in ElementTree.fromstring(content).iter() if "script" in element.tag]
    found = pmml_engine.fromString(content.decode()).predict(RAW[model.features])
    assert_reproduces(model, found.iloc[:, 0], found.iloc[:, 1:])


@pytest.mark.slow
def test_a_sparse_model_through_the_command(tmp_path, pmml_engine):
    (tmp_path / "rows").write_text("".join(f"{n % 2} {n % 2}:4 {2 + n % 3}:{n}\n" for n in range(50)))
    model = train(tmp_path / "rows", iterations=20)[1]
    (tmp_path / "model.safetensors").write_bytes(model.to_bytes())
    for form in ("onnx", "pmml"):
        guagua("export", tmp_path, "--format", form, "-o", tmp_path / f"model.{form}")
    row = np.float32([[0, 3, 0, 20, 0]])
    by_onnx = (
        onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["score"], {"features": row})[0].item()
    )
    by_pmml = pmml_engine.load(str(tmp_path / "model.pmml")).predict({"feature_1": 3.0, "feature_3": 20.0})[
        "score"
    ]
    assert [by_onnx, by_pmml] == pytest.approx([model.predict_proba(row)[0, 1]] * 2, abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "tag"),
    [
        ({"program": "logistic", "input__label": "churn"}, "RegressionModel"),
        ({"program": "linear", "input__label": "score", "input__bad_rows": "skip"}, "RegressionModel"),
        ({"input__label": "churn"}, "NeuralNetwork"),
    ],
)
def test_a_regression_is_a_regression_model_in_pmml(tmp_path, settings, tag):
    model = train(write_frame(tmp_path / "rows.csv", FRAME), **settings)[1]
    assert ElementTree.fromstring(to_pmml(model))[-1].tag.endswith(tag)


@pytest.mark.parametrize("hidden", [[], [1]])
def test_pmml_takes_little_more_memory_than_its_file(tmp_path, hidden):
    (tmp_path / "rows").write_text("0 1:1\n1 3000:2\n" * 9)
    model = train(tmp_path / "rows", model__hidden=hidden)[1]
    tracemalloc.start()
    size = len(to_pmml(model))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * size
