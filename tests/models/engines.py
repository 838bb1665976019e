"""Other runtimes score raw cells here, without any of our own code. Each returns its output columns."""

import json
import shutil

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest


def by_onnxruntime(content, columns):
    session = onnxruntime.InferenceSession(content)
    types = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object}
    feed = {}
    for each in session.get_inputs():
        missing = "" if "string" in each.type else np.nan
        cells = [missing if cell is None else cell for cell in columns[each.name]]
        feed[each.name] = np.array(cells, types[each.type])[:, None]
    return [column for output in session.run(None, feed) for column in output.T]


def by_lightgbm(model, raw, **options):
    """Score as the manual says: the codes come from the mapping, and the model is LightGBM's own."""
    inputs = []
    for feature in json.loads(model.export("lightgbm-columns"))["features"]:
        cells = raw[feature["column"]]
        if feature["kind"] == "category":
            cells = [feature["codes"].get(cell or "", feature["other"]) for cell in cells]
        inputs.append(np.array(cells, float))
    return booster_of(model).predict(np.column_stack(inputs), num_threads=1, **options)


def booster_of(model):
    return lightgbm.Booster(model_str=model.export("lightgbm").decode())


def _needs_java():
    if not shutil.which("java"):
        pytest.skip("the PMML engines need Java")


@pytest.fixture(scope="module")
def by_pypmml():
    _needs_java()
    import pypmml

    def score(content, columns):
        table = {"columns": list(columns), "data": list(zip(*columns.values(), strict=True))}
        found = json.loads(pypmml.Model.fromString(content.decode()).predict(json.dumps(table)))
        return list(zip(*found["data"], strict=True))

    yield score
    pypmml.Model.close()


@pytest.fixture(scope="module")
def by_jpmml():
    """Its JVM is a process of its own, as one within pytest's would take over the signals."""
    _needs_java()
    jpmml = pytest.importorskip("jpmml_evaluator")
    backend = jpmml.make_backend("py4j")

    def score(content, columns):
        evaluator = jpmml.make_evaluator(content, backend).verify()
        frame = pd.DataFrame(columns, dtype=object)
        found, errors = evaluator.evaluateAll(frame, nan_as_missing=False, error_col=None)
        assert errors is None, errors.dropna().iloc[0]
        return [found[field.name].tolist() for field in evaluator.getOutputFields()]

    yield score
    backend.destroyGateway()
