"""What users stored in format version 1 keeps opening, and keeps its meaning."""

import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import guagua_py as gg
from guagua_py.config.resolve import resolve
from guagua_py.config.sources import from_file
from guagua_py.filenames import checkpoint_file
from guagua_py.runtime.output.checkpoints import CHECKPOINT
from guagua_py.serialization.tensor_file import TensorFile
from tests.support import ROOT, guagua

STORED = Path(__file__).with_name("v1")


@pytest.mark.parametrize(
    ("name", "rows"), [("network", "customers.csv"), ("kmeans", "customers.csv"), ("sparse", "rows.svm")]
)
def test_a_model_predicts_what_it_did(name, rows):
    expected = pd.read_csv(STORED / f"{name}.csv")
    printed = guagua("predict", STORED / f"{name}.safetensors", "-i", STORED / rows).stdout
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed)).head(len(expected)), expected, atol=1e-5)


def test_a_job_file_trains_what_it_did(tmp_path):
    weights = gg.testing.run(STORED / "job.yaml", output=tmp_path).model.weights
    np.testing.assert_allclose(weights, gg.load_model(STORED / "network.safetensors").weights, atol=1e-5)


@pytest.mark.slow
def test_a_checkpoint_goes_on_as_a_whole_job_would(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "v1")
    job, content = (
        resolve(from_file(folder / "job.yaml")),
        TensorFile.read(STORED / "checkpoint.safetensors", [CHECKPOINT], "checkpoint").value(),
    )
    # A checkpoint names its input by path and time, which no checkout keeps.
    os.utime(*job.input.paths, ns=(content["record"]["files"]["customers.csv"][1],) * 2)
    content["record"] = json.loads(json.dumps(content["record"]).replace("customers.csv", *job.input.paths))
    (file := checkpoint_file(folder / "output", 5)).parent.mkdir(parents=True)
    file.write_bytes(TensorFile.of_value(CHECKPOINT, content).to_bytes())

    resumed = gg.run(folder / "job.yaml", iterations=8, resume=True)
    whole = gg.testing.run(folder / "job.yaml", iterations=8, output=tmp_path / "whole")
    assert resumed.summary["resumed_from"] == 5
    np.testing.assert_allclose(resumed.model.weights, whole.model.weights, atol=1e-5)
    assert resumed.model.schema.reference["columns"] == whole.model.schema.reference["columns"]


@pytest.mark.parametrize(
    ("program", "settings"),
    [
        ("boosted_trees.py:BoostedTrees", {"params.depth": 2, "stop.patience": 2}),
        ("pca.py:PCA", {"params.components": 3}),
    ],
)
def test_a_program_written_for_that_release_gives_the_model_of_todays_example(tmp_path, program, settings):
    rows = pd.read_csv(STORED / "customers.csv")
    settings |= {"input.paths": STORED / "customers.csv", "input.label": "churn", "iterations": 8}
    then = gg.testing.run(program=f"{STORED.with_name('programs_v1')}/{program}", output=tmp_path, **settings)
    today = gg.testing.run(program=f"{ROOT}/examples/{program}", **settings)
    np.testing.assert_equal(today.model.state, then.model.state)
    np.testing.assert_equal(today.model.predict(rows), then.model.predict(rows))
    by_todays_code = gg.load_model(tmp_path, f"{ROOT}/examples/{program}")
    np.testing.assert_equal(by_todays_code.predict(rows), then.model.predict(rows))


def test_a_supervised_programs_model_predicts_what_it_did():
    folder = STORED.with_name("supervised_v1")
    program = f"{ROOT}/examples/naive_bayes.py:NaiveBayes"
    printed = guagua("predict", folder, "--program", program, "-i", STORED / "customers.csv").stdout
    expected = pd.read_csv(folder / "predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed)).head(len(expected)), expected, atol=1e-5)
