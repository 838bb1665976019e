"""The tests of SQL share these tables and models, so that DuckDB and Spark face the same ones."""

from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa

import guagua_py as gg
from guagua_py.data.rows.dataframes import features_of
from guagua_py.data.table.feature_rows import FeatureRows
from tests.support import dotted

ROWS = 900
AWKWARD = [
    "it's",
    'say "hi"',
    "back`tick",
    "back\\slash\\",
    "\\' or 1=1 --",
    "${env:PATH}",
    "a; drop table t",
    "/* open",
    "two\nlines",
    "a.b :c ?",
    "ΟΔΟΣ İ",
    "v1",
    "V2",
    "t",
    "s1",
    "score",
]

MODELS = {
    "logistic": {"program": "logistic", "input__label": "bad"},
    "threshold": {
        "program": "logistic",
        "input__label": "bad",
        "model__dtype": "float64",
        "model__threshold": 0.2,
    },
    "quantile": {"program": "logistic", "input__label": "grade", "input__numbers": "quantile"},
    "piecewise": {"program": "linear", "input__label": "loss", "input__numbers": "piecewise"},
    "special": {"program": "linear", "input__label": "loss", "input__special": {"months": [-999.9]}},
    "target": {"program": "logistic", "input__label": "grade", "input__categories": "target"},
    "pairs": {"program": "linear", "input__label": "loss", "input__categories": "target"},
    "squared": {"program": "logistic", "input__label": "grade", "model__loss": "squared"},
    "unscaled": {"program": "linear", "input__label": "loss", "input__standardize": False},
    "zero": {"program": "logistic", "input__label": "bad", "input__gaps": "zero"},
    "glm": {"program": "linear", "input__label": "loss", "model__loss": "gamma", "input__exposure": "years"},
    "woe": {"program": "logistic", "input__label": "bad", "input__numbers": "woe"},
    "scorecard": {"program": "scorecard", "input__label": "bad", "input__special": {"months": [-999.9]}},
    "gbdt": {"program": "gbdt", "input__label": "bad"},
    "gbdt of classes": {"program": "gbdt", "input__label": "grade", "iterations": 2, "input__gaps": "zero"},
    "gbdt of counts": {
        "program": "gbdt",
        "input__label": "loss",
        "model__loss": "poisson",
        "input__exposure": "years",
    },
    "forest": {"program": "forest", "input__label": "bad"},
    "forest of classes": {"program": "forest", "input__label": "grade", "iterations": 2},
    "forest of numbers": {"program": "forest", "input__label": "loss", "iterations": 2},
}
ENSEMBLES = {
    "blend": ["logistic", "threshold", "gbdt", "forest"],
    "blend of classes": ["quantile", "target", "forest of classes"],
    "blend of numbers": ["piecewise", "forest of numbers"],
    "blend of counts": ["glm", "gbdt of counts"],
}
KINDS = [*MODELS, *ENSEMBLES]


def loans(seed):
    """Each kind of column bears on the labels, and so does a missing value."""
    random = np.random.default_rng(seed)
    income = np.where(random.random(ROWS) < 0.1, np.nan, random.normal(5, 2, ROWS).round(1))
    months = np.where(random.random(ROWS) < 0.1, -999.9, random.integers(0, 40, ROWS))
    seconds, hours = random.integers(0, 300, ROWS), random.integers(0, 200, ROWS)
    plan, shop, code = (random.integers(0, count, ROWS) for count in (13, 90, 4))
    is_owner = random.random(ROWS) < 0.5
    risk = np.nan_to_num(income, nan=9) / 2 + (months < 0) + seconds / 150 + hours / 100 + is_owner
    risk += 2 * (plan % 2) + 2 * np.sin(shop) + code * (income > 5) + random.normal(0, 0.3, ROWS)
    plans = np.array([None, *(f"Plan {letter}" for letter in "ABCDEFGHIJKL")], object)
    columns = {
        "income": income,
        "months": months,
        "clock": 1.7e9 + seconds,
        "opened": pd.Timestamp("2025-03-05") + pd.to_timedelta(hours, "h"),
        "plan": plans[plan],
        "shop": [f"shop {number}" for number in shop],
        "code": np.array([7, 2.5, -1, 12_000_000])[code],
        "owner": is_owner,
        "years": random.uniform(0.5, 2, ROWS),
    }
    labels = {
        "bad": np.where(risk > np.median(risk), "yes", "no"),
        "grade": np.array(["A", "B", "C"])[np.searchsorted(np.quantile(risk, [0.3, 0.7]), risk)],
        "loss": np.exp(risk / 4),
    }
    return pd.DataFrame(columns | labels)


