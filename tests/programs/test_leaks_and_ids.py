"""Training and `check` ask about a column that gives the label away, and about numeric ids."""

import numpy as np
import pandas as pd
import pytest

from guagua_py.data.stats import row_sample
from tests.support import SHARED, defined, guagua, run_here, write_frame

ROWS = 1200


def honest_table(rows=ROWS, rate=0.3):
    random = np.random.default_rng(0)
    label = random.random(rows) < rate
    return pd.DataFrame(
        {
            "label": label.astype(int),
            "strong": (random.normal(size=rows) + 3 * label).round(4),
            "cents": random.lognormal(16, 1, rows).astype(int),
            "town": random.integers(0, rows, rows).astype(str).astype(object) + "ville",
        }
    )


@pytest.fixture
def questions(tmp_path, caplog):
    def of(table, **settings):
        caplog.clear()
        run_here(write_frame(tmp_path / "rows.csv", table), **{"iterations": 1} | settings)
        return [line for line in caplog.messages if "label away" in line or "be an id" in line]

    return of


def test_a_strong_column_large_amounts_and_rare_categories_raise_no_question(questions):
    assert questions(honest_table()) == []


@pytest.mark.parametrize(
    "leak",
    [
        lambda table: np.where(table.label, np.where(table.strong > 3, "cancelled", "no-show"), "left"),
        lambda table: table.label * table.cents,
        lambda table: table.cents.where(table.label == 1),
        lambda table: table.label + table.cents / table.cents.max() * 0.9,
    ],
    ids=["category", "zero or an amount", "missing or an amount", "threshold"],
)
@pytest.mark.parametrize("rate", [0.04, 0.3])
def test_a_leak_is_named_with_the_remedy(questions, leak, rate):
    table = honest_table(rate=rate).assign(after=leak)
    (question,) = questions(table)
    assert question.startswith("WARNING: 'after' alone")
    assert question.endswith("input.ignore=after")


@pytest.mark.parametrize(
    "settings", [{"program": "gbdt"}, {"program": "logistic", "search__folds": 2}], ids=["trees", "search"]
)
def test_every_supervised_job_asks_once_and_the_remedy_ends_it(questions, settings):
    table = honest_table().assign(after=lambda table: 1 - table.label)
    assert len(questions(table, **settings)) == 1
    assert questions(table, input__ignore="after", **settings) == []


def test_a_quantity_and_many_classes_have_leaks_too(questions):
    table = honest_table()
    amounts = table.assign(label=table.cents / 100 * 1.2)
    assert "input.ignore=cents" in questions(amounts)[0]
    grades = table.assign(label=pd.qcut(table.strong, 5, labels=list("abcde")))
    assert "input.ignore=strong" in questions(grades)[0]


def test_a_tiny_table_proves_nothing(questions):
    assert questions(honest_table(300).assign(after=lambda table: table.label)) == []


def test_shuffled_row_numbers_are_asked_about_unless_the_user_has_named_them(questions):
    table = honest_table().assign(entry=np.random.default_rng(1).permutation(ROWS))
    (question,) = questions(table)
    assert question.endswith("input.ignore=entry")
    assert questions(table, input__continuous="entry") == []


def test_an_id_that_the_first_rows_show_is_mentioned_once(questions):
    table = honest_table().assign(account_no=np.random.default_rng(1).permutation(ROWS))
    assert len(questions(table)) == 1


def test_check_asks_too(tmp_path):
    table = honest_table().assign(after=lambda table: table.label, entry=np.arange(ROWS) * 7)
    printed = guagua("check", "-i", write_frame(tmp_path / "rows.csv", table)).stdout
    assert "input.ignore=after" in printed
    assert "input.ignore=entry" in printed


def test_looking_for_leaks_changes_no_byte_of_the_model(tmp_path, monkeypatch):
    path = write_frame(tmp_path / "rows.csv", honest_table())
    settings = {"iterations": 2, "model__dropout": 0.2}
    run_here(path, output=tmp_path / "with", **settings)
    monkeypatch.setattr(row_sample, "FEWEST_ROWS", ROWS + 1)
    run_here(path, output=tmp_path / "without", **settings)
    with_sample, without = (tmp_path / name / "model.safetensors" for name in ("with", "without"))
    assert with_sample.read_bytes() == without.read_bytes()


@pytest.mark.skipif(not (SHARED / "data").is_dir(), reason="the public data is not in ../shared")
def test_the_hotels_status_is_a_leak_and_a_mushrooms_odour_is_not(questions):
    hotels = SHARED / "data/hotel-bookings"
    printed = guagua("check", "-i", hotels, *defined(input__label="is_canceled")).stdout
    assert "WARNING: 'reservation_status' alone" in printed

    lines = (SHARED / "data/agaricus/agaricus.txt.train").read_text().splitlines()
    mushrooms = pd.DataFrame([line.replace(":1", "x").split() for line in lines]).add_prefix("trait_")
    assert (mushrooms.groupby("trait_5").trait_0.nunique() == 1).sum() == 8  # all odours but none decide it
    assert questions(mushrooms) == []
