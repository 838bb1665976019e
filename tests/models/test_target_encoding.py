"""`input.categories=target` is held to pandas and to the exports, and no row may see its own label."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import guagua_py as gg
from guagua_py.data.rows.dataframes import features_of
from guagua_py.learn.trees.layouts import row_keys
from tests.models.engines import by_jpmml, by_onnxruntime, by_pypmml  # noqa: F401 - two are fixtures
from tests.support import defined, guagua, run_here, train, write_frame

TARGET = {"input__categories": "target", "input__max_categories": 5}


def visits(count=3000, seed=0):
    """The shop bears on the label, and so do the day with the region, and the region with the hour."""
    random = np.random.default_rng(seed)
    shop, day, region = (random.integers(0, values, count) for values in (150, 7, 4))
    hour = random.uniform(0, 24, count).round(2)
    risk = (
        np.sin(shop) + 2 * np.sign((day + region) % 2 - 0.5) + 1.5 * np.sign((hour // 6 + region) % 2 - 0.5)
    )
    return pd.DataFrame(
        {
            "label": (risk + random.logistic(0, 0.5, count) > 0).astype(int),
            "shop": [f"s{n}" for n in shop],
            "day": [f"d{n}" for n in day],
            "region": np.array(["north", "south", "east", None])[region],
            "hour": np.where(random.random(count) < 0.03, np.nan, hour),
            "noise": random.normal(size=count).round(3),
        }
    )


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("visits") / "visits.csv", visits())


class _Inputs(gg.TableProgram):
    """Its state holds the inputs of the training rows, as training sees them."""

    def start(self):
        return None

    def compute(self, data, state, context):
        return [inputs for inputs, _, _ in data.train]

    def combine(self, left, right):
        return left + right

    def update(self, state, total, context):
        return np.concatenate(total)


def encoded(folder, table, **settings):
    """Return the inputs of a table as training rows, and as new rows."""
    path = write_frame(folder / "table.csv", table)
    result = run_here(path, program=_Inputs, iterations=1, input__test_fraction=0, **TARGET | settings)
    schema = result.model.schema
    as_new = gg.FeatureRows(schema, features_of(table, schema, "float32")).inputs
    return [pd.DataFrame(inputs, columns=schema.input_names) for inputs in (result.state, as_new)]


def statistic_by_pandas(table, cells, is_used):
    used = table[is_used]
    mean = np.average(used.label, weights=used.w)
    weights = used.w.groupby(cells[is_used]).sum()
    deviations = (used.w * (used.label - mean)).groupby(cells[is_used]).sum()
    smoothed = deviations / (weights + 20 * used.w.mean())
    return cells.map(smoothed / np.sqrt(np.average(smoothed**2, weights=weights))).fillna(0)


def test_a_training_row_gets_the_means_of_the_other_folds_and_a_new_row_those_of_all(tmp_path):
    table = visits().assign(w=np.random.default_rng(1).uniform(1, 3, 3000).round(1))
    in_training, as_new = encoded(tmp_path, table, input__weight="w", input__shard_bytes=20_000)
    folds = row_keys(np.arange(len(table)), 42) % 8
    pairs = table.day + table.region.fillna("")
    for name, cells in [("shop: mean label", table.shop), ("day & region: mean label", pairs)]:
        np.testing.assert_allclose(as_new[name], statistic_by_pandas(table, cells, folds >= 0), atol=1e-5)
        for fold in range(8):
            expected = statistic_by_pandas(table, cells, folds != fold)
            np.testing.assert_allclose(in_training[name][folds == fold], expected[folds == fold], atol=1e-5)
    one_hot = in_training.filter(like="shop=")
    commonest = table.shop.value_counts().index[0]
    assert one_hot.shape[1] == 6
    np.testing.assert_array_equal(one_hot[f"shop={commonest}"], table.shop == commonest)
    assert (one_hot.sum(axis=1) == 1).all()


def test_the_label_of_a_row_without_weight_has_no_influence(tmp_path):
    table = visits().assign(w=np.arange(3000) % 3)
    in_training, as_new = encoded(tmp_path, table, input__weight="w")
    flipped = table.assign(label=np.where(table.w, table.label, 1 - table.label))
    pd.testing.assert_frame_equal(
        encoded(tmp_path, flipped, input__weight="w")[0], in_training, check_exact=True
    )
    pd.testing.assert_frame_equal(in_training[table.w == 0], as_new[table.w == 0], check_exact=True)


def test_the_pairs_that_bear_on_the_label_are_found_and_no_others(path):
    summary, model = train(path, program="logistic", iterations=30, **TARGET)
    pairs = [name for name in model.schema.spans if "&" in name]
    assert pairs[:2] == ["day & region", "region & hour (8 bins)"]
    assert not any("noise" in name for name in pairs)
    assert summary["test"]["auc"] > 0.9 > 0.7 > train(path, program="logistic")[0]["test"]["auc"]


def test_ten_thousand_codes_are_used_and_shuffled_labels_teach_nothing(tmp_path):
    random = np.random.default_rng(0)
    codes = random.integers(0, 10_000, 30_000)
    table = pd.DataFrame({"label": codes % 2, "code": [f"c{n}" for n in codes], "kind": codes % 7 > 3})
    settings = {"program": "logistic", "iterations": 10, "input__categories": "target"}
    assert train(write_frame(tmp_path / "codes.csv", table), **settings)[0]["test"]["auc"] > 0.85

    table["label"] = random.permutation(table.label)
    in_training, as_new = encoded(tmp_path, table)
    assert list(in_training.filter(like="mean")) == ["code: mean label"]
    assert roc_auc_score(table.label, in_training["code: mean label"]) == pytest.approx(0.5, abs=0.02)
    assert roc_auc_score(table.label, as_new["code: mean label"]) > 0.7  # so a leak would show


def test_a_log_link_has_the_mean_per_exposure(tmp_path):
    table = visits().assign(years=lambda rows: 1 + rows.shop.str.len() % 2 * 4.0)
    table["label"] = table.years * 3  # every shop has the same rate
    settings = {"program": "linear", "model__loss": "poisson", "input__exposure": "years"}
    statistics = train(write_frame(tmp_path / "t.csv", table), **settings, **TARGET)[1].schema.statistics
    assert [statistic["table"].any() for statistic in statistics] == [False, False]


@pytest.mark.parametrize(
    "settings",
    [
        {"input__numbers": "quantile", "input__special": {"hour": [12]}},
        {
            "program": "logistic",
            "input__label": "region",
            "input__bad_rows": "skip",
            "input__max_bad_share": 0.5,
        },
        {"program": "linear", "model__loss": "poisson", "model__dtype": "float64", "input__gaps": "zero"},
    ],
)
def test_the_exports_agree_with_predict(tmp_path, settings, by_pypmml, by_jpmml):  # noqa: F811
    path = write_frame(tmp_path / "visits.csv", visits().assign(noise=lambda rows: 1.7e9 + 10 * rows.noise))
    trained = train(path, iterations=8, **settings, **TARGET)[1]
    assert any("bins" in name for name in trained.schema.spans)
    (tmp_path / "model").write_bytes(trained.to_bytes())
    model = gg.load_model(tmp_path / "model")
    table = visits(80, seed=1).assign(noise=lambda rows: 1.7e9 + 10 * rows.noise)
    table.loc[0, ["shop", "day", "hour"]] = ["new", "D1 ", np.nan]
    table.loc[1, ["shop", "hour"]] = [None, 30]
    table.loc[2, "hour"] = 12
    expected = trained.predict(table) if model.task == "regression" else trained.predict_proba(table)[:, -1]
    raw = {
        name: [None if pd.isna(cell) else cell for cell in table[name].tolist()] for name in model.features
    }
    for engine, format in [(by_onnxruntime, "onnx"), (by_pypmml, "pmml"), (by_jpmml, "pmml")]:
        np.testing.assert_allclose(engine(model.export(format), raw)[-1], expected, atol=2e-5, err_msg=format)


def test_a_warm_start_keeps_the_statistics_and_no_model_holds_the_folds(path, tmp_path):
    first = train(path, **TARGET)[1]
    (tmp_path / "model").write_bytes(first.to_bytes())
    other_path = write_frame(tmp_path / "other.csv", visits(300, seed=2))
    second = train(other_path, iterations=0, model__init=str(tmp_path / "model"))[1]
    np.testing.assert_array_equal(second.predict_proba(visits(50)), first.predict_proba(visits(50)))
    of_a_program = run_here(path, program=_Inputs, iterations=1, **TARGET).model
    assert b"_folds" not in first.to_bytes() + of_a_program.to_bytes()
    with pytest.raises(gg.ConfigError, match=r"input.categories=target.*onnx or pmml"):
        first.export("encog")


def test_the_bytes_do_not_depend_on_the_workers_or_the_memory(path, tmp_path):
    settings = TARGET | {"input__numbers": "piecewise", "input__shard_bytes": 20_000, "iterations": 3}
    limited = defined(**settings, cluster__workers=2, memory__limit="50KB")
    guagua("run", "-i", path, "-o", tmp_path, *limited)
    assert (tmp_path / "model.safetensors").read_bytes() == train(path, **settings)[1].to_bytes()
