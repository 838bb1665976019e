"""Boosted trees and forests learn what their keys say, and agree with scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, metrics

import guagua_py as gg
from guagua_py.config.resolve import brief_yaml, job_yaml, resolve
from guagua_py.config.sources import from_mapping
from guagua_py.config.yaml_text import new_yaml
from guagua_py.learn.trees import quantisation
from guagua_py.programs.trees import rounds
from guagua_py.serialization.tensor_file import TensorFile
from tests.support import customers, held_out, make_job, run_here, write_frame

ROWS = 3000
NAMES = ["a", "b", "c"]


@pytest.fixture(scope="module")
def frame():
    """The columns have few values, so that every library has the same bins."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.integers(-20, 21, (ROWS, 3)) / 10, columns=NAMES)
    signal = np.sin(2 * rows.a) + rows.b * (rows.c > 0)
    rows.loc[random.random(ROWS) < 0.1, "b"] = np.nan
    signal += 1.5 * rows.b.isna()
    return rows.assign(
        amount=signal + random.normal(0, 0.3, ROWS),
        flag=(signal + random.logistic(0, 0.4, ROWS) > 0).astype(int),
        kind=np.digitize(signal + random.normal(0, 0.3, ROWS), [-0.5, 0.7]),
        count=random.poisson(np.exp(signal / 2)),
        cost=random.gamma(3, np.exp(signal / 2)),
        w=random.choice([0.5, 1, 4], ROWS),
    )


@pytest.fixture(scope="module")
def path(frame, tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("trees") / "rows.csv", frame)


def fit(path, label, **settings):
    usual = {"program": "gbdt", "iterations": 20, "input__label": label, "input__features": NAMES}
    if label == "kind":
        usual["model__task"] = "multiclass"
    return run_here(path, **usual | settings)


@pytest.mark.parametrize(
    ("label", "loss", "peer_loss"),
    [("amount", "squared", "squared_error"), ("flag", "log", "log_loss"), ("kind", "log", "log_loss")],
)
@pytest.mark.parametrize("weight", [None, "w"])
def test_the_predictions_are_those_of_scikit_learn(frame, path, label, loss, peer_loss, weight):
    limits = {"tree__depth": 3, "tree__min_rows": 1, "model__l2": 2, "update__rate": 0.3, "iterations": 5}
    model = fit(path, label, model__loss=loss, input__weight=weight, input__test_fraction=0, **limits).model
    kind = (
        ensemble.HistGradientBoostingRegressor
        if label == "amount"
        else ensemble.HistGradientBoostingClassifier
    )
    peer = kind(
        peer_loss, max_depth=3, min_samples_leaf=1, l2_regularization=2, learning_rate=0.3, max_iter=5
    )
    peer.fit(frame[NAMES], frame[label], sample_weight=frame[weight] if weight else None)
    method = "predict" if label == "amount" else "predict_proba"
    np.testing.assert_allclose(getattr(model, method)(frame), getattr(peer, method)(frame[NAMES]), atol=1e-5)


@pytest.mark.parametrize(
    ("label", "settings", "peer_settings"),
    [
        ("amount", {"model__loss": "absolute"}, {"loss": "absolute_error"}),
        ("amount", {"model__loss": "huber"}, {"loss": "absolute_error"}),
        (
            "amount",
            {"model__loss": "quantile", "model__quantile": 0.9},
            {"loss": "quantile", "quantile": 0.9},
        ),
        ("count", {"model__loss": "poisson"}, {"loss": "poisson"}),
        ("count", {"model__loss": "tweedie", "model__power": 1.1}, {"loss": "poisson"}),
        ("cost", {"model__loss": "gamma"}, {"loss": "gamma"}),
    ],
)
def test_each_loss_is_fitted_as_well_as_by_scikit_learn(frame, path, label, settings, peer_settings):
    result = fit(path, label, iterations=60, tree__leaves=8, **settings)
    train, test = frame[~held_out(ROWS)], frame[held_out(ROWS)]
    peer = ensemble.HistGradientBoostingRegressor(max_iter=60, max_leaf_nodes=8, **peer_settings)
    predicted = peer.fit(train[NAMES], train[label]).predict(test[NAMES])

    def error(values):
        raw_scores = np.log(values) if label != "amount" else values
        return result.model.loss.row_errors(raw_scores[None], test[label].to_numpy(float)).mean()

    assert result.summary["test_error"] == pytest.approx(error(result.model.predict(test)))
    assert result.summary["test_error"] < 1.05 * error(predicted)


