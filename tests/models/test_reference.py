"""A model's reference, and the report's bins and stability, are held to pandas on the same bins."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import guagua_py as gg
from guagua_py.models.reference.edges import column_edges, score_edges
from guagua_py.models.report.page import write_report
from guagua_py.serialization.tensor_file import TensorFile
from guagua_py.tabular.reference import sample
from tests.support import ROOT, customers, held_out, sparse_rows, train, write_frame

ROWS = 1500
FRAME = customers(ROWS).drop(columns="account")
TRAINING = FRAME[~held_out(ROWS)]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("reference") / "rows.csv", FRAME)


def bins_by_pandas(values, distribution):
    """Return the number of each value's bin."""
    values = pd.Series(values)
    if distribution["kind"] == "date":
        values = (values - pd.Timestamp(0)).dt.days
    if distribution["kind"] == "category":
        names = distribution["values"]
        found = values.map({name: n for n, name in enumerate(names)}).fillna(len(names))
        return found.mask(values.isna(), len(names) + 1).astype(int)
    edges, special = distribution["edges"], distribution["special"]
    found = pd.cut(values, [-np.inf, *edges, np.inf], labels=False).fillna(len(edges) + len(special) + 1)
    for n, code in enumerate(special):
        found = found.mask(values == code, len(edges) + 1 + n)
    return found.astype(int)


def assert_counts(model, rows, scores):
    reference = model.schema.reference
    assert sorted(column["name"] for column in reference["columns"]) == sorted(model.features)
    for own, values in [(reference["score"], scores), *((c, rows[c["name"]]) for c in reference["columns"])]:
        assert np.bincount(bins_by_pandas(values, own), minlength=len(own["rows"])).tolist() == own["rows"]


@pytest.mark.parametrize(
    "settings",
    [
        {"program": "logistic", "input__sample": 0.5},
        {"program": "gbdt"},
        {"program": "scorecard"},
        {"program": "logistic", "ensemble__size": 2},
        {"program": f"{ROOT}/examples/naive_bayes.py:NaiveBayes"},
    ],
    ids=["thinned", "trees", "scorecard", "ensemble", "own"],
)
def test_a_model_counts_its_training_rows(path, settings):
    _, model = train(path, input__label="churn", **settings)
    assert_counts(model, TRAINING, model.predict_proba(TRAINING)[:, 1])
    assert not any(member.schema.reference for member in getattr(model, "members", ()))


def test_a_quantity_and_many_classes_count_their_predictions(tmp_path):
    frame = FRAME.dropna(ignore_index=True)
    rows = frame[~held_out(len(frame))]
    for label in ("spend", "plan"):
        _, model = train(write_frame(tmp_path / "rows.csv", frame), input__label=label)
        assert_counts(model, rows, model.predict(rows))


def test_codes_rare_values_and_large_numbers_have_their_bins(tmp_path):
    random = np.random.default_rng(1)
    frame = FRAME.assign(
        debt=np.where(random.random(ROWS) < 0.2, -999, random.lognormal(size=ROWS)),
        seconds=1_700_000_000 + random.integers(0, 5000, ROWS),
        town=[f"t{n}" for n in random.integers(0, 30, ROWS)],
    )
    _, model = train(
        write_frame(tmp_path / "rows.csv", frame), input__label="churn", input__special={"debt": [-999]}
    )
    rows = frame[~held_out(ROWS)]
    assert_counts(model, rows, model.predict_proba(rows)[:, 1])
    by_name = {column["name"]: column for column in model.schema.reference["columns"]}
    assert by_name["debt"]["rows"][-2] == (rows.debt == -999).sum()
    assert by_name["town"]["rows"][:12] == rows.town.value_counts().head(12).tolist()
    assert np.abs(np.array(by_name["seconds"]["rows"][:10]) - len(rows) / 10).max() <= 3


