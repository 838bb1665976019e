"""Columns are typed as categories, dates, numbers or ids."""

import numpy as np
import pandas as pd
import pytest

from guagua_py.data.cells.dates import parse_date
from guagua_py.data.stats import categories
from guagua_py.errors import DataError
from tests.support import customers, train, write_frame, write_rows

FRAME = customers(900)


def train_on(folder, frame, write=None, **settings):
    return train(
        write_frame(folder / "rows.csv", frame, **write or {}), **{"input__label": "churn"} | settings
    )


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return train_on(tmp_path_factory.mktemp("clean"), FRAME)[1]


def test_every_kind_of_column_is_learned_from_and_the_id_is_left_out(tmp_path, caplog):
    summary, model = train_on(tmp_path, FRAME, iterations=60)
    kinds = {column.name: column.kind for column in model.schema.columns if column.role == "feature"}
    assert kinds == {"plan": "category", "spend": "number", "joined": "date", "region": "category"}
    assert "column 0 ('account') is left out: it looks like an id" in caplog.text
    assert summary["missing"] == {name: FRAME[name].isna().sum() for name in ("spend", "plan")}
    assert summary["test"]["auc"] > 0.93


def test_categories_agree_across_shards_that_each_see_one(tmp_path):
    by_plan = FRAME.sort_values("plan")
    whole, sharded = (train_on(tmp_path, by_plan, input__shard_bytes=size)[1] for size in (None, 2000))
    assert whole.schema.categories == sharded.schema.categories
    assert whole.schema.categories[0] == [["basic"], ["Plus"], ["pro max"], [""]]
    np.testing.assert_allclose(whole.weights, sharded.weights, atol=1e-6)


def test_rare_and_unseen_values_share_other_and_spelling_does_not_matter(tmp_path):
    frame = FRAME.copy()
    frame.loc[3, "plan"], frame.loc[4:9, "plan"] = "once", " PLUS"
    model = train_on(tmp_path, frame)[1]
    rows = pd.concat([FRAME[:1]] * 6).assign(plan=["once", "never", "Plus", "plus ", None, "NA"])
    rare, unseen, plus, respelled, absent, word = model.predict_proba(rows)[:, 1]
    assert rare == unseen != plus == respelled != absent == word


def test_categories_can_be_limited_and_declared(tmp_path):
    frame = FRAME.assign(zip=np.resize(["01067", "1067.0", "80331"], 900))
    schema = train_on(tmp_path, frame, input__max_categories=2, input__categorical="zip")[1].schema
    assert [len(column) for column in schema.categories] == [2, 2, 2]
    assert all(len(spellings) == 1 for spellings in schema.categories[2])


def test_counting_keeps_few_values_and_the_common_ones():
    counts = {}
    for block in range(50):
        counts = categories.merge_counts(
            counts, {f"{block}-{n}": 1 for n in range(1000)} | {"common": 5}, 100
        )
        assert len(counts) <= 4000
    assert counts["common"] == 250


def test_numeric_ids_are_left_out_unless_asked_for(tmp_path):
    frame = FRAME.assign(
        LoanId=np.random.default_rng(0).permutation(900) * 7, n=np.arange(900), cents=np.arange(900) * 3
    )
    assert train_on(tmp_path, frame)[1].features == ["plan", "spend", "joined", "region", "cents"]
    assert train_on(tmp_path, frame, input__features=["n", "s*"])[1].features == ["spend", "n"]
    assert train_on(tmp_path, frame, input__ignore=["*EN*", "p?an"])[1].features == ["joined", "region"]


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%-m/%-d/%y",
        "%d.%m.%Y",
        "%d-%b-%y",
        "%B %-d, %Y",
        "%a, %d %b %Y",
        "%Y%m%d",
        "%Y-%m-%dT00:00:00Z",
        "%m/%d/%Y 12:00 AM",
        "%Y-%m-%d 02:00:00+02:00",
    ],
)
def test_dates_give_the_same_weights_in_any_format(tmp_path, clean, date_format):
    assert (
        train_on(tmp_path, FRAME, {"date_format": date_format})[1].weights.tobytes()
        == clean.weights.tobytes()
    )


def test_ambiguous_dates_ask_and_are_then_read_as_told(tmp_path, caplog):
    early = FRAME[FRAME.joined.dt.day <= 12]
    with pytest.raises(DataError, match=r"column 3 \('joined'\).*set input\.date_order to dmy or mdy"):
        train_on(tmp_path, early, {"date_format": "%d/%m/%Y"})
    told = train_on(tmp_path, early, {"date_format": "%d/%m/%Y"}, input__date_order="dmy")[1]
    assert told.weights.tobytes() == train_on(tmp_path, early)[1].weights.tobytes()
    as_text = early.assign(joined=early.joined.dt.strftime("%d/%m/%Y"))
    np.testing.assert_array_equal(told.predict_proba(as_text), told.predict_proba(early))
    assert "taken as dmy, as in training" in caplog.text


def test_short_years_that_land_far_ahead_bring_a_notice(tmp_path, caplog):
    train_on(tmp_path, FRAME, {"date_format": "%d-%b-%y"})
    assert "four digits" not in caplog.text
    train_on(
        tmp_path, FRAME.assign(joined=FRAME.joined - pd.DateOffset(years=70)), {"date_format": "%d-%b-%y"}
    )
    assert "which is read as 205" in caplog.text


def test_a_date_in_the_other_order_is_a_bad_row(tmp_path):
    frame = FRAME.assign(joined=FRAME.joined.dt.strftime("%d/%m/%Y"))
    frame.loc[700, "joined"] = "01/31/2025"
    with pytest.raises(DataError, match=r"rows\.csv:702: column 3 .* '01/31/2025'"):
        train_on(tmp_path, frame)


def test_dates_are_days_since_1970_and_other_text_is_not():
    assert [parse_date(cell) for cell in ("1970-01-02", "2 Jan 1970 6:00 pm", "1970-01-01T00:00-12:00")] == [
        1,
        1.75,
        0.5,
    ]
    assert np.isnan(
        [parse_date(cell, "dmy") for cell in ("1.2.10", "2026-02-30", "10 20 30", "May", "12345678")]
    ).all()


def test_a_column_that_is_mostly_an_unknown_word_for_missing_does_not_become_a_category(tmp_path):
    frame = FRAME.assign(spend=FRAME.spend.astype(object).where(np.arange(900) % 4 == 0, "-"))
    with pytest.raises(DataError, match=r"rows\.csv:3: column 2 .* '-'.*input\.missing"):
        train_on(tmp_path, frame)


def test_numbers_that_start_late_do_not_become_categories(tmp_path):
    path = write_rows(tmp_path / "a.csv", [[n % 2, n % 3, "-" if n < 1500 else n % 40] for n in range(3000)])
    with pytest.raises(DataError, match="column 2 starts with '-' and goes on with numbers"):
        train(path)
    assert train(path, input__missing="-")[0]["missing"] == {"column_2": 1500}
    assert len(train(path, input__categorical=2)[1].schema.categories[0]) == 41


@pytest.mark.parametrize("header", [[], [["answer", "colour", "size"]]], ids=len)
def test_a_table_of_words_alone_finds_its_header(tmp_path, header):
    rows = [[["yes", "no"][n % 2], ["dark red", "light blue"][n % 2], "sml"[n % 3]] for n in range(60)]
    summary, model = train(write_rows(tmp_path / "a.csv", header + rows))
    assert (summary["rows"]["read"], model.schema.named, len(model.features)) == (60, bool(header), 2)