@pytest.mark.parametrize("label", ["amount", "flag", "kind"])
def test_a_forest_is_as_good_as_scikit_learns(frame, path, label):
    result = fit(path, label, program="forest", iterations=25)
    train, test = frame[~held_out(ROWS)], frame[held_out(ROWS)]
    kind = ensemble.RandomForestRegressor if label == "amount" else ensemble.RandomForestClassifier
    peer = kind(25, min_samples_leaf=3, random_state=0).fit(train[NAMES], train[label])
    if label == "amount":
        ours, theirs = (
            metrics.mean_squared_error(test[label], m.predict(test[NAMES])) for m in (result.model, peer)
        )
    else:
        ours, theirs = (
            metrics.log_loss(test[label], m.predict_proba(test[NAMES])) for m in (result.model, peer)
        )
    assert result.summary["test_error"] == pytest.approx(ours)
    assert ours < 1.15 * theirs


@pytest.mark.parametrize("program", ["gbdt", "forest"])
def test_the_trees_keep_their_limits(path, program):
    limits = {"tree__leaves": 11, "tree__depth": 4, "tree__min_rows": 90, "tree__column_fraction": 0.5}
    result = fit(
        path, "amount", program=program, iterations=8, tree__row_fraction=0.7, tree__bins=9, **limits
    )
    trees = list(result.model.ensemble.trees())
    assert len(trees) == result.summary["trees"]["count"] == 8
    assert np.diff(result.model.binning.offsets).max() <= 10
    for tree in trees:
        depths = [0]
        for leaf in tree.splits[:, 0]:
            depths[leaf] += 1
            depths.append(depths[leaf])
        assert 2 < len(depths) <= 11
        assert max(depths) <= 4
        assert len(set(tree.splits[:, 1])) <= 2
        assert tree.rows.min() >= (90 if program == "gbdt" else 75)
        share = 0.7 if program == "gbdt" else 1 - np.exp(-0.7)
        assert tree.rows.sum() / result.summary["rows"]["train"] == pytest.approx(share, abs=0.04)
    assert len({tree.rows.sum() for tree in trees}) > 4


def test_l1_and_l2_shrink_a_leaf_as_the_formula_says(tmp_path):
    rows = write_frame(tmp_path / "rows", pd.DataFrame({"y": [0.5, 4.5] * 50, "x": [0, 1] * 50}))
    settings = {"iterations": 1, "update__rate": 1, "input__test_fraction": 0, "model__task": "regression"}
    model = run_here(rows, program="gbdt", model__l1=40, model__l2=10, **settings).model
    assert model.predict({"x": [0, 1]}) == pytest.approx([2.5 - 60 / 60, 2.5 + 60 / 60])


@pytest.mark.parametrize("seed", range(8))
def test_monotone_constraints_hold_on_a_grid(path, seed):
    random = np.random.default_rng(seed)
    directions = dict(zip(["a", "B"], random.choice([-1, 1], 2).tolist(), strict=True))
    label, settings = [
        ("flag", {}),
        ("amount", {"model__loss": "quantile", "model__quantile": 0.2}),
        ("count", {"model__loss": "poisson", "model__l1": 1}),
        ("flag", {"program": "forest", "iterations": 5}),
    ][seed % 4]
    model = fit(path, label, model__monotone=directions, seed=seed, tree__row_fraction=0.8, **settings).model
    axes = np.meshgrid(*[np.linspace(-2.2, 2.2, 23)] * 3, indexing="ij")
    grid = {name: axis.ravel() for name, axis in zip(NAMES, axes, strict=True)}
    scores = (model.predict_proba(grid)[:, 1] if label == "flag" else model.predict(grid)).reshape(23, 23, 23)
    for axis, direction in enumerate(directions.values()):
        steps = direction * np.diff(scores, axis=axis)
        assert steps.min() >= -1e-12
        assert steps.max() > 0


def test_thousands_of_categories_are_learned_and_noise_is_not(tmp_path):
    random = np.random.default_rng(0)
    shops = random.integers(0, 2000, 24_000)
    risk = random.normal(0, 1.5, 2000)[shops]
    rows = pd.DataFrame({"y": (risk + random.logistic(size=24_000) > 0).astype(int)})
    rows["shop"] = [f"s{shop}" for shop in shops]
    rows["noise"] = [f"n{value}" for value in random.integers(0, 3000, 24_000)]
    result = run_here(write_frame(tmp_path / "rows", rows), program="gbdt", iterations=30)
    best_possible = metrics.roc_auc_score(rows.y, risk)
    assert result.summary["test"]["auc"] > best_possible - 0.07
    assert result.model.gain_shares()["shop"] > 0.85
    unseen = result.model.predict_proba({"shop": ["new", None], "noise": ["n1", "n1"]})[:, 1]
    assert unseen == pytest.approx([0.5, 0.5], abs=0.15)


