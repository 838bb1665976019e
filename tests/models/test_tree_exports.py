"""LightGBM, onnxruntime and two PMML engines score raw cells as a model of trees does."""

import functools
import json
import os
import shutil

import numpy as np
import onnx
import pandas as pd
import pytest

import guagua_py as gg
from guagua_py.learn.trees.binning import CATEGORY, NUMBER, STATISTIC
from guagua_py.learn.trees.ensemble import Ensemble, Tree
from guagua_py.learn.trees.layouts import FEATURE
from guagua_py.models.exports.tree_splits import largest_values_up_to
from tests.models.engines import booster_of, by_jpmml, by_lightgbm, by_onnxruntime, by_pypmml  # noqa: F401
from tests.support import guagua, train, write_frame

pytestmark = pytest.mark.xdist_group("pmml")

ROWS = 2000
FEATURES = ["shop id", "x", "plan", "seconds", "day", "a b", "a_b"]
LABELS = {"binary": "flag", "multiclass": "kind", "regression": "amount"}


def dated(raw):
    """`predict` takes dates where a runtime takes days."""
    if "day" not in raw:
        return raw
    return raw | {"day": pd.to_datetime(np.array(raw["day"], float), unit="D")}


@pytest.fixture(
    params=["lightgbm", "onnx", *(pytest.param(name, marks=pytest.mark.slow) for name in ("pypmml", "jpmml"))]
)
def assert_agrees(request):
    def check(model, raw):
        if request.param == "lightgbm":
            found = np.atleast_2d(by_lightgbm(model, raw).T * raw.get("years", 1))
            if model.is_forest and model.task == "multiclass":  # as the export's notice says
                found /= found.sum(axis=0)
        else:
            engine = by_onnxruntime
            if request.param != "onnx":
                engine = request.getfixturevalue(f"by_{request.param}")
            found = engine(model.export("onnx" if request.param == "onnx" else "pmml"), raw)
            if model.task != "regression":
                labels, *found = found
                assert list(labels) == list(map(str, model.predict(dated(raw))))
        if model.task == "regression":
            np.testing.assert_allclose(found[0], model.predict(dated(raw)), rtol=0, atol=1e-5)
        else:
            np.testing.assert_allclose(
                found, model.predict_proba(dated(raw)).T[-len(found) :], rtol=0, atol=1e-5
            )

    return check


@pytest.fixture(scope="module")
def frame():
    """Every column bears on the labels, and so does a missing value."""
    random = np.random.default_rng(0)
    shops = random.integers(0, 330, ROWS)
    plans = random.integers(0, 5, ROWS)
    x, seconds, days, level = random.normal(size=(4, ROWS))
    has_no_x, has_no_level = random.random((2, ROWS)) < 0.1
    signal = random.normal(size=330)[shops] + np.array([1, -1, 0.5, -2, 2])[plans] + seconds + days
    signal += np.where(has_no_x, -2, x) + 3 * has_no_level
    return pd.DataFrame(
        {
            "shop id": [f"S{shop}" for shop in shops],
            "x": np.where(has_no_x, np.nan, x),
            "plan": np.array(["basic", "Plus", "a & <b>", "größe", None])[plans],
            "seconds": np.where(random.random(ROWS) < 0.05, np.nan, 1.7e9 + 100 * seconds),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta((100 * days).round(), "D"),
            "a b": np.where(has_no_level, np.nan, level.round()),
            "a_b": random.choice([-1, 1], ROWS),
            "amount": signal,
            "flag": np.where(signal > 0, "yes", "no"),
            "kind": np.array(["a <b>", "ü", "c"])[np.digitize(signal, [-1, 1])],
            "cost": random.gamma(9, np.exp(signal / 5) / 9),
            "time": 1.7e9 + signal,
            "years": random.uniform(0.1, 2, ROWS),
        }
    )


@pytest.fixture(scope="module")
def path(frame, tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("trees") / "rows.csv", frame)


