"""`guagua drift` is held to pandas on the bins that it prints."""

import json

import numpy as np
import pandas as pd
import pytest

import guagua_py as gg
from tests.support import ROOT, customers, guagua, held_out, sparse_rows, train, write_frame

STORED = ROOT / "tests/stored/v1"
BEFORE = customers(2000).drop(columns="joined")
TRAINING = BEFORE[~held_out(2000)]


def later_rows():
    """In March, spend rises and a new plan comes. The model knows neither `seen` nor the label."""
    frame = customers(1500, seed=1).drop(columns=["joined", "churn"])
    frame["seen"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(1500) % 90, "D")
    in_march = frame.seen.dt.month == 3
    frame.loc[in_march, "spend"] += 20
    frame.loc[in_march & (frame.plan == "pro max"), "plan"] = "new"
    return frame


AFTER = later_rows()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drift")
    write_frame(folder / "after.csv", AFTER)
    before = write_frame(folder / "before.csv", BEFORE)
    train(before, program="logistic", input__label="churn", output=folder / "model")
    return folder


def drift(folder, *arguments, status=0):
    return guagua("drift", folder / "model", "-i", folder / "after.csv", *arguments, status=status)


def shares_by_pandas(values, bins):
    values = pd.Series(values)
    listed = [each["value"] for each in bins if each["kind"] == "value"]
    for each in bins:
        if each["kind"] == "range":
            above = -np.inf if each["above"] is None else each["above"]
            up_to = np.inf if each["up_to"] is None else each["up_to"]
            yield values.between(above, up_to, inclusive="right").mean()
        elif each["kind"] == "value":
            yield (values == each["value"]).mean()
        elif each["kind"] == "other":
            yield (values.notna() & ~values.isin(listed)).mean()
        else:
            yield values.isna().mean()


def assert_as_by_pandas(found, model, before, after):
    assert list(found["columns"]) == model.features
    before, after = (rows.assign(score=model.predict_proba(rows)[:, 1]) for rows in (before, after))
    for name, column in {"score": found["score"], **found["columns"]}.items():
        old, new = (list(shares_by_pandas(rows[name], column["bins"])) for rows in (before, after))
        assert [each["reference_share"] for each in column["bins"]] == pytest.approx(old)
        assert [each["share"] for each in column["bins"]] == pytest.approx(new)
        old, new = np.maximum([old, new], 1e-4)
        assert column["psi"] == pytest.approx(((new - old) * np.log(new / old)).sum())


def test_all_rows_and_each_month_match_pandas(folder):
    found = json.loads(drift(folder, "--by", "seen", "--json").stdout)
    model = gg.load_model(folder / "model")
    assert_as_by_pandas(found, model, TRAINING, AFTER)
    assert list(found["groups"]) == ["2026-01", "2026-02", "2026-03"]
    for month, group in enumerate(found["groups"].values(), 1):
        assert_as_by_pandas(group, model, TRAINING, AFTER[AFTER.seen.dt.month == month])


def test_the_figures_are_the_same_on_1_and_3_workers(folder):
    options = ["--by", "seen", "--json", "--reference", folder / "before.csv", "-Dinput.shard_bytes=8KiB"]
    assert drift(folder, *options, "--workers", 1).stdout == drift(folder, *options, "--workers", 3).stdout


def test_a_limit_fails_the_command_after_the_result_and_names_the_columns(folder):
    failed = drift(folder, "--by", "seen", "--max-psi", 0.25, "--exempt", "PLAN", status=1)
    assert "2026-03" in failed.stdout
    error = failed.stderr.splitlines()[-1]
    assert "'spend' (" in error
    assert "in '2026-03'" in error
    assert "plan" not in error
    assert "region" not in error
    drift(folder, "--max-psi", 0.25, "-Dinput.where=plan != 'new'", "--exempt", "plan")


def test_a_limit_spares_small_groups_and_the_column_that_makes_the_groups(folder, caplog):
    rows = pd.concat([TRAINING, TRAINING.head(5).assign(region="east")])
    found = gg.drift(folder / "model", rows, by="region", max_psi=0.1)
    assert found.summary["groups"]["north"]["columns"]["region"]["psi"] > 1
    assert found.summary["groups"]["east"]["score"]["psi"] > 1
    assert found.passed
    assert "does not apply: 'east'" in caplog.text


def test_a_given_reference_overrides_the_stored_one_and_is_not_filtered(folder, monkeypatch):
    monkeypatch.setattr("guagua_py.models.reference.bins._MOST_ROWS_FOR_EDGES", 600)
    options = ["--reference", folder / "after.csv", "-Dinput.where=spend > 40", "-Dinput.shard_bytes=8KiB"]
    found = json.loads(drift(folder, *options, "--json").stdout)
    assert_as_by_pandas(found, gg.load_model(folder / "model"), AFTER, AFTER[AFTER.spend > 40])
    assert [each["reference_share"] for each in found["score"]["bins"][:10]] == pytest.approx(
        [0.1] * 10, abs=0.04
    )


def test_a_model_of_the_first_release_needs_a_reference():
    arguments = ["drift", STORED / "network.safetensors", "-i", STORED / "customers.csv"]
    assert "pass --reference PATH" in guagua(*arguments, status=2).stderr
    found = json.loads(guagua(*arguments, "--reference", STORED / "customers.csv", "--json").stdout)
    assert {column["psi"] for column in (found["score"], *found["columns"].values())} == {0}


def test_python_gives_the_commands_figures_as_tables(folder):
    printed = json.loads(drift(folder, "--by", "seen", "--max-psi", 0.25, "--json", status=1).stdout)
    found = gg.drift(gg.load_model(folder / "model"), AFTER, by="seen", max_psi=0.25)
    assert found.summary == printed
    assert not found.passed
    psi = found.psi.to_pandas().set_index(["group", "column"])
    assert psi.psi["2026-03", "spend"] == printed["groups"]["2026-03"]["columns"]["spend"]["psi"]
    assert psi.above_limit.sum() == len(printed["above_limit"])
    assert found.bins.to_pandas().query("is_score").rows.sum() == 2 * len(AFTER)


def test_libsvm_rows_and_a_program_of_your_own_have_drift(folder, tmp_path):
    rows = sparse_rows(tmp_path, 200)
    _, model = train(rows, program="logistic", input__test_fraction=0)
    found = gg.drift(model, rows).summary
    assert (found["score"]["psi"], found["columns"]) == (0, {})
    program = f"{ROOT}/examples/naive_bayes.py:NaiveBayes"
    train(folder / "before.csv", program=program, input__label="churn", output=tmp_path / "own")
    found = gg.drift(tmp_path / "own", AFTER, program=program).summary
    assert_as_by_pandas(found, gg.load_model(tmp_path / "own", program), TRAINING, AFTER)


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--by", "account"], 1, "at most 250 groups"),
        (["--max-psi", "nan"], 2, "a PSI is 0 or more"),
        (["--max-psi", 1, "--exempt", "spent"], 2, "not among the model's features"),
        (["-Dinput.where=spend > 999"], 1, "no row to compare"),
    ],
)
def test_mistakes_are_refused(folder, arguments, status, said):
    assert said in drift(folder, *arguments, status=status).stderr


def test_a_model_without_a_score_is_refused():
    refused = guagua("drift", STORED / "kmeans.safetensors", "-i", STORED / "customers.csv", status=2)
    assert "gives no score for a label" in refused.stderr