def test_a_path_and_a_label_stop_early_and_save_the_best_iteration(tmp_path):
    rows = customers(2000)
    result = run_here(write_frame(tmp_path / "rows", rows), program="gbdt", input__label="churn")
    assert result.summary["stopped"] == "stop.patience"
    assert result.model.iterations == result.summary["best"]["iteration"] - 1
    assert result.summary["validation_error"] == result.summary["best"]["value"]
    test = rows[held_out(2000)]
    auc = metrics.roc_auc_score(test.churn, result.model.predict_proba(test)[:, 1])
    assert result.summary["test"]["auc"] == pytest.approx(auc)
    assert auc > 0.93


@pytest.mark.parametrize(
    "keys",
    [{}, {"iterations": 3000}, {"iterations": 7, "stop.patience": 50}, {"input.validation_fraction": 0}],
)
@pytest.mark.parametrize("written", [brief_yaml, job_yaml])
def test_a_written_job_keeps_whether_it_stops_early(keys, written):
    job = make_job(program="gbdt", **keys)
    assert job.stop.is_early == (not keys or "stop.patience" in keys)
    assert resolve(from_mapping(new_yaml().load(written(job)), "test")) == job


def test_libsvm_input_gives_the_trees_of_the_same_dense_rows(tmp_path):
    random = np.random.default_rng(0)
    values = random.integers(-3, 4, (2000, 6)) * (random.random((2000, 6)) < 0.3)
    labels = (values[:, 0] * values[:, 1] + values[:, 2] + random.normal(size=2000) > 0).astype(int)
    lines = [
        " ".join([str(label), *(f"{1000 * index}:{value}" for index, value in enumerate(row) if value)])
        for label, row in zip(labels, values, strict=True)
    ]
    (tmp_path / "sparse").write_text("\n".join(lines))
    write_frame(tmp_path / "dense", pd.DataFrame(np.column_stack([labels, values])).add_prefix("x"))
    dense, sparse = (run_here(tmp_path / name, program="gbdt", iterations=9) for name in ("dense", "sparse"))
    np.testing.assert_array_equal(sparse.model.ensemble.values, dense.model.ensemble.values)
    assert sparse.summary["test"] == dense.summary["test"]
    assert sparse.model.column_of_feature == [str(1000 * index) for index in range(6)]


@pytest.mark.parametrize("program", ["gbdt", "forest"])
def test_model_init_adds_trees(frame, path, tmp_path, program):
    (tmp_path / "first").write_bytes(fit(path, "flag", program=program, iterations=4).model.to_bytes())
    longer = fit(path, "flag", program=program, iterations=3, model__init=tmp_path / "first")
    assert longer.model.iterations == 7
    first = gg.load_model(tmp_path / "first").ensemble
    factor = 1 if program == "gbdt" else 4 / 7
    np.testing.assert_allclose(longer.model.ensemble.values[: len(first.values)], first.values * factor)
    at_once = fit(path, "flag", program=program, iterations=7)
    assert longer.summary["train_error"] == pytest.approx(at_once.summary["train_error"], rel=0.05)
    other = "forest" if program == "gbdt" else "gbdt"
    with pytest.raises(gg.ConfigError, match=f"to which {other} cannot add"):
        fit(path, "flag", program=other, model__init=tmp_path / "first")


def test_two_lanes_and_groups_of_classes_give_the_same_model(path, monkeypatch):
    expected = fit(path, "kind", iterations=4).model.to_bytes()
    monkeypatch.setattr(quantisation, "_FEWEST_LEVELS", 1 << 31)
    monkeypatch.setattr(rounds, "_HISTOGRAM_BYTES_AT_ONCE", 140_000)
    assert fit(path, "kind", iterations=4).model.to_bytes() == expected