@pytest.fixture(scope="module")
def fit(path):
    @functools.cache
    def fitted(label, features=tuple(FEATURES), **settings):
        usual = {"program": "gbdt", "iterations": 8, "tree__leaves": 24, "tree__min_rows": 3}
        return train(path, input__label=label, input__features=list(features), **usual | settings)[1]

    return fitted


@pytest.fixture(scope="module")
def raw(frame):
    """These are some rows as a runtime takes them, with new categories and missing dates among them."""
    rows = frame[FEATURES].head(150).assign(day=(frame.day - pd.Timestamp(0)).dt.days.astype(float))
    rows.loc[:9, ["shop id", "plan"]] = "new"
    rows.loc[10:19, ["shop id", "day"]] = None
    return rows.astype(object).where(rows.notna(), None).to_dict("list")


def with_trees(model, trees):
    parts = model.schema, model.binning, Ensemble.of(trees), model.bias, model.loss_setting
    return gg.TreeModel(*parts, model.is_forest)


@pytest.mark.parametrize("program", ["gbdt", "forest"])
@pytest.mark.parametrize("task", LABELS)
def test_a_mixed_table_agrees(fit, raw, assert_agrees, task, program):
    model = fit(LABELS[task], program=program)
    assert model.task == task
    assert set(model.binning.kinds[model.ensemble.splits[:, FEATURE]]) == {NUMBER, CATEGORY, STATISTIC}
    assert_agrees(model, raw)


@pytest.mark.parametrize(
    ("label", "settings"),
    [
        ("cost", {"model__loss": "poisson"}),
        ("time", {}),
        ("time", {"input__standardize": False}),
        ("amount", {"input__gaps": "zero"}),
        ("flag", {"features": ("plan",)}),
        ("flag", {"features": ("x",)}),
    ],
    ids=str,
)
def test_other_settings_agree(fit, raw, assert_agrees, label, settings):
    model = fit(label, **settings)
    assert_agrees(model, {name: raw[name] for name in model.features})


@pytest.mark.parametrize(
    ("loss", "objective"),
    [
        ("squared", "regression"),
        ("absolute", "regression_l1"),
        *((name, name) for name in ("huber", "quantile", "poisson", "gamma", "tweedie")),
    ],
)
def test_each_loss_has_its_objective_and_link(fit, raw, loss, objective):
    model = fit("cost", model__loss=loss, iterations=2)
    assert booster_of(model).dump_model()["objective"] == objective
    np.testing.assert_allclose(by_lightgbm(model, raw), model.predict(dated(raw)), rtol=1e-12)
    np.testing.assert_allclose(
        by_onnxruntime(model.export("onnx"), raw)[0], model.predict(dated(raw)), rtol=1e-6
    )


def test_an_exposure_multiplies_the_prediction(fit, raw, frame, assert_agrees):
    model = fit("cost", model__loss="poisson", input__exposure="years")
    assert_agrees(model, raw | {"years": frame.years[: len(raw["x"])].tolist()})


def test_lightgbm_predicts_per_unit_of_exposure_and_says_so(fit, path, tmp_path):
    model = fit("cost", model__loss="poisson", input__exposure="years")
    told = verified(saved(model, tmp_path), "lightgbm", path).stderr
    assert "per unit of exposure; multiply it by 'years'" in told
    assert json.loads((tmp_path / "out.columns.json").read_bytes())["per_unit_of"] == "years"


@pytest.mark.parametrize("settings", [{}, {"program": "forest"}, {"input__gaps": "zero"}], ids=str)
@pytest.mark.parametrize("task", LABELS)
def test_lightgbm_has_our_contributions(fit, raw, task, settings):
    model = fit(LABELS[task], **{"program": "gbdt"} | settings)
    ours = np.column_stack(list(model.contributions(dated(raw)).values()))
    assert ours.shape[1] == (len(FEATURES) + 1) * len(model.bias)
    np.testing.assert_allclose(by_lightgbm(model, raw, pred_contrib=True), ours, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ["x", "seconds"])
