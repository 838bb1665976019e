"""The contributions of trees are the Shapley values of the user's columns, and add up to the margin."""

import io
import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import guagua_py as gg
from guagua_py import arrays
from guagua_py.learn.trees import _kernel, numpy_kernel
from guagua_py.learn.trees.ensemble import Ensemble, Tree
from guagua_py.learn.trees.explanation import shap
from guagua_py.learn.trees.layouts import FEATURE, SPLIT_WIDTH, BinnedRows, goes_left
from guagua_py.models.predictor import name_contributions
from tests.support import customers, guagua, run_here, write_frame


def random_tree(random, count, features, is_chain=False):
    splits = random.integers(-(2**31), 2**31, (count, SPLIT_WIDTH), np.int32)
    for number, split in enumerate(splits):
        bounds = (1, 0) if number % 3 == 0 else (random.integers(2), random.integers(1, 8))
        split[:4] = 0 if is_chain else random.integers(number + 1), random.integers(features), *bounds
    rows = random.choice([1, 7, 300, 10**9], count + 1)
    return Tree(splits, np.ones(count), random.normal(size=count + 1), rows)


def expected_value(tree, by_feature, is_known):
    """An unknown feature sends a row both ways, in the shares of the training rows."""
    reach = np.ones((len(tree.values), by_feature.shape[1]))
    for number, (split, (left, right)) in enumerate(zip(tree.splits, tree.side_sums(tree.rows), strict=True)):
        feature = split[FEATURE]
        share = goes_left(split)[by_feature[feature]] if is_known[feature] else left / (left + right)
        reach[number + 1] = reach[split[0]] * (1 - share)
        reach[split[0]] *= share
    return tree.values @ reach


def shapley_values(trees, by_feature, player_of_feature, players):
    values = np.zeros((players, by_feature.shape[1]))
    for is_present in itertools.product([False, True], repeat=players):
        worth = sum(
            expected_value(tree, by_feature, np.take(is_present, player_of_feature)) for tree in trees
        )
        for player, is_in in enumerate(is_present):
            weight = 1 / (players * math.comb(players - 1, sum(is_present) - is_in))
            values[player] += weight * worth * (1 if is_in else -1)
    return values


def in_both_kernels(monkeypatch, explainer, by_feature, players):
    found = np.zeros((2, len(explainer.means), players, by_feature.shape[1]))
    for kernel, values in zip([_kernel, numpy_kernel], found, strict=True):
        monkeypatch.setattr(shap, "kernel", kernel)
        explainer.add_to(values, BinnedRows(by_feature.shape[1], np.empty(0), by_feature))
    np.testing.assert_array_equal(found[0], found[1])
    return found[0]


@pytest.mark.parametrize("seed", range(6))
def test_both_kernels_give_the_shapley_values_of_all_coalitions(monkeypatch, seed):
    random = np.random.default_rng(seed)
    players = 1 + seed
    player_of_feature = np.arange(8) % players
    trees = [random_tree(random, count, 8, is_chain=count == 20) for count in (0, 1, 20, 40)]
    by_feature = random.integers(0, 10, (8, 131), np.uint8)
    explainer = shap.TreeShap(Ensemble.of(trees), 2, player_of_feature)
    for output, found in enumerate(in_both_kernels(monkeypatch, explainer, by_feature, players)):
        expected = shapley_values(trees[output::2], by_feature, player_of_feature, players)
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_the_values_of_a_very_deep_tree_still_add_up(monkeypatch):
    random = np.random.default_rng(0)
    tree = random_tree(random, 150, 200, is_chain=True)
    by_feature = random.integers(1, 3, (200, 20), np.uint8)
    explainer = shap.TreeShap(Ensemble.of([tree]), 1, np.arange(200))
    (found,) = in_both_kernels(monkeypatch, explainer, by_feature, 200)
    margins = expected_value(tree, by_feature, np.ones(200, bool))
    np.testing.assert_allclose(found.sum(axis=0) + explainer.means, margins, atol=1e-10)


@pytest.fixture(scope="module")
def frame():
    rows = customers(1200).drop(columns="account").rename(columns={"region": "bias"})
    shops = np.random.default_rng(0).integers(0, 15, 1200) + 9 * (rows.churn == "yes")
    return rows.assign(shop=[f"s{shop}" for shop in shops], size=np.digitize(shops, [8, 16]))


@pytest.fixture(scope="module")
def path(frame, tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("contributions") / "rows.csv", frame)


def fit(path, label="churn", **settings):
    usual = {
        "program": "gbdt",
        "iterations": 6,
        "input__features": ["plan", "spend", "joined", "bias", "shop"],
    }
    return run_here(path, input__label=label, **usual | settings).model


