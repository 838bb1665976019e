"""A `SupervisedProgram` writes its scores, and gets errors, metrics, stopping, the report and `evaluate`."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics as oracle
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

import guagua_py as gg
from tests.programs.public_sets import training_rows
from tests.support import ROOT, customers, defined, guagua, held_out, run_here, sparse_rows, write_frame

BAYES = f"{ROOT}/examples/naive_bayes.py:NaiveBayes"
FRAME = customers(1500)


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("supervised") / "rows.csv", FRAME)


class LeastSquares(gg.SupervisedProgram):
    def start(self):
        return {"slopes": np.zeros(self.columns.input_count + 1)}

    def compute(self, data, state, context):
        total = {"gram": 0.0 * np.outer(state["slopes"], state["slopes"]), "moment": 0 * state["slopes"]}
        for inputs, targets, weights in data.train:
            design = np.column_stack([inputs, np.ones(len(targets))])
            total["gram"] += design.T * weights @ design
            total["moment"] += design.T * weights @ targets
        return total

    def update(self, state, total, context):
        return {"slopes": np.linalg.lstsq(total["gram"], total["moment"])[0]}

    def raw_scores(self, state, inputs):
        return inputs @ state["slopes"][:-1] + state["slopes"][-1]


class InDeviations(LeastSquares):
    standardizes_label = True


class Constant(gg.SupervisedProgram):
    def start(self):
        return {}

    def compute(self, data, state, context):
        return 1

    def update(self, state, total, context):
        return state


@pytest.mark.slow
def test_naive_bayes_gets_metrics_stopping_the_report_and_evaluate(tmp_path, rows):
    source = (ROOT / "examples/naive_bayes.py").read_text()
    assert len(source.splitlines()) <= 40
    assert not [word for word in ("auc", "report", "error", "predict", "finish") if word in source]
    validation = write_frame(tmp_path / "validation.csv", customers(400, seed=1))
    out = tmp_path / "out"
    settings = defined(
        program=BAYES,
        input__label="churn",
        input__validation_paths=validation,
        input__shard_bytes="20KB",
        stop__metric="auc",
        stop__patience=3,
    )
    printed = guagua("run", "-i", rows, "-o", out, *settings).stdout

    model = gg.load_model(out, BAYES)
    summary = json.loads((out / "summary.json").read_text())
    test = FRAME[held_out(len(FRAME))]
    scores = model.predict_proba(test)[:, 1]
    assert summary["test"]["auc"] == pytest.approx(oracle.roc_auc_score(test.churn, scores), abs=1e-6)
    assert summary["test_error"] == pytest.approx(oracle.log_loss(test.churn, scores))
    assert f"{summary['test']['auc']:.4f}" in printed

    lines = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    best = max(line["validation_auc"] for line in lines)
    held = pd.read_csv(validation)
    assert (summary["stopped"], summary["best"]["value"]) == ("stop.patience", best)
    assert oracle.roc_auc_score(held.churn, model.predict_proba(held)[:, 1]) == pytest.approx(best, abs=1e-6)

    page = (out / "report.html").read_text()
    assert [part for part in ("test AUC", '"ROC"', '"importance"', '"confusion"') if part not in page] == []
    assert list(json.loads((out / "details.json").read_text())["importance"])[-1] == "region"

    evaluate = ("evaluate", out, "-i", validation, "--json")
    assert "name it with --program" in guagua(*evaluate, status=2).stderr
    on_workers = ("--program", BAYES, "--workers", 2, "-Dinput.shard_bytes=5KB")
    assert json.loads(guagua(*evaluate, *on_workers).stdout)["auc"] == pytest.approx(best, abs=1e-6)
    predicted = pd.read_csv(io.StringIO(guagua("predict", out, "-i", validation, "--program", BAYES).stdout))
    assert predicted.prediction.tolist() == model.predict(held).tolist()
    refusal = guagua("export", out, "--format", "onnx", "-o", tmp_path / "onnx", status=2).stderr
    assert "a model of NaiveBayes cannot be exported as onnx" in refusal


@pytest.mark.parametrize("label", ["churn", "plan"])
def test_naive_bayes_is_scikit_learns(rows, label):
    settings = {"input__label": label, "input__bad_rows": "skip", "input__test_fraction": 0}
    settings |= {"model__dtype": "float64", "input__shard_bytes": "20KB"}
    result = run_here(rows, program=BAYES, iterations=3, **settings)
    inputs, targets, _ = training_rows(rows, **settings)
    smoothing = result.state["smoothing"] / inputs.var(axis=0).max()
    expected = GaussianNB(var_smoothing=smoothing).fit(inputs, targets).predict_proba(inputs)
    np.testing.assert_allclose(result.model.predict_proba(FRAME.dropna(subset=label)), expected, atol=1e-9)
    assert result.summary["train_error"] == pytest.approx(oracle.log_loss(targets, expected))


@pytest.mark.parametrize("program", [LeastSquares, InDeviations])
def test_a_regression_far_from_zero_is_measured_in_its_own_units_with_row_weights(tmp_path, program):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 2)).round(3), columns=["a", "b"])
    frame["w"] = random.integers(0, 4, 600)
    frame["price"] = (1e9 + 30 * frame.a + random.normal(0, 10, 600)).round(2)
    path = write_frame(tmp_path / "rows.csv", frame)
    settings = {"input__label": "price", "input__weight": "w", "model__dtype": "float64"}
    result = run_here(path, program=program, iterations=1, output=tmp_path / "out", **settings)

    train, test = frame[~held_out(600)], frame[held_out(600)]
    expected = LinearRegression().fit(train[["a", "b"]], train.price, train.w).predict(test[["a", "b"]])
    squared = oracle.mean_squared_error(test.price, expected, sample_weight=test.w)
    np.testing.assert_allclose(result.model.predict(test) - 1e9, expected - 1e9, atol=1e-3)
    assert result.summary["test_error"] == pytest.approx(squared, rel=1e-4)
    assert result.summary["test"]["rmse"] == pytest.approx(squared**0.5, rel=1e-4)
    r2 = oracle.r2_score(test.price, expected, sample_weight=test.w)
    assert result.summary["test"]["r2"] == pytest.approx(r2, rel=1e-4)
    importance = json.loads((tmp_path / "out/details.json").read_text())["importance"]
    assert importance["a"] == pytest.approx(2 * 30**2, rel=0.4)

    code = f"{__file__}:{program.__name__}"
    on_test_rows = ("-i", write_frame(tmp_path / "test.csv", test), "--program", code)
    evaluated = json.loads(guagua("evaluate", tmp_path / "out", *on_test_rows, "--json").stdout)
    assert [evaluated["rmse"], evaluated["r2"]] == pytest.approx([squared**0.5, r2], rel=1e-4)
    predicted = pd.read_csv(io.StringIO(guagua("predict", tmp_path / "out", *on_test_rows).stdout))
    np.testing.assert_allclose(predicted.prediction, expected, rtol=1e-8)


def test_a_program_may_make_its_inputs_from_raw_columns(rows):
    class ByPlan(Constant):
        def inputs_of(self, rows):
            return np.column_stack([rows.column("plan") == "Plus", np.nan_to_num(rows.column("spend"))])

        def raw_scores(self, state, inputs):
            return 3 * inputs[:, 0] + inputs[:, 1] / 16 - 4

    result = run_here(rows, program=ByPlan, input__label="churn", iterations=1)
    log_odds = 3 * (FRAME.plan == "Plus") + FRAME.spend.fillna(0) / 16 - 4
    expected = softmax(np.column_stack([0 * log_odds, log_odds]), axis=1)
    np.testing.assert_allclose(result.model.predict_proba(FRAME), expected, atol=1e-6)
    test = held_out(len(FRAME))
    assert result.summary["test_error"] == pytest.approx(oracle.log_loss(FRAME.churn[test], expected[test]))


@pytest.mark.parametrize("shard_bytes", ["7KB", "1MB"])
def test_a_packed_row_knows_its_number_subset_and_weight(tmp_path, shard_bytes):
    class Packs(gg.TableProgram):
        def prepare(self, data, schema):
            return self.build_dataset(data, self.pack, block_rows=50)

        def pack(self, rows):
            is_test = np.full(len(rows), rows.subset == "test")
            return (np.column_stack([rows.row_numbers, rows.column("spend"), rows.weights, is_test]),)

        def start(self):
            return None

        def compute(self, data, state, context):
            return [block for blocks in data.stored.values() for (block,) in blocks]

        def combine(self, left, right):
            return left + right

        def update(self, state, total, context):
            return total

    frame = FRAME.assign(w=np.arange(len(FRAME)) % 3)
    settings = {"input__label": "churn", "input__weight": "w", "input__shard_bytes": shard_bytes}
    blocks = run_here(write_frame(tmp_path / "a.csv", frame), program=Packs, iterations=1, **settings).state
    assert max(map(len, blocks)) == 50
    found = np.concatenate(blocks)
    expected = np.column_stack([frame.index, frame.spend, frame.w, held_out(len(frame))])
    np.testing.assert_allclose(found[found[:, 0].argsort()], expected, rtol=1e-6)


def test_sparse_rows_are_scored_too(tmp_path):
    class FirstInput(Constant):
        def raw_scores(self, state, inputs):
            return inputs @ np.eye(1, self.columns.input_count)[0]

    result = run_here(sparse_rows(tmp_path, 300), program=FirstInput, iterations=1)
    numbers = np.flatnonzero(held_out(300))
    scores = np.where(numbers % 7, 0, numbers % 5 + 0.5)
    assert result.summary["test"]["auc"] == pytest.approx(oracle.roc_auc_score(numbers % 2, scores))


def test_a_probability_of_zero_is_a_score_like_any_other(rows):
    class Certain(Constant):
        def raw_scores(self, state, inputs):
            return np.tile([0, -np.inf], (len(inputs), 1))

    result = run_here(rows, program=Certain, input__label="churn", iterations=1)
    assert result.summary["test"]["auc"] == 0.5
    assert result.model.predict_proba(FRAME[:1]).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("raw_scores", "said"),
    [
        (gg.SupervisedProgram.raw_scores, "lacks raw_scores"),
        (lambda self, state, inputs: inputs, r"for this binary task, return numbers of the shape \(\d+,\)"),
        (lambda self, state, inputs: inputs[:, 0] > 0, "gave bool"),
        (lambda self, state, inputs: np.full(len(inputs), np.nan), "gave NaN"),
    ],
)
def test_wrong_scores_are_refused_by_name(rows, raw_scores, said):
    with pytest.raises(gg.GuaguaError, match=said):
        run_here(rows, program=type("Wrong", (Constant,), {"raw_scores": raw_scores}), input__label="churn")


def test_early_stopping_can_watch_a_figure_of_the_programs_own(rows):
    class Reports(Constant):
        def update(self, state, total, context):
            context.report(distance=abs(context.iteration - 3))
            return state

        def raw_scores(self, state, inputs):
            return inputs[:, 0]

    best = run_here(rows, program=Reports, input__label="churn", stop__metric="distance").summary["best"]
    assert best == {"metric": "distance", "value": 0, "iteration": 3}


def test_members_of_an_older_program_may_have_our_newer_names(rows):
    class Older(gg.TableProgram):
        build_dataset = mean_errors = inherit_encoding = rows_in = None

        def configure(self, files):
            super().configure(files)
            self.params = self.row_counts = self.column_stats = self.input_is_sparse = "its own"

        def start(self):
            return None

        def compute(self, data, state, context):
            return sum(len(targets) for _, targets, _ in data.train)

        def update(self, state, total, context):
            return [total, self.params]

    assert run_here(rows, program=Older, input__label="churn", iterations=1).state == [
        (~held_out(len(FRAME))).sum(),
        "its own",
    ]
