"""`input.numbers` and `input.special` are held to scikit-learn, to plain formulas and to the exports."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.preprocessing import QuantileTransformer

import guagua_py as gg
from guagua_py.check import forecast
from guagua_py.data.rows.dataframes import features_of
from guagua_py.serialization.tensor_file import TensorFile
from tests.models.engines import by_jpmml, by_lightgbm, by_onnxruntime, by_pypmml  # noqa: F401 - two are fixtures
from tests.support import make_job, run_here, sparse_rows, train, write_frame

SPECIAL = {"AGE": [-999, 0.1], "debt": [0]}
KINDS = ["zscore", "quantile", "piecewise"]


def loans(count=1200, seed=0):
    random = np.random.default_rng(seed)
    age = random.normal(45, 12, count).round(1)
    age = np.select([random.random(count) < share for share in (0.1, 0.05, 0.05)], [-999, 0.1, np.nan], age)
    income = np.exp(random.normal(8, 2, count))
    debt = np.where(random.random(count) < 0.6, 0, random.exponential(100, count).round())
    risk = 2 * (age == -999) - np.log(income) + 7 + (debt > 50) + random.logistic(0, 0.5, count)
    return pd.DataFrame(
        {
            "label": (risk > 0).astype(int),
            "age": age,
            "income": income,
            "debt": debt,
            "owner": 5.0 + 2 * (random.random(count) < 0.3),
            "constant": 3.0,
            "time": 1.7e9 + random.integers(0, 3000, count),
            "region": random.choice(["north", "south"], count),
        }
    )


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("loans") / "loans.csv", loans())


def new_loans():
    table = loans(60, seed=1).drop(columns="label")
    table.loc[0, ["age", "income", "constant"]] = [1e3, 1e9, 4]
    table.loc[1, ["debt", "income", "time"]] = [np.nan, -5, np.nan]
    return table


def inputs_of(model, table):
    rows = gg.FeatureRows(model.schema, features_of(table, model.schema, model.dtype))
    return pd.DataFrame(rows.inputs, columns=model.schema.input_names)


def encoding_of(path, **settings):
    return train(path, iterations=0, input__test_fraction=0, **settings)[1]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_quantiles_agree_with_scikit_learn_and_give_ties_their_mid_rank(tmp_path, dtype):
    table = loans(9000)  # more distinct incomes than a histogram has bins
    path = write_frame(tmp_path / "loans.csv", table)
    model = encoding_of(path, input__numbers="quantile", model__dtype=dtype, input__shard_bytes=100_000)
    inputs = inputs_of(model, table)
    oracle = QuantileTransformer(output_distribution="normal", subsample=None)
    for name in ("income", "time"):
        expected = oracle.fit_transform(table[[name]])[:, 0]
        is_inner = np.abs(expected) < 2.5
        np.testing.assert_allclose(inputs[name][is_inner], expected[is_inner], atol=0.05)
    for name in ("debt", "owner"):
        mid_ranks = (table[name].rank() - 0.5) / len(table)
        np.testing.assert_allclose(norm.cdf(inputs[name]), mid_ranks, atol=0.01)
    outside = inputs_of(model, new_loans())
    assert outside.income[:2].tolist() == [inputs.income.max(), inputs.income.min()]
    assert not outside.constant.any()
    assert [name for name in inputs if "missing" in name] == ["age=(missing)"]


def test_piecewise_inputs_are_the_centred_shares_of_quantile_bins(path):
    table = loans()
    model = encoding_of(path, input__numbers="piecewise")
    inputs = inputs_of(model, table)
    knots = model.schema.numbers[1]["knots"]
    np.testing.assert_allclose(np.histogram(table.income.astype("float32"), knots)[0], 1200 / 5, atol=2)
    shares = np.column_stack([np.interp(table.income, knots[n : n + 2], [0, 1]) for n in range(5)])
    np.testing.assert_allclose(inputs.filter(like="income"), shares - shares.mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(inputs.owner, (table.owner == 7) - (table.owner == 7).mean(), atol=1e-4)
    assert inputs.filter(like="debt").shape[1] == 4  # the zeros use up only one bin
    assert inputs_of(model, new_loans()).abs().to_numpy().max() <= 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_code_gets_a_mark_and_is_in_no_statistic(path, tmp_path, kind, caplog):
    table = loans()
    model = encoding_of(path, input__numbers=kind, input__special=SPECIAL)
    inputs = inputs_of(model, table)
    for name, column, code in [("age=-999", "age", -999), ("age=0.1", "age", 0.1), ("debt=0", "debt", 0)]:
        np.testing.assert_array_equal(inputs[name], table[column] == code)
    emptied = table.assign(age=table.age.replace([-999, 0.1], np.nan), debt=table.debt.replace(0, np.nan))
    oracle = encoding_of(write_frame(tmp_path / "emptied.csv", emptied), input__numbers=kind)
    expected = inputs_of(oracle, emptied).filter(regex="^(?!.*missing)")
    np.testing.assert_allclose(inputs[expected.columns], expected, atol=1e-6)
    if kind != "zscore":
        np.testing.assert_array_equal(inputs["age=(missing)"], table.age.isna())
        assert "debt=(missing)" not in inputs
    model.predict(table)
    assert "far outside" not in caplog.text
    job = make_job(input__paths=path, input__numbers=kind, input__special=SPECIAL)
    assert forecast(job).table.inputs == model.schema.input_count


@pytest.mark.parametrize(
    "settings",
    [
        {"input__numbers": "zscore"},
        {"input__numbers": "quantile", "input__gaps": "zero"},
        {"input__numbers": "quantile", "program": "logistic", "model__dtype": "float64"},
        {"input__numbers": "piecewise"},
        {"input__numbers": "piecewise", "program": "linear", "model__loss": "poisson"},
        {"program": "gbdt"},
    ],
)
def test_the_exports_agree_with_predict(path, tmp_path, settings, by_pypmml, by_jpmml):  # noqa: F811
    trained = train(path, iterations=8, input__special=SPECIAL, **settings)[1]
    (tmp_path / "model").write_bytes(trained.to_bytes())
    model = gg.load_model(tmp_path / "model")
    table = new_loans()
    expected = trained.predict_proba(table)[:, 1] if model.task == "binary" else trained.predict(table)
    raw = {name: [None if pd.isna(cell) else cell for cell in table[name].tolist()] for name in table}
    for engine, format in [(by_onnxruntime, "onnx"), (by_pypmml, "pmml"), (by_jpmml, "pmml")]:
        np.testing.assert_allclose(engine(model.export(format), raw)[-1], expected, atol=2e-5)
    if settings.get("program") == "gbdt":
        np.testing.assert_allclose(by_lightgbm(model, raw), expected, atol=2e-5)


@pytest.mark.parametrize("program", ["gbdt", "forest"])
def test_trees_give_a_code_a_bin_of_its_own(path, program):
    model = train(path, program=program, tree__bins=4, input__special={"age": [45], "debt": [0]})[1]
    table = loans(3).assign(age=[44.9999, 45, 45.0001], debt=[-1e-9, 0, 1e-9])
    rows = gg.FeatureRows(model.schema, features_of(table, model.schema, model.dtype))
    bins = model.binning.bin(rows).by_feature
    assert np.diff(bins[[0, 2]]).tolist() == [[1, 1], [1, 1]]


def test_only_a_model_with_a_new_encoding_has_the_new_format_version(path, tmp_path):
    for program, kind, settings in [("nn", gg.Model.kind, {}), ("kmeans", ("program", 3), {"model__k": 2})]:
        versions = []
        for numbers in ("zscore", "quantile"):
            model = train(path, program=program, input__numbers=numbers, **settings)[1]
            model.schema = replace(model.schema, reference={})  # that has a version of its own
            (tmp_path / "model").write_bytes(model.to_bytes())
            versions.append(TensorFile.read(tmp_path / "model", [kind], "model").kind.version)
        assert versions == [2, 3]


def test_a_warm_start_keeps_the_encoding(path, tmp_path):
    settings = {"input__numbers": "piecewise", "input__special": SPECIAL}
    first = train(path, **settings)[1]
    (tmp_path / "model").write_bytes(first.to_bytes())
    other_path = write_frame(tmp_path / "other.csv", loans(300, seed=2))
    for given in ({}, settings):
        second = train(other_path, iterations=0, model__init=str(tmp_path / "model"), **given)[1]
        np.testing.assert_allclose(
            second.predict_proba(new_loans()), first.predict_proba(new_loans()), atol=1e-5
        )
    with pytest.raises(gg.ConfigError, match=r"input.numbers is not as in model.init"):
        train(other_path, model__init=str(tmp_path / "model"), input__numbers="quantile")


def test_kmeans_gives_centres_of_quantiles_in_the_columns_own_units(tmp_path):
    table = pd.DataFrame({"size": np.exp(np.random.default_rng(0).normal(3, 1, 2000))})
    path = write_frame(tmp_path / "sizes.csv", table)
    summary = run_here(path, program="kmeans", model__k=1, input__numbers="quantile").summary
    assert summary["centres"][0][0] == pytest.approx(table["size"].median(), rel=0.02)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"input__special": {"agee": [1]}}, "no column 'agee'; did you mean"),
        ({"input__special": {"region": [1]}}, "categories already"),
        ({"input__special": {"label": [1]}}, "no feature"),
        ({"input__special": {"age": list(range(33))}}, "more than 32 codes"),
        ({"program": "gbdt", "input__numbers": "quantile"}, "input.numbers is set, but gbdt takes"),
        ({"program": "forest", "input__categories": "target"}, "input.categories is set, but forest takes"),
        ({"program": "kmeans", "model__k": 2, "input__categories": "target"}, "needs a label"),
        ({"input__standardize": False, "input__numbers": "piecewise"}, "input.standardize is false"),
    ],
)
def test_an_encoding_that_makes_no_sense_is_refused(path, settings, message):
    with pytest.raises(gg.ConfigError, match=message):
        train(path, **settings)


def test_libsvm_input_and_encog_are_refused_by_name(path, tmp_path):
    with pytest.raises(gg.ConfigError, match=r"input.numbers is set, but LIBSVM"):
        train(sparse_rows(tmp_path, 20), input__numbers="quantile")
    with pytest.raises(gg.ConfigError, match=r"input.numbers=quantile.*onnx or pmml"):
        train(path, input__numbers="quantile")[1].export("encog")