def test_ties_share_a_bin_and_a_rare_flag_has_its_own():
    assert column_edges(np.float32([1] * 999 + [0]), 0.0) == [0]
    assert column_edges(np.float32([*range(-20, 0), *[0] * 960, *range(1, 21)]), 0.0) == [-1, 0]
    assert column_edges(np.float32([0.1] * 5), 0.0) == [0.1]
    assert score_edges(np.array([0.2, 0.2 + 1e-16, 0.8, 0.8])) == [0.5]


def test_a_large_table_is_sampled_by_row_number(path, monkeypatch):
    monkeypatch.setattr(sample, "EXACT_ROWS", 1000)
    monkeypatch.setattr(sample, "_SAMPLED_ROWS", {"train": 400, "test": 100})
    settings = {"input__label": "churn", "program": "gbdt"}
    whole = train(path, **settings)[1].schema.reference
    in_shards = train(path, input__shard_bytes="8KiB", memory__limit="1KiB", **settings)[1].schema.reference
    assert whole == in_shards
    assert sum(whole["score"]["rows"]) == pytest.approx(400, abs=50)


def test_a_warm_start_counts_its_own_rows(path, tmp_path):
    train(path, input__label="churn", output=tmp_path / "first")
    later = customers(400, seed=1).drop(columns="account")
    _, model = train(
        write_frame(tmp_path / "later.csv", later), input__label="churn", model__init=tmp_path / "first"
    )
    rows = later[~held_out(400)]
    assert_counts(model, rows, model.predict_proba(rows)[:, 1])


def test_libsvm_rows_have_only_the_score(tmp_path):
    summary, model = train(sparse_rows(tmp_path, 200), program="logistic")
    assert model.schema.reference["columns"] == []
    assert sum(model.schema.reference["score"]["rows"]) == summary["rows"]["train"]


def test_a_reference_takes_a_new_format_version(path):
    _, model = train(path, input__label="churn", program="gbdt")
    without = model.with_schema(replace(model.schema, reference={}))
    assert [TensorFile.from_bytes(each.to_bytes()).kind.version for each in (without, model)] == [1, 3]


def test_the_report_has_the_bins_and_the_stability_of_a_later_period(tmp_path):
    frame = FRAME.assign(weight=1 + np.arange(ROWS) % 3, region=FRAME.region.replace("north", "<b>north"))
    _, model = train(
        write_frame(tmp_path / "rows.csv", frame),
        input__label="churn",
        input__weight="weight",
        input__test_where="spend > 65",
        output=tmp_path / "out",
    )
    found = json.loads((tmp_path / "out/details.json").read_text())["distributions"]
    training, test = frame[~(frame.spend > 65)], frame[frame.spend > 65]
    assert (found["rows"], found["test_rows"]) == (len(training), len(test))
    for own in model.schema.reference["columns"]:
        shown = next(column for column in found["columns"] if column["name"] == own["name"])
        before, after = (bins_by_pandas(rows[own["name"]], own) for rows in (training, test))
        by_label = pd.crosstab(before, training.churn, training.weight, aggfunc="sum")
        rates = (by_label.yes / by_label.sum(axis=1)).tolist()
        assert [each["mean_label"] for each in shown["bins"]] == pytest.approx(rates)
        good, bad = (by_label / by_label.sum()).T.to_numpy()
        assert shown["iv"] == pytest.approx(((good - bad) * np.log(good / bad)).sum())
        shares = pd.concat([each.value_counts(normalize=True) for each in (before, after)], axis=1)
        old, new = shares.fillna(1e-4).T.to_numpy()
        assert shown["psi"] == pytest.approx(((new - old) * np.log(new / old)).sum())
    page = write_report(tmp_path / "out").read_text()
    assert (
        page.partition('id="stability"')[2]
        .partition("<th>column")[2]
        .partition("<td>")[2]
        .startswith("spend")
    )
    assert "&lt;b&gt;north" in page.partition('id="bins"')[2].partition("</section>")[0]
    assert gg.load_model(tmp_path / "out").schema.reference == model.schema.reference
