"""`predict`, ONNX and two PMML engines give the same scores for odd raw cells. EXPORT_CASES tries more."""

import csv
import datetime
import functools
import os
import random

import numpy as np
import pandas as pd
import pytest

from guagua_py.models.exports.runtimes import open_runtime
from guagua_py.scoring import commands
from tests.models.engines import by_jpmml, by_lightgbm, by_onnxruntime, by_pypmml  # noqa: F401 - two are fixtures
from tests.support import make_job, train

ROWS = 240
SEEDS = range(int(os.environ.get("EXPORT_CASES", 12)))
NAMES = ["score", "prediction", "a b", "<x> & 'y'", "größe", "7", "p(1)", "a.b", "x*", "Add_3", "value"]
WORDS = [
    ["36 months", "60 months", "10+ years", "< 1 year"],
    ["9", "10", "007", "250.1", "250.10", "-1", "1e+05", "V57"],
    ["Straße", "İzmir", "ΟΔΟΣ", "Ünal", "ｆｕｌｌ", "東京", "é", "e\u0301x", "😀"],  # noqa: RUF001
    ["a & <b>", "it's", 'say "hi" now', "=1+1", "a,b", "]]>", "back\\slash", "$1", "&amp;"],
    ["True", "False"],
    ["red\x02blue", "red", "\x1b[1mbold", "k\x03v", "not\uffffxml"],
    ["1", "0", "true", "FALSE", "1.0", "0.0"],
    ["9", "9.0", "12", "12.00", "2.5", "2.50", "+3", "-0"],
    ["NA", "EU", "None", "nan", "NULL", "\\N"],
]
RESPELLINGS = [
    " {}".format,
    "{}  ".format,
    "\t{}".format,
    "\u00a0{}".format,
    str.upper,
    str.swapcase,
    lambda word: word.replace(" ", "  "),
]
MISSING = ["", "NA", "null", " ", " NA", "n/a", "?", "nUll"]
EPOCH = datetime.datetime(1970, 1, 1)


def text_column(draw, words):
    """Return the cells, what a runtime is given for them, and their effect on the label."""
    effects = {word: draw.gauss(0, 1) for word in words}
    rows = []
    for _ in range(ROWS):
        word = draw.choice(words)
        cell = draw.choice(RESPELLINGS)(word) if draw.random() < 0.3 else word
        if draw.random() < 0.1:
            cell = draw.choice(MISSING)
        rows.append((cell, cell or None, effects[word]))
    return rows


def number_column(draw):
    centre, spread = draw.choice([(0, 1), (1.7e9, 300), (1.7e9, 3e6), (0, 1e-20), (-5e4, 10), (0, 1e12)])
    rows = []
    for _ in range(ROWS):
        effect = draw.gauss(0, 1)
        value = centre + spread * effect
        rows.append(
            (draw.choice(MISSING), None, 0) if draw.random() < 0.05 else (f" {value!r}", value, effect)
        )
    return rows


def time_column(draw):
    seconds = draw.choice([3600, 30 * 86_400, 3000 * 86_400])
    rows = []
    for _ in range(ROWS):
        share = draw.random()
        moment = datetime.datetime(2026, 1, 1) + datetime.timedelta(seconds=int(share * seconds))
        rows.append((str(moment), (moment - EPOCH) / datetime.timedelta(days=1), 3 * share - 1.5))
    return rows