def test_a_model_whose_split_names_no_feature_is_refused(path, tmp_path):
    model = fit(path, "flag", iterations=2).model
    (tmp_path / "model").write_bytes(model.to_bytes())
    file = TensorFile.read(tmp_path / "model", [model.kind], "model")
    file.tensors["splits"][3, 1] = 3
    (tmp_path / "model").write_bytes(file.to_bytes())
    with pytest.raises(gg.DataError, match="trees do not fit its columns"):
        gg.load_model(tmp_path / "model")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model__monotone": {"plan": 1}}, "'plan', whose categories have no order"),
        ({"model__monotone": {"spent": 1}}, "not among the features; did you mean"),
        ({"model__monotone": {"spend": 2}}, "less than or equal to 1"),
        ({"model__monotone": {"spend": 1}, "input__label": "plan", "input__bad_rows": "skip"}, "each class"),
        ({"tree__leaves": 10**6}, "less than or equal to 65536"),
        ({"tree__depth": 20}, "allows more than 65,536 leaves"),
        ({"model__loss": "huber"}, "is for a quantity"),
        ({"model__quantile": 0.9}, "only model.loss=quantile"),
        ({"model__dtype": "float64"}, "split on float32"),
        ({"cluster__min_ratio": 0.5}, "needs every shard"),
        ({"model__hidden": [3]}, "gbdt has no use for it"),
        ({"program": "forest", "model__loss": "poisson"}, "leaves are means"),
        ({"program": "nn", "tree__depth": 3}, "nn has no use for it"),
    ],
)
def test_bad_settings_are_refused(tmp_path, settings, message):
    rows = write_frame(tmp_path / "rows", customers(200))
    with pytest.raises(gg.ConfigError, match=message):
        run_here(rows, **{"program": "gbdt", "input__label": "churn"} | settings)


def test_leaves_whose_histograms_would_not_fit_are_refused(tmp_path):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 60))).add_prefix("x")
    with pytest.raises(gg.ConfigError, match=r"65,536 leaves need .* set tree.leaves=\d+ or less"):
        run_here(write_frame(tmp_path / "rows", wide), program="gbdt", tree__leaves=65_536)


def test_too_few_rows_to_stop_early_name_the_way_round(tmp_path):
    rows = write_frame(tmp_path / "rows", pd.DataFrame({"label": [0, 1] * 2, "x": range(4)}))
    with pytest.raises(gg.ConfigError, match=r"no validation row to look at.*give iterations alone"):
        run_here(rows, program="gbdt", input__validation_fraction=1e-6)
    assert run_here(rows, program="gbdt", input__test_fraction=0, iterations=2).model.iterations == 2


def test_a_large_array_is_scored_on_threads_as_a_table_is(frame, path, monkeypatch, caplog):
    model = fit(path, "kind", iterations=3).model
    expected = model.predict_proba(frame)
    monkeypatch.setattr("guagua_py.arrays._NUMBERS_AT_ONCE", 900)
    array = np.ascontiguousarray(frame[NAMES], np.float32)
    np.testing.assert_array_equal(model.predict_proba(array), expected)
    np.testing.assert_array_equal(model.predict(array), expected.argmax(axis=1))
    array[[5, 2900], 0] = 1e6
    model.predict(array)
    assert "far outside those of training: 2 (0%) in 'a'" in caplog.text
    array[2900, 2] = np.inf
    with pytest.raises(gg.DataError, match="row 2901"):
        model.predict(array)


def test_a_forests_scores_match_the_rate_of_a_rare_class(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(8000, 3)), columns=NAMES)
    rows["rare"] = (random.random(8000) < 1 / (1 + np.exp(4 - 1.5 * rows.a))).astype(int)
    model = fit(write_frame(tmp_path / "rows", rows), "rare", program="forest", iterations=10).model
    scores = model.predict_proba(rows[held_out(8000)])[:, 1]
    assert scores.mean() == pytest.approx(rows.rare.mean(), rel=0.2)


def test_model_init_keeps_the_monotone_constraints_and_takes_no_others(path, tmp_path):
    first = tmp_path / "first"
    first.write_bytes(fit(path, "amount", iterations=2, model__monotone={"A": 1}).model.to_bytes())
    result = fit(path, "amount", model__init=first)
    assert result.summary["trees"]["monotone"] == {"a": 1}
    assert (
        np.diff(result.model.predict({"a": np.linspace(-2, 2, 41), "b": [0] * 41, "c": [1] * 41})).min() >= 0
    )
    with pytest.raises(gg.ConfigError, match=r"model.init keep a:1; leave model.monotone out"):
        fit(path, "amount", model__init=first, model__monotone={"a": 1, "b": 1})


def test_divergence_fails_and_a_constant_model_is_pointed_out(path, caplog):
    with pytest.raises(gg.JobError, match=r"the error has risen from .* lower update.rate from 5"):
        fit(path, "amount", update__rate=5)
    fit(path, "amount", iterations=2, tree__min_rows=ROWS)
    assert "no tree found a split" in caplog.text


def test_a_poisson_model_learns_from_tiny_labels_too(frame, path, tmp_path):
    tiny = write_frame(tmp_path / "tiny", frame.assign(cost=frame.cost * 1e-12))
    usual, scaled = (fit(each, "cost", model__loss="poisson").summary["test"]["r2"] for each in (path, tiny))
    assert scaled > usual - 0.02 > 0.3
