"""`input.test_where` and `input.validation_where` hold out the rows that they match."""

import json

import numpy as np
import pytest
from sklearn.metrics import log_loss

import guagua_py as gg
from guagua_py.errors import ConfigError, DataError
from tests.support import customers, defined, guagua, held_out, sparse_rows, train, write_frame

FRAME = customers(900)
LATE = "joined >= '2025-06-01'"
IS_LATE = FRAME.joined >= "2025-06-01"


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("rows") / "rows.csv", FRAME)


def counts(summary):
    return [summary["rows"].get(subset, 0) for subset in ("train", "validation", "test")]


@pytest.mark.parametrize("ignored", [[], ["joined", "spend"]], ids=["features", "ignored"])
def test_filters_give_the_model_and_errors_of_files_that_pandas_split(tmp_path, rows, ignored):
    is_validation = (FRAME.spend > 60) & ~IS_LATE
    assert ((FRAME.spend > 60) & IS_LATE).any()
    assert (FRAME.spend.isna() & ~IS_LATE).any()
    settings = {"input__label": "churn", "input__ignore": ignored}
    summary, model = train(rows, input__test_where=LATE, input__validation_where="spend > 60", **settings)
    expected, by_files = train(
        write_frame(tmp_path / "train.csv", FRAME[~IS_LATE & ~is_validation]),
        input__validation_paths=write_frame(tmp_path / "validation.csv", FRAME[is_validation]),
        input__test_paths=write_frame(tmp_path / "test.csv", FRAME[IS_LATE]),
        **settings,
    )
    assert counts(summary) == counts(expected)
    np.testing.assert_allclose(model.predict_proba(FRAME), by_files.predict_proba(FRAME), atol=1e-5)
    for subset, own in (("test", FRAME[IS_LATE]), ("validation", FRAME[is_validation])):
        assert summary[f"{subset}_error"] == pytest.approx(
            log_loss(own.churn, model.predict_proba(own)), 1e-5
        )


def test_the_other_subset_is_drawn_from_the_rows_that_a_filter_leaves(rows):
    drawn = (held_out(900) & ~IS_LATE).sum()
    late, rest = IS_LATE.sum(), (~IS_LATE).sum() - drawn
    summary, _ = train(rows, input__label="churn", input__validation_where=LATE)
    assert counts(summary) == [rest, late, drawn]
    summary, _ = train(rows, input__label="churn", input__test_where=LATE, input__validation_fraction=0.2)
    assert counts(summary) == [rest, drawn, late]


def test_a_filter_sees_partition_folders_and_only_the_rows_that_where_keeps(tmp_path):
    for n, month in enumerate(["2026-01-01", "2026-02-01", "__HIVE_DEFAULT_PARTITION__"]):
        write_frame(tmp_path / f"dt={month}/part", FRAME[n * 300 : n * 300 + 300])
    summary, _ = train(
        tmp_path, input__label="churn", input__where="region = 'north'", input__test_where="dt > '2026-01-15'"
    )
    is_north = FRAME.region == "north"
    test_rows = is_north[300:600].sum()
    assert counts(summary) == [is_north.sum() - test_rows, 0, test_rows]


def test_workers_spilling_and_the_cache_change_neither_the_subsets_nor_the_bytes(rows):
    def run(where, **settings):
        source = {"paths": rows, "label": "churn", "shard_bytes": 15_000, "test_where": where}
        return gg.run(program="gbdt", iterations=3, input=source, **settings)

    first = run(LATE, cluster={"workers": 1})
    again = run(LATE, cluster={"workers": 2}, memory={"limit": 0})
    assert again.summary["cached_shards"] == again.summary["shards"] > 1
    assert (again.model.to_bytes(), counts(again.summary)) == (first.model.to_bytes(), counts(first.summary))
    assert run(f"not {LATE}").summary["rows"]["test"] == (~IS_LATE).sum()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"test_where": LATE, "test_fraction": 0.3}, "input.test_where and input.test_fraction both"),
        ({"validation_where": LATE, "validation_fraction": 0.1}, "_where and input.validation_fraction both"),
        ({"test_where": "joined >"}, "input.test_where is 'joined >': it cannot be parsed"),
        ({"validation_where": "joned > 1"}, "input.validation_where: .* no column 'joned'; did you mean"),
        ({"test_where": "spend > 1000"}, "input.test_where is 'spend > 1000', which matches no row;"),
        ({"test_where": LATE, "validation_where": LATE}, "validation_where .* no row beside the test rows"),
        ({"test_where": "region is not null"}, "input.test_where holds out .* none is left for training"),
        ({"test_where": LATE, "validation_where": f"not {LATE}"}, "_where hold out .* none is left"),
        ({"test_where": "region > 1"}, r"rows.csv:2: column 4 \('region'\) holds .* not a number"),
    ],
    ids=range(9),
)
def test_filters_that_cannot_split_the_rows_are_refused_by_name(rows, settings, message):
    with pytest.raises((ConfigError, DataError), match=message):
        train(rows, input={"label": "churn", **settings})


def test_a_filter_is_refused_beside_files_of_its_subset_and_for_libsvm(tmp_path, rows):
    other = write_frame(tmp_path / "other.csv", FRAME[:9])
    with pytest.raises(ConfigError, match=r"input\.test_where and input\.test_paths both"):
        train(rows, input__label="churn", input__test_where=LATE, input__test_paths=other)
    with pytest.raises(ConfigError, match=r"input\.test_where needs columns, and LIBSVM"):
        train(sparse_rows(tmp_path, 50), input__test_where="label = 1")


def test_validation_files_need_not_have_the_column_of_the_test_filter(tmp_path, rows):
    other = write_frame(tmp_path / "other.csv", FRAME[:50].drop(columns="joined"))
    source = {"label": "churn", "ignore": ["joined"], "test_where": LATE, "validation_paths": other}
    assert counts(train(rows, input=source)[0]) == [(~IS_LATE).sum(), 50, IS_LATE.sum()]


@pytest.mark.parametrize(("where", "may_tear"), [(LATE, True), ("Account < 'a-000100'", False)])
def test_a_filter_that_may_tear_groups_says_so(rows, caplog, where, may_tear):
    train(rows, input__label="churn", input__split_by="account", input__test_where=where)
    assert ("one 'account' may have rows both in training and held out" in caplog.text) == may_tear


def test_check_counts_the_rows_of_each_filter(rows):
    settings = defined(input__label="churn", input__test_where=LATE, input__validation_where="spend > 1000")
    shown = guagua("check", "-i", rows, *settings).stdout
    assert f"input.test_where holds out {IS_LATE.sum()} of the sample's 900 rows" in shown
    assert "in the sample, input.validation_where is 'spend > 1000', which matches no row" in shown


def test_the_saved_model_scores_all_rows_also_without_the_filters_column(tmp_path, rows):
    model = tmp_path / "model"
    summary, _ = train(rows, input={"label": "churn", "ignore": ["joined"], "test_where": LATE}, output=model)
    new_rows = write_frame(tmp_path / "new.csv", FRAME.drop(columns="joined"))
    assert len(guagua("predict", model, "-i", new_rows).stdout.splitlines()) == 1 + 900
    whole = guagua("evaluate", model, "-i", rows, "--json", *defined(input__test_where=LATE))
    assert json.loads(whole.stdout)["rows"]["scored"] == 900
    assert "input.test_where acts only in training" in whole.stderr
    late = guagua("evaluate", model, "-i", rows, "--json", *defined(input__where=LATE))
    assert json.loads(late.stdout)["auc"] == pytest.approx(summary["test"]["auc"])
