"""A job says once what it has assumed or found odd: in Python, in the terminal and in `guagua check`."""

import re

import numpy as np
import pandas as pd
import pytest

import guagua_py as gg
from tests.support import ROOT, defined, guagua, run_here, write_frame, write_rows

BAYES = f"{ROOT}/examples/naive_bayes.py:NaiveBayes"


def loans(count=400, **columns):
    random = np.random.default_rng(0)
    base = {"y": np.arange(count) % 2, "amount": random.normal(50, 9, count).round(2)}
    return pd.DataFrame(base | {"plan": random.choice(["basic", "plus"], count)} | columns)


@pytest.fixture
def said(tmp_path, caplog):
    """Return the notices of training, and what `check` prints for the same job."""

    def run(frame, **settings):
        path = write_frame(tmp_path / "rows.csv", frame)
        settings = {"input__label": "y", "iterations": 1} | settings
        settings = {key: value for key, value in settings.items() if value is not None}
        caplog.clear()
        run_here(path, **settings)
        notices = [message for message in caplog.messages if "NumPy" not in message]
        checked = guagua("check", "-i", path, *defined(**settings))
        return notices, checked.stderr + checked.stdout

    return run


def assert_said_once(outcome, words):
    notices, checked = outcome
    assert [words in notice for notice in notices] == [True]
    assert checked.count(words) == 1


def test_a_plain_job_has_no_notice(said):
    random = np.random.default_rng(1)
    incomes = random.permutation(200_000)[:400]
    notices, checked = said(loans(income=incomes, created_at=1_700_000_000 + incomes * 100))
    assert notices == []
    assert "positive label is '1'" in checked


def test_a_label_that_was_not_named_is_said_before_the_rows_are_read(said, tmp_path):
    frame = loans(loan_id=np.arange(400) + 1000)[["loan_id", "amount", "y"]]
    assert_said_once(said(frame, input__label=None), "the label is column 0 ('loan_id')")
    printed = guagua("run", "-i", tmp_path / "rows.csv", "-Diterations=1", "-o", tmp_path / "out").stderr
    assert printed.startswith("note: the label is column 0 ('loan_id')")
    assert printed.count("the label is") == 1


def test_the_positive_label_is_said_unless_it_was_named(said):
    frame = loans(y=["default", "repaid"] * 200)
    words = "score is the probability of 'repaid'; for the other label, set input.positive=default"
    assert_said_once(said(frame), words)
    notices, checked = said(frame, input__positive="default")
    assert notices == []
    assert "the positive label is 'default'" in checked


def test_check_shows_the_columns_and_refuses_a_positive_label_that_is_not_there(tmp_path):
    path = write_frame(tmp_path / "rows.csv", loans())
    finished = guagua("check", "-i", path, "-Dinput.positive=yes", status=2)
    assert "amount" in finished.stdout
    assert "input.positive names 'yes'" in finished.stderr


@pytest.mark.parametrize("name", ["account_number", "AcctNo", "card"])
def test_a_feature_that_may_be_an_id_is_pointed_out(said, name):
    frame = loans(**{name: 10**7 + np.random.default_rng(1).permutation(10**5)[:400]})
    assert_said_once(said(frame), f"may be an id, but is taken as a feature: '{name}'")
    assert said(frame, input__features="*")[0] == []


@pytest.mark.parametrize("features", [None, "*"])
def test_a_feature_that_became_the_weight_is_pointed_out(said, features):
    outcome = said(loans(), input__weight="amount", input__features=features)
    assert_said_once(outcome, "column 1 ('amount') is input.weight, so it is not a feature")
    assert said(loans(), input__weight="amount", input__ignore="amount")[0] == []
    assert said(loans(sample_weight=2), input__weight="sample_weight")[0] == []


def test_an_empty_test_set_is_explained(said, tmp_path):
    one_group = said(loans(shop="a"), input__split_by="shop", input__test_fraction=0.001)
    assert_said_once(one_group, "the test set is empty, so there are no test metrics: input.split_by")
    test = write_frame(tmp_path / "test.csv", loans(amount=-1))
    assert_said_once(
        said(loans(), input__test_paths=test, input__where="amount > 0"), "input.test_paths has no"
    )
    assert said(loans(), input__test_fraction=0)[0] == []


@pytest.mark.parametrize("subset", ["test", "validation"])
def test_held_out_rows_of_unseen_categories_are_pointed_out(said, tmp_path, subset):
    other = write_frame(tmp_path / "other.csv", loans(plan=["B", "B", "P", "PLUS"] * 100))
    outcome = said(loans(), **{f"input__{subset}_paths": other})
    assert_said_once(outcome, f"most {subset} rows hold categories that are rare or unseen in training")
    assert "75% in 'plan' (such as 'B')" in outcome[0][0]