def test_values_on_and_next_to_a_threshold_agree(fit, assert_agrees, name):
    model = fit("amount", features=(name,), tree__bins=16, update__rate=0.5)
    (column,) = model.schema.features("number")
    assert bool(column.offset) == (name == "seconds")
    thresholds = model.binning.thresholds[1:-1]
    next_float32 = np.nextafter(thresholds, np.float32(np.inf))
    halfway = (thresholds.astype(float) + next_float32) / 2
    centres = np.concatenate([thresholds, halfway, next_float32]) + column.offset
    values = np.concatenate([np.nextafter(centres, -np.inf), centres, np.nextafter(centres, np.inf)])
    assert len(set(model.predict({name: values}))) > 10
    assert_agrees(model, {name: [*values.tolist(), -3e38, 3e38, None]})


def test_a_float64_threshold_is_the_last_value_that_rounds_to_the_float32_one():
    random = np.random.default_rng(0)
    thresholds = np.append(random.normal(size=500) * 10.0 ** random.integers(-44, 38, 500), 0).astype("f4")
    offsets = random.choice([0, 1.7e9, -19_000.25, 1e-3], len(thresholds))
    found = largest_values_up_to(thresholds, offsets)
    assert ((found - offsets).astype("f4") <= thresholds).all()
    assert ((np.nextafter(found, np.inf) - offsets).astype("f4") > thresholds).all()


@pytest.mark.parametrize("features", [tuple(FEATURES), ("plan",)], ids=len)
@pytest.mark.parametrize("label", ["amount", "kind"])
def test_trees_without_a_split_and_a_model_without_a_tree_agree(fit, raw, assert_agrees, label, features):
    model = fit(label, features=features)
    rows = {name: raw[name][:20] for name in features}
    grown = list(model.ensemble.trees())[: len(model.bias)]
    leaves = [Tree(tree.splits[:0], tree.gains[:0], tree.values[:1], tree.rows[:1]) for tree in grown]
    for trees in ([], leaves + grown):
        assert_agrees(with_trees(model, trees), rows)


def test_lightgbm_takes_nan_and_any_unknown_code_for_a_new_category(fit):
    model = fit("amount", features=("shop id",))
    found = booster_of(model).predict(np.array([[np.nan], [-1], [100_000]]))
    np.testing.assert_allclose(found, model.predict({"shop id": ["new"] * 3}), rtol=1e-12)


def test_lightgbm_has_a_feature_for_each_column_and_the_counts_of_rows(fit):
    model = fit("flag")
    described = booster_of(model).dump_model()
    assert described["feature_names"] == ["shop_id", "x", "plan", "seconds", "day", "a_b_", "a_b"]
    first = next(model.ensemble.trees())
    assert described["tree_info"][0]["tree_structure"]["internal_count"] == first.rows.sum()


def test_lightgbm_has_the_same_contributions_for_more_rows_than_it_can_count(fit, raw):
    model = fit("amount")
    larger = with_trees(model, [tree._replace(rows=tree.rows * 10**9) for tree in model.ensemble.trees()])
    expected = by_lightgbm(model, raw, pred_contrib=True)
    np.testing.assert_allclose(by_lightgbm(larger, raw, pred_contrib=True), expected, atol=1e-5)


def test_categories_that_no_tree_can_tell_apart_share_a_code(tmp_path):
    random = np.random.default_rng(0)
    shops = np.tile(np.arange(3000), 4)
    rows = pd.DataFrame({"y": random.normal(size=3000)[shops], "shop": [f"s{shop}" for shop in shops]})
    model = train(write_frame(tmp_path / "rows.csv", rows), program="gbdt", input__label="y")[1]
    (feature,) = json.loads(model.export("lightgbm-columns"))["features"]
    assert len(model.schema.categories[0]) > 2500
    assert max(feature["codes"].values()) < 300
    np.testing.assert_allclose(by_lightgbm(model, rows), model.predict(rows), atol=1e-12)


def test_onnx_loses_no_digits_over_many_trees(fit, raw):
    model = fit("amount")
    split_once = Tree(model.ensemble.splits[:1], np.ones(1), np.array([1e-3, 7e-4]), np.ones(2, np.int64))
    many = with_trees(model, [split_once] * 3000)
    found = by_onnxruntime(many.export("onnx"), raw)[0]
    np.testing.assert_allclose(found, many.predict(dated(raw)), rtol=0, atol=1e-6)