def new_loans():
    """These rows have other spellings, unseen categories, NULL, NaN and wild numbers."""
    frame = loans(1)
    frame.loc[:6, "plan"] = ["PLAN A", "  plan \t b ", "unseen", "", "n/a", "NULL", " ? "]
    frame.loc[7:10, "income"] = [1e30, -1e30, 1e-50, np.nan]
    frame.loc[11:12, "code"] = [np.nan, 8]
    frame.loc[13, "opened"] = pd.NaT
    table = pa.Table.from_pandas(frame)
    with_nan = pa.array(frame["income"].to_numpy(), mask=np.arange(ROWS) % 50 == 20)
    return table.set_column(0, "income", with_nan).replace_schema_metadata()


def fit(frame, **settings):
    return gg.testing.run(frame, **dotted({"iterations": 6} | settings)).model


@cache
def model_of(kind):
    if kind in ENSEMBLES:
        members = [model_of(name) for name in ENSEMBLES[kind]]
        weights = np.arange(1, len(members) + 1)
        return gg.EnsembleModel(members[-1].schema, members, weights / weights.sum())
    settings = MODELS[kind]
    others = {"bad", "grade", "loss"} - {settings["input__label"]}
    return fit(loans(0).drop(columns=list(others)), input__categorical=["code"], **settings)


def awkward_case(texts):
    """Return a model and its table. Each text is a column's name, a category and a label."""
    random = np.random.default_rng(0)
    numbers = np.arange(20 * len(texts)) % len(texts)
    frame = pd.DataFrame({name: random.normal(size=len(numbers)) for name in texts[1:]})
    frame[texts[0]] = frame["label"] = np.array(texts)[numbers]
    model = fit(frame, program="logistic", input__label="label", model__loss="squared")
    return model, pa.Table.from_pandas(frame).replace_schema_metadata()


def assert_is_predicted(found, model, table):
    """`found` has the query's columns by name."""
    rows = FeatureRows(model.schema, features_of(table, model.schema, model.dtype))
    expected = model.prediction_columns(rows)
    assert list(found) == list(expected)
    for name, values in expected.items():
        if values.dtype.kind == "f":
            is_finite = np.abs(values) < 1e300
            np.testing.assert_allclose(np.array(found[name])[is_finite], values[is_finite], 1e-5, 1e-5)
        else:
            assert list(found[name]) == values.tolist()


def run_in_spark(spark, model, table, dialect, name="loans", ids=()):
    spark.conf.set("spark.sql.codegen.fallback", "false")  # code that it cannot compile is an error then
    spark.conf.set("spark.sql.variable.substitute", "false")  # the view's name is parsed too
    spark.createDataFrame(table).createOrReplaceTempView(f"`{name.replace('`', '``')}`")
    spark.conf.unset("spark.sql.variable.substitute")
    query = model.export("sql", dialect=dialect, table=name, ids=ids)
    return spark.sql(query.decode()).toArrow().to_pydict()


def check_models_in_spark(spark):
    times = new_loans()
    dates = times.set_column(3, "opened", times["opened"].cast(pa.date32(), safe=False))
    for kind, dialect, table, zone in [
        ("blend", "spark", times, "UTC"),
        ("blend of classes", "spark", times, "UTC"),
        ("blend of counts", "spark", dates, "America/New_York"),
        ("scorecard", "spark", times, "UTC"),
        ("blend of numbers", "hive", dates, "America/New_York"),
    ]:
        spark.conf.set("spark.sql.session.timeZone", zone)
        model = model_of(kind)
        assert_is_predicted(run_in_spark(spark, model, table, dialect), model, table)


def check_names_in_spark(spark):
    for dialect, texts in [("spark", AWKWARD), ("hive", [text for text in AWKWARD if "${" not in text])]:
        model, table = awkward_case(texts)
        found = run_in_spark(spark, model, table, dialect, "".join(texts[:8]), texts)
        assert {name: found.pop(name) for name in texts} == table.select(texts).to_pydict()
        assert_is_predicted(found, model, table)