@pytest.mark.parametrize("program", ["gbdt", "forest"])
def test_a_category_column_is_one_player_and_the_bias_keeps_its_name(frame, path, program):
    model = fit(path, program=program, tree__leaves=12)
    found = pd.DataFrame(model.contributions(frame))
    names = ["plan", "spend", "joined", "bias_", "shop", "bias"]
    assert list(found) == [f"contribution_{name}" for name in names]
    assert model.column_of_feature.count("shop") == 2
    players = [model.features.index(name) for name in model.column_of_feature]
    by_feature = model.binning.bin(model._rows_of(frame)).by_feature
    expected = shapley_values(list(model.ensemble.trees()), by_feature, players, 5)
    np.testing.assert_allclose(found.to_numpy().T[:5], expected, atol=1e-12)
    scores = found.sum(axis=1) if program == "forest" else special.expit(found.sum(axis=1))
    np.testing.assert_allclose(scores, model.predict_proba(frame)[:, 1])


def test_each_class_has_contributions_of_its_own_in_any_pieces(frame, path, monkeypatch):
    model = fit(path, "size", model__task="multiclass")
    monkeypatch.setattr(arrays, "_NUMBERS_AT_ONCE", 5000)
    found = pd.DataFrame(model.contributions(frame))
    margins = np.column_stack([found.filter(like=f"_for_{label}").sum(axis=1) for label in range(3)])
    np.testing.assert_allclose(special.softmax(margins, axis=1), model.predict_proba(frame))
    assert found.contribution_bias_for_2.nunique() == 1
    assert [len(column) for column in model.contributions(frame[:0]).values()] == [0] * 18


def test_an_exposure_contributes_its_logarithm(frame, tmp_path):
    rows = frame.assign(years=np.linspace(0.1, 3, len(frame)))
    keys = {"model__loss": "poisson", "model__task": "regression", "input__exposure": "years"}
    model = fit(write_frame(tmp_path / "rows.csv", rows), "size", **keys)
    found = pd.DataFrame(model.contributions(rows))
    np.testing.assert_allclose(found.contribution_years, np.log(rows.years), atol=1e-6)
    np.testing.assert_allclose(np.exp(found.sum(axis=1)), model.predict(rows))


def test_no_column_loses_its_name_to_a_renamed_one(path):
    names = name_contributions(["bias", "bias_"], fit(path, iterations=1).schema)
    assert names == ["contribution_bias__", "contribution_bias_", "contribution_bias"]


def test_libsvm_input_has_the_contributions_of_the_indices_that_are_split(tmp_path):
    random = np.random.default_rng(0)
    values = random.integers(-3, 4, (600, 4)) * (random.random((600, 4)) < 0.5)
    values[:, 1] = 1
    labels = values[:, 0] * values[:, 2] + values[:, 3] / 4
    lines = [
        " ".join([str(label), *(f"{1000 * index}:{value}" for index, value in enumerate(row) if value)])
        for label, row in zip(labels, values, strict=True)
    ]
    (tmp_path / "sparse").write_text("\n".join(lines))
    table = pd.DataFrame({"y": labels} | {f"x{1000 * index}": values[:, index] for index in (0, 2, 3)})
    write_frame(tmp_path / "dense", table)
    dense, model = (
        run_here(tmp_path / name, program="gbdt", iterations=5).model for name in ("dense", "sparse")
    )
    matrix = sparse.lil_array((600, 3001))
    matrix[:, ::1000] = values
    found = model.contributions(matrix.tocsr())
    assert list(found) == ["contribution_0", "contribution_2000", "contribution_3000", "contribution_bias"]
    np.testing.assert_array_equal(list(found.values()), list(dense.contributions(table).values()))


def test_the_command_writes_the_contributions_after_the_predictions(frame, path, tmp_path):
    model = fit(path)
    (tmp_path / "model").write_bytes(model.to_bytes())
    expected = pd.DataFrame(model.contributions(frame))
    command = ["predict", tmp_path / "model", "-i", path, "--id", "shop", "--contributions"]
    written = pd.read_csv(io.StringIO(guagua(*command).stdout))
    assert list(written) == ["shop", "prediction", "score", *expected]
    np.testing.assert_allclose(written[list(expected)], expected, rtol=1e-8)
    guagua(*command, "--workers", 2, "-o", tmp_path / "out.parquet")
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "out.parquet")[list(expected)], expected)


def test_other_kinds_of_model_refuse_by_name(frame, path, tmp_path):
    model = fit(path, program="kmeans", iterations=1, model__k=2)
    with pytest.raises(gg.ConfigError, match="kmeans has no contributions"):
        model.contributions(frame)
    (tmp_path / "model").write_bytes(model.to_bytes())
    refused = guagua(
        "predict", tmp_path / "model", "-i", path, "--contributions", "-o", tmp_path / "out", status=2
    )
    assert "kmeans has no contributions" in refused.stderr
    assert not (tmp_path / "out").exists()