def test_the_onnx_graph_is_valid(fit):
    onnx.checker.check_model(onnx.load_from_string(fit("kind").export("onnx")), full_check=True)


def saved(model, folder):
    (folder / "model.safetensors").write_bytes(model.to_bytes())
    return folder


needs_java = pytest.mark.skipif(not shutil.which("java"), reason="the PMML engines need Java")
FORMATS = ["lightgbm", "onnx", pytest.param("pmml", marks=[needs_java, pytest.mark.slow])]


def verified(folder, form, rows):
    own_process = {"env": os.environ} if form == "pmml" else {}  # the JVM would take over pytest's signals
    return guagua("export", folder, "--format", form, "-o", folder / "out", "--verify", rows, **own_process)


@pytest.mark.parametrize("form", FORMATS)
def test_verify_passes_on_a_table(fit, frame, tmp_path, form):
    path = write_frame(tmp_path / "new.csv", frame.head(200))
    told = verified(saved(fit("kind"), tmp_path), form, path).stderr
    assert "agrees with predict on 200 rows" in told


@pytest.mark.parametrize("form", FORMATS)
def test_verify_passes_on_libsvm_rows(tmp_path, form):
    values = np.random.default_rng(0).choice([0, 0, -2.5, 0.1, 700], (300, 3))
    cells = [" ".join(f"{3 * n + 1}:{value}" for n, value in enumerate(row) if value) for row in values]
    labels = np.sign(values).sum(axis=1) > 0
    (tmp_path / "rows").write_text(
        "".join(f"{y:d} {row} 9:1\n" for y, row in zip(labels, cells, strict=True))
    )
    model = train(tmp_path / "rows", program="gbdt", tree__min_rows=3)[1]
    assert model.schema.is_sparse
    assert len(set(model.ensemble.splits[:, FEATURE])) == 3
    told = verified(saved(model, tmp_path), form, tmp_path / "rows").stderr
    assert "agrees with predict on 300 rows" in told


def test_the_mapping_is_written_beside_a_file_but_not_beside_a_stream(fit, tmp_path, monkeypatch):
    model = fit("flag")
    monkeypatch.chdir(saved(model, tmp_path))
    printed = guagua("export", ".", "--format", "lightgbm", "-o", "-")
    assert printed.stdout.encode() == model.export("lightgbm")
    assert "--format lightgbm-columns" in printed.stderr
    assert os.listdir() == ["model.safetensors"]
    assert "m.txt.columns.json" in guagua("export", ".", "--format", "lightgbm", "-o", "m.txt").stderr
    assert (tmp_path / "m.txt").read_bytes() == model.export("lightgbm")
    mapping = json.loads((tmp_path / "m.txt.columns.json").read_bytes())
    assert mapping["classes"] == ["no", "yes"]
    assert [feature["column"] for feature in mapping["features"]] == FEATURES


def test_verify_names_a_spelling_that_the_mapping_lacks(fit, tmp_path):
    (tmp_path / "new.csv").write_text("plan\nbasic\npLUS\n")
    folder = saved(fit("flag", features=("plan",)), tmp_path)
    export = ("export", folder, "--format", "lightgbm", "-o", tmp_path / "out")
    told = guagua(*export, "--verify", tmp_path / "new.csv", status=1).stderr
    assert "LightGBM differs from predict in 1 of 2 rows" in told
    assert "'pLUS' for 'Plus'" in told
    assert list(tmp_path.glob("out*")) == []


def test_a_format_of_another_kind_of_model_is_refused_by_name(fit, path):
    with pytest.raises(
        gg.ConfigError, match=r"trees cannot be exported as encog; use onnx or pmml or lightgbm$"
    ):
        fit("flag").export("encog")
    with pytest.raises(gg.ConfigError, match="a network cannot be exported as lightgbm; use onnx"):
        train(path, input__label="flag", input__features=["x"])[1].export("lightgbm")