def test_a_long_tail_of_rare_categories_is_no_surprise_in_the_test_rows(said):
    shops = [f"shop {n % 20}" for n in range(400)]
    assert said(loans(shop=shops), input__max_categories=8)[0] == []


def test_rows_that_a_warm_start_has_no_weights_for_are_pointed_out(said, tmp_path):
    run_here(write_frame(tmp_path / "old.csv", loans()), iterations=1, output=tmp_path / "old")
    outcome = said(loans(plan=["B", "B", "B", "P"] * 100), model__init=tmp_path / "old")
    assert_said_once(outcome, "that model.init does not know: 100% in 'plan' (such as 'B')")
    assert said(loans(), model__init=tmp_path / "old")[0] == []


def test_many_empty_columns_are_one_line(said, tmp_path):
    frame = pd.concat([loans(60), pd.DataFrame({f"e{n}": [None] * 60 for n in range(1200)})], axis=1)
    (notice,), checked = said(frame, output=tmp_path / "out")
    assert re.fullmatch(r"1,200 columns \('e0', .*\) are left out, each because it has no values", notice)
    assert checked.count("no values") == 1
    assert "e0 and the next 1,199" in checked
    guagua("report", tmp_path / "out")
    assert (tmp_path / "out/report.html").read_text().count("no values") == 1


def test_a_header_is_found_beside_many_empty_columns(tmp_path):
    rows = [["Loans", ""], ["y", "x"], *([n % 2, n / 7] for n in range(40))]
    path = write_rows(tmp_path / "rows.csv", [row + [""] * 30 for row in rows])
    summary = run_here(path, iterations=1).summary
    assert (summary["label"], summary["title_lines"], summary["rows"]["read"]) == ("y", 1, 40)


@pytest.mark.parametrize(("bad_rows", "is_loud"), [(4, False), (316, True)])
def test_a_large_share_of_skipped_rows_is_loud(said, bad_rows, is_loud):
    frame = loans(w=[1] * (400 - bad_rows) + [-1] * bad_rows)
    (notice,), checked = said(frame, input__weight="w", input__bad_rows="skip", input__max_bad_share=0.79)
    assert notice.startswith(
        "WARNING: skipped 316 bad rows (79% of 400)" if is_loud else "skipped 4 bad rows;"
    )
    assert ("\nWARNING: 316 of the sample's 400 rows are bad (79%)" in checked) == is_loud


def test_max_bad_share_fails_training_and_scoring(tmp_path):
    rows = write_frame(tmp_path / "rows.csv", loans(amount=[*range(392), *["inf"] * 8]))
    limit = defined(input__bad_rows="skip", input__max_bad_share=0.01)
    fault = r"8 rows are bad \(2% of 400\), and input.max_bad_share allows 1%; the first is .*rows.csv:394"
    with pytest.raises(gg.DataError, match=fault):
        run_here(rows, input__bad_rows="skip", input__max_bad_share=0.01)
    assert "more than input.max_bad_share allows" in guagua("check", "-i", rows, *limit).stdout
    run_here(write_frame(tmp_path / "sound.csv", loans()), iterations=1, output=tmp_path / "model")
    assert re.search(fault, guagua("evaluate", tmp_path / "model", "-i", rows, *limit, status=1).stderr)
    scores = tmp_path / "scores.csv"
    assert re.search(
        fault, guagua("predict", tmp_path / "model", "-i", rows, "-o", scores, *limit, status=1).stderr
    )
    assert not scores.exists()


def test_a_misspelt_metric_of_a_users_program_gets_the_right_names(tmp_path):
    path = write_frame(tmp_path / "rows.csv", loans())
    checked = guagua("check", "-i", path, *defined(program=BAYES, stop__metric="auk")).stdout
    assert re.search(r"WARNING: stop.metric is 'auk'.* pr_auc, .*did you mean auc\?", checked)
    with pytest.raises(gg.ConfigError, match=r" pr_auc, .*did you mean auc\?"):
        run_here(path, program=BAYES, stop__metric="auk")


def test_the_report_names_the_iteration_that_early_stopping_saved(tmp_path):
    path = write_frame(tmp_path / "rows.csv", loans())
    best = run_here(path, stop__patience=2, output=tmp_path / "out").summary["best"]
    guagua("report", tmp_path / "out")
    text = f"saved the model of iteration {best['iteration']}, which had the best validation error"
    assert text in (tmp_path / "out/report.html").read_text()
