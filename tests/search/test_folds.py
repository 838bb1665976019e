"""Cross-validation scores each row by a model that has never seen its label."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import guagua_py as gg
from guagua_py.search.folds import MaskedTable
from tests.support import ROOT, customers, held_out, made_rows, run_here, sparse_rows, write_frame, write_rows

ALL_ROWS = {"input__test_fraction": 0}


def out_of_fold(path, output, folds=3, **settings):
    result = run_here(path, output=output, search__folds=folds, search__predictions=True, **settings)
    parts = [pd.read_csv(part) for part in (output / "out_of_fold").iterdir()]
    return result, pd.concat(parts).set_index("row").sort_index()


def test_each_fold_matches_scikit_learn_on_the_same_rows_and_encoding(tmp_path):
    path = write_rows(tmp_path / "rows.csv", made_rows(9000, 120))  # more than a block, so folds share a copy
    result, found = out_of_fold(path, tmp_path / "out", program="logistic", input__shard_bytes="2MB")
    frame = pd.read_csv(path)[~held_out(9000)]
    assert found.index.equals(frame.index)
    labels = frame.pop("label")
    inputs = (frame - frame.mean()) / frame.std(ddof=0)
    areas = []
    for fold in range(3):
        own = found.fold == fold
        expected = (
            LogisticRegression(tol=1e-8).fit(inputs[~own], labels[~own]).predict_proba(inputs[own])[:, 1]
        )
        np.testing.assert_allclose(found.score[own], expected, atol=1e-3)
        areas.append(metrics.roc_auc_score(labels[own], expected))
    assert result.summary["cv"]["auc"] == {
        "folds": pytest.approx(areas, abs=1e-3),
        "mean": pytest.approx(np.mean(areas), abs=1e-3),
        "std": pytest.approx(np.std(areas, ddof=1), abs=1e-3),
    }
    alone = run_here(path, program="logistic")
    np.testing.assert_allclose(result.model.weights, alone.model.weights, atol=1e-3)
    assert result.summary["test"]["auc"] == pytest.approx(alone.summary["test"]["auc"], abs=1e-4)


def test_folds_share_one_copy_of_the_rows(tmp_path):
    path = write_rows(tmp_path / "rows.csv", made_rows(9000, 120))
    job = {"input.paths": path, "program": "logistic", "iterations": 1, "cluster.workers": 1}
    alone = gg.run(**job).summary["memory_bytes"]
    searched = gg.run(**job, search={"folds": 5, "space": {"model.l2": [0.1, 1]}}).summary["memory_bytes"]
    assert alone <= searched <= 1.1 * alone


@pytest.mark.parametrize(
    ("settings", "metric", "oracle"),
    [
        ({"program": "nn", "input__label": "spend"}, "rmse", metrics.root_mean_squared_error),
        ({"program": "forest", "input__label": "spend"}, "mae", metrics.mean_absolute_error),
        ({"program": "linear", "model__loss": "poisson"}, "deviance", metrics.mean_poisson_deviance),
        ({"program": "gbdt", "input__label": "plan"}, "accuracy", metrics.accuracy_score),
        ({"update__strategy": "average", "input__label": "plan"}, "accuracy", metrics.accuracy_score),
        ({"update__batch_fraction": 0.5, "input__label": "churn"}, "accuracy", metrics.accuracy_score),
    ],
)
def test_the_figures_are_those_of_the_predictions_under_row_weights(tmp_path, settings, metric, oracle):
    frame = customers(900).dropna().reset_index(drop=True)
    frame = frame.assign(w=np.arange(len(frame)) % 3, calls=(frame.spend // 20).clip(0))
    settings = {"input__label": "calls", "input__weight": "w", "iterations": 4} | settings
    result, found = out_of_fold(write_frame(tmp_path / "rows.csv", frame), tmp_path / "out", **settings)
    assert found.index.equals(frame.index[~held_out(len(frame)) & (frame.w > 0)])
    labels = frame[settings["input__label"]]
    expected = [
        oracle(labels[rows.index], rows.prediction, sample_weight=frame.w[rows.index])
        for _, rows in found.groupby("fold")
    ]
    assert result.summary["cv"][metric]["folds"] == pytest.approx(expected, rel=1e-5)


def test_a_group_stays_in_one_fold(tmp_path):
    frame = customers(600).assign(household=[f"h{n % 40}" for n in range(600)])
    path = write_frame(tmp_path / "rows.csv", frame)
    settings = {"input__label": "churn", "input__split_by": "household", "iterations": 1, **ALL_ROWS}
    _, found = out_of_fold(path, tmp_path / "out", **settings)
    assert set(found.fold.groupby(frame.household).nunique()) == {1}
    assert set(found.fold) == {0, 1, 2}
    with pytest.raises(gg.DataError, match=r"too few values of input\.split_by to fill 50 folds"):
        run_here(path, search__folds=50, **settings)


def test_folds_with_one_label_are_pointed_out(tmp_path, caplog):
    path = write_rows(tmp_path / "rows.csv", [["y", "x"], *([int(n < 2), n % 7] for n in range(200))])
    settings = {"program": "logistic", "search__folds": 5, "iterations": 2, **ALL_ROWS}
    undefined = run_here(path, **settings).summary["cv"]["auc"]["folds"].count(None)
    assert f"{undefined} of the 5 folds have only one label" in caplog.text
    with pytest.raises(gg.ConfigError, match=r"those of a fold, have only one label; .*lower search\.folds"):
        run_here(path, stop__metric="auc", **settings)


def test_sparse_rows_and_a_program_of_ones_own_can_be_cross_validated(tmp_path):
    for program in ("logistic", "gbdt"):
        summary = run_here(sparse_rows(tmp_path, 600), program=program, iterations=3, search__folds=2).summary
        assert len(summary["cv"]["auc"]["folds"]) == 2
    path = write_frame(tmp_path / "rows.csv", customers(900))
    program = f"{ROOT}/examples/boosted_trees.py:BoostedTrees"
    search = {"folds": 2, "space": {"params.depth": [1, 3]}}
    result = run_here(path, input__label="churn", program=program, iterations=5, search=search)
    assert result.summary["trials"][0]["settings"] == {"params.depth": 3}
    assert result.summary["cv"]["auc"]["mean"] > 0.85
    assert set(result.model.predict(customers(50))) == {"yes", "no"}


@pytest.fixture(scope="module")
def shops():
    """The label follows a category of 10,000 values, each in three rows, and nothing else."""
    random = np.random.default_rng(0)
    shop = random.permutation(30_000) % 10_000
    label = random.random(30_000) < np.where(random.random(10_000) < 0.5, 0.05, 0.95)[shop]
    return pd.DataFrame({"label": label, "shop": [f"s{n}" for n in shop], "x": random.normal(size=30_000)})


WITH_STATISTICS = {
    "gbdt": {"program": "gbdt"},
    "forest": {"program": "forest", "tree__leaves": 16},
    "logistic": {"program": "logistic", "input__categories": "target"},
    "nn": {"program": "nn", "input__categories": "target"},
    "auto": {"program": "auto"},
}


def shuffled_auc(shops, tmp_path, settings):
    shuffled = shops.assign(label=np.random.default_rng(1).permutation(shops.label))
    path = write_frame(tmp_path / "shuffled.csv", shuffled)
    return run_here(path, search__folds=3, iterations=8, **settings, **ALL_ROWS).summary["cv"]["auc"]["mean"]


@pytest.mark.slow
@pytest.mark.parametrize("program", WITH_STATISTICS)
def test_shuffled_labels_cannot_be_predicted_by_a_category_that_is_really_used(shops, tmp_path, program):
    settings = WITH_STATISTICS[program]
    assert shuffled_auc(shops, tmp_path, settings) == pytest.approx(0.5, abs=0.02)
    path = write_frame(tmp_path / "rows.csv", shops)
    assert (
        run_here(path, search__folds=3, iterations=8, **settings, **ALL_ROWS).summary["cv"]["auc"]["mean"]
        > 0.8
    )


@pytest.mark.slow
def test_an_encoder_that_sees_its_own_fold_fails_that_test(shops, tmp_path, monkeypatch):
    monkeypatch.setattr(MaskedTable, "read", lambda self, first_rows, *_: self._table.read(first_rows))
    assert shuffled_auc(shops, tmp_path, WITH_STATISTICS["gbdt"]) != pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("program", ["gbdt", "logistic"])
def test_a_folds_own_labels_have_no_effect_at_all_on_its_scores(shops, tmp_path, program):
    frame = shops[shops.shop.str.len() <= 4].reset_index(drop=True)
    settings = {"iterations": 3, **WITH_STATISTICS[program], **ALL_ROWS}
    _, before = out_of_fold(write_frame(tmp_path / "1.csv", frame), tmp_path / "1", **settings)
    own = before.fold == 1
    flipped = write_frame(tmp_path / "2.csv", frame.assign(label=frame.label ^ own))
    _, after = out_of_fold(flipped, tmp_path / "2", **settings)
    assert after.score[own].equals(before.score[own])
    assert not after.score[~own].equals(before.score[~own])