@functools.cache
def make_case(seed, folder, program="nn"):
    """Return a model, the raw cells of its training file as a runtime takes them, and what `predict` says."""
    draw = random.Random(seed)
    *names, label = draw.sample(NAMES, 7)
    texts = [text_column(draw, words) for words in draw.sample(WORDS, 3)]
    columns = dict(
        zip(names, [*texts, number_column(draw), number_column(draw), time_column(draw)], strict=True)
    )
    sums = np.sum([[effect for _, _, effect in column] for column in columns.values()], axis=0)
    task = ["binary", "multiclass", "regression"][seed % 3]
    if task == "regression":
        labels = sums + draw.choice([0, 1.7e9])
    else:
        classes = draw.choice([["0", "1", "2"], ["a <b>", "ü", "c&d"]])[: 2 if task == "binary" else 3]
        labels = pd.qcut(sums, len(classes), labels=classes)
    given = {name: [value for _, value, _ in column] for name, column in columns.items()}
    written = {name: [cell for cell, _, _ in column] for name, column in columns.items()}
    if seed % 5 == 4:  # a typed file has nulls of its own, so its words for them are categories
        path = folder / f"{seed}.rows.parquet"
        written = given | {names[-1]: pd.to_datetime(written[names[-1]])}
        pd.DataFrame({label: np.asarray(labels)} | written).to_parquet(path)
        reading = {}
    else:
        path = folder / f"{seed}.csv"
        with open(path, "w", newline="") as file:
            csv.writer(file).writerows([[label, *names], *zip(labels, *written.values(), strict=True)])
        reading = {"input__header": True, "input__separator": ","}

    settings = reading | {"input__categorical": [1, 2, 3], "input__test_fraction": 0, "model__task": task}
    network = {
        "model__hidden": [[], [5], [4, 3]][seed // 3 % 3],
        "model__dtype": ["float32", "float64"][seed // 2 % 2],
        "model__activation": draw.choice(["relu", "tanh", "sigmoid"]),
        "model__loss": "squared" if seed % 4 == 2 else "auto",
    }
    settings |= network if program == "nn" else {"tree__min_rows": 5, "update__rate": 0.2}
    model = train(path, program=program, iterations=20, model__l2=0.001, **settings)[1]
    job = make_job(input__paths=path, **reading)
    commands.predict(model, job, str(folder / f"{seed}.parquet"))
    expected = [column.tolist() for _, column in pd.read_parquet(folder / f"{seed}.parquet").items()]
    if task == "multiclass":
        expected[1:] = model.predict_proba(written).T
    assert model.features == names
    return model, given, expected


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cases")


def assert_agree(model, found, expected):
    if model.task == "regression":
        np.testing.assert_allclose(found[0], expected[0], rtol=0, atol=2e-5 * model.schema.target_scale)
        return
    np.testing.assert_allclose(found[1:], expected[1:], rtol=0, atol=1e-5)
    assert list(found[0]) == list(map(str, expected[0]))
    assert np.ptp(expected[1]) > 0.3  # the model has learned something that could be got wrong


@pytest.mark.parametrize("seed", SEEDS)
def test_onnxruntime_agrees_on_the_training_rows(folder, seed):
    model, raw, expected = make_case(seed, folder)
    assert_agree(model, by_onnxruntime(model.export("onnx"), raw), expected)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_the_exports_of_trees_agree_on_the_training_rows(folder, seed):
    model, raw, expected = make_case(seed, folder, "gbdt")
    assert_agree(model, by_onnxruntime(model.export("onnx"), raw), expected)
    outputs = np.atleast_2d(by_lightgbm(model, raw).T)
    np.testing.assert_allclose(outputs, expected[-len(outputs) :], rtol=0, atol=1e-5)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_the_sql_of_trees_agrees_on_the_training_rows(folder, seed):
    model, raw, expected = make_case(seed, folder, "gbdt")
    columns = {name: np.array(cells, object) for name, cells in raw.items()}
    columns |= {column.name: np.array(raw[column.name], float) for column in model.schema.features("number")}
    for column in model.schema.features("date"):
        columns[column.name] = pd.to_datetime(raw[column.name], unit="D").round("s").to_numpy()
    found = open_runtime("sql", model.export("sql", all_scores=True)).score(columns)
    assert_agree(model, [found.predictions, *found.shares.T], expected)


@pytest.mark.slow
@pytest.mark.xdist_group("pmml")
@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 4])
def test_the_pmml_of_trees_agrees_on_the_training_rows(folder, by_jpmml, seed):  # noqa: F811
    model, raw, expected = make_case(seed, folder, "gbdt")
    assert_agree(model, by_jpmml(model.export("pmml"), raw), expected)


@pytest.mark.slow
@pytest.mark.xdist_group("pmml")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("engine", ["by_pypmml", "by_jpmml"])
def test_pmml_agrees_on_the_training_rows(request, folder, engine, seed):
    model, raw, expected = make_case(seed, folder)
    assert_agree(model, request.getfixturevalue(engine)(model.export("pmml"), raw), expected)


@pytest.fixture(
    params=["onnxruntime", *(pytest.param(name, marks=pytest.mark.slow) for name in ("pypmml", "jpmml"))]
)
def score(request):
    if request.param == "onnxruntime":
        return lambda model, raw: by_onnxruntime(model.export("onnx"), raw)
    engine = request.getfixturevalue(f"by_{request.param}")
    return lambda model, raw: engine(model.export("pmml"), raw)


@pytest.mark.xdist_group("pmml")
@pytest.mark.parametrize("settings", [{}, {"input__gaps": "zero"}, {"input__standardize": False}])
def test_common_new_spellings_and_missing_numbers_agree(tmp_path, score, settings):
    lines = [f"{n % 3 == 0},{[9, 12, 2.5][n % 3]},{['red', 'blue', ''][n % 3]},{n % 7}\n" for n in range(90)]
    (tmp_path / "rows.csv").write_text("y,code,colour,x\n" + "".join(lines))
    model = train(tmp_path / "rows.csv", input__categorical="code", iterations=9, **settings)[1]
    raw = {
        "code": ["9.0", "09", "9.00", "2.50", " 12", "13"],
        "colour": [" red", "RED", "blue ", "NULL", None, "green"],
        "x": [None, 1.0, 2.0, None, -3.0, 4.0],
    }
    np.testing.assert_allclose(score(model, raw)[1], model.predict_proba(raw)[:, 1], atol=1e-5)


@pytest.mark.xdist_group("pmml")
@pytest.mark.parametrize("reading_version", [1, 2])
@pytest.mark.parametrize("name", ["epoch.csv", "hour.csv", "month.csv"])
def test_timestamps_agree(shared, score, name, reading_version):
    path = shared / "cases/pmml-timestamps" / name
    settings = {"input__label": "y", "input__reading_version": reading_version}
    model = train(path, program="logistic", iterations=20, **settings)[1]
    frame = pd.read_csv(path)[model.features]
    dates = [column.name for column in model.schema.features("date")]
    days = {each: (pd.to_datetime(frame[each]) - EPOCH) / pd.Timedelta(days=1) for each in dates}
    raw = frame.assign(**days).astype(float).to_dict("list")
    np.testing.assert_allclose(score(model, raw)[1], model.predict_proba(frame)[:, 1], atol=1e-5)
