"""The settings decide which rows are used, in which subset, and how much they count."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from guagua_py.data.rows.where_filter import Condition
from guagua_py.errors import ConfigError, DataError
from tests.support import customers, held_out, train, write_frame, write_rows

FRAME = customers(900)


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("rows") / "rows.csv", FRAME)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("spend > 50.01", FRAME.spend > 50.01),
        ("NOT spend <= 40 AND region = 'North'", (FRAME.spend > 40) & (FRAME.region == "north")),
        (
            "plan in ('plus', \"pro max\") or `spend` is null",
            FRAME.plan.isin(["Plus", "pro max"]) | FRAME.spend.isna(),
        ),
        (
            "plan not in ('basic') and (spend <> -1)",
            FRAME.plan.isin(["Plus", "pro max"]) & FRAME.spend.notna(),
        ),
        ("joined >= '2025-03-01'", FRAME.joined >= "2025-03-01"),
    ],
    ids=range(5),
)
def test_where_trains_on_the_rows_that_pandas_selects(tmp_path, rows, where, expected):
    summary, model = train(rows, input__label="churn", input__where=where)
    assert (summary["rows"]["read"], summary["rows"]["filtered"]) == (900, (~expected).sum())
    assert (
        model.weights.tobytes()
        == train(write_frame(tmp_path / "a.csv", FRAME[expected]), input__label="churn")[1].weights.tobytes()
    )


@pytest.mark.parametrize(
    "where",
    [
        "__import__('os').getpid() > 0",
        "a > b",
        "dt > 2026-10-10",
        "dt > '01/02/2026'",
        "a > 1 # b",
        "a",
        "(" * 500,
        "not " * 9000 + "a > 1",
    ],
    ids=lambda text: text[:12],
)
def test_anything_but_comparisons_with_constants_is_refused(where):
    with pytest.raises(ConfigError, match=r"input\.where is .*write it like"):
        Condition(where)


def test_hive_folders_are_columns_that_prune_but_are_no_features(tmp_path):
    for n, day in enumerate(["2026-01-01", "2026-01-02", "__HIVE_DEFAULT_PARTITION__"]):
        for region, part in FRAME[n * 300 : n * 300 + 300].groupby("region"):
            write_frame(tmp_path / f"dt={day}/region={region}/000000_0", part.drop(columns="region"))
    (tmp_path / "dt=2025-12-31/region=north").mkdir(parents=True)
    (tmp_path / "dt=2025-12-31/region=north/000000_0").write_bytes(b"\xff never opened")
    settings = {"input__label": "churn", "input__where": "dt >= '2026-01-01' or dt is null"}
    summary, model = train(tmp_path, **settings)
    assert (summary["rows"]["read"], model.features) == (900, ["plan", "spend", "joined"])
    model = train(tmp_path, **settings, input__features=["spend", "region"])[1]
    assert sorted(model.schema.categories[0]) == [["north"], ["south"]]


def test_split_by_keeps_an_account_in_one_subset(tmp_path):
    # Each account has 2^n rows, so the count of test rows spells out which accounts they are from.
    def test_rows(accounts, **settings):
        table = [["y", "account", "x"], *([n % 2, name, n % 7] for n, name in enumerate(accounts))]
        summary, model = train(
            write_rows(tmp_path / "a.csv", table),
            input__split_by="account",
            input__test_fraction=0.5,
            **settings,
        )
        assert model.features == ["x"]
        return summary["rows"]["test"]

    accounts = np.repeat([f"k{n}" for n in range(8)], 100 * 2 ** np.arange(8))
    found = test_rows(accounts)
    assert found % 100 == 0 < found < len(accounts)
    assert (
        test_rows(np.random.default_rng(0).permutation(np.char.upper(accounts)), input__shard_bytes=20_000)
        == found
    )


def test_a_weight_counts_like_repeated_rows(tmp_path):
    frame = FRAME[["spend", "churn"]].fillna(50).assign(w=np.resize([0, 1, 3], 900))
    settings = {
        "input__label": "churn",
        "input__test_fraction": 0,
        "input__standardize": False,
        "model__l2": 0,
    }
    settings |= {"update__rule": "sgd", "update__rate": 1e-4, "model__dtype": "float64"}
    weighted = train(write_frame(tmp_path / "a.csv", frame), input__weight="w", **settings)
    repeated = train(
        write_frame(tmp_path / "b.csv", frame.loc[frame.index.repeat(frame.w)]), input__ignore="w", **settings
    )
    np.testing.assert_allclose(weighted[1].weights, repeated[1].weights, atol=1e-12)
    assert weighted[0]["train_error"] == pytest.approx(repeated[0]["train_error"])
    with pytest.raises(DataError, match=r"c\.csv:2: the weight in column 2"):
        train(write_frame(tmp_path / "c.csv", frame.assign(w=-1)), input__weight="w", **settings)


@pytest.mark.parametrize("sample", [0.1, {"0": 0.1}, "0:0.1"])
def test_sampling_keeps_scores_calibrated_and_the_test_rows_whole(tmp_path, sample):
    random = np.random.default_rng(0)
    x = random.normal(size=40_000).round(3)
    y = (random.random(40_000) < 1 / (1 + np.exp(4 - 1.5 * x))).astype(int)
    summary, model = train(
        write_frame(tmp_path / "a.csv", pd.DataFrame({"y": y, "x": x})), input__sample=sample, iterations=60
    )
    test, counts, scores = held_out(40_000), summary["rows"], model.predict_proba(x[:, None])[:, 1]
    assert (counts["test"], counts["train"] + counts["sampled_out"]) == (test.sum(), (~test).sum())
    assert counts["train"] == pytest.approx(y[~test].sum() + 0.1 * (1 - y[~test]).sum(), rel=0.05)
    assert scores.mean() == pytest.approx(y.mean(), rel=0.08)
    assert summary["test_error"] == pytest.approx(log_loss(y[test], scores[test]), rel=1e-4)


def test_test_paths_replace_the_split_and_may_be_saved_differently(tmp_path, rows):
    later = customers(200, seed=1)
    write_frame(
        tmp_path / "test.txt", later[later.columns[::-1]], sep=";", decimal=",", date_format="%d.%m.%Y"
    )
    summary, model = train(rows, input__label="churn", input__test_paths=tmp_path / "test.txt")
    assert (summary["rows"]["train"], summary["rows"]["test"]) == (900, 200)
    assert summary["test_error"] == pytest.approx(log_loss(later.churn, model.predict_proba(later)), rel=1e-5)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("maybe", "training had 'no', 'yes'"),
        ("yes.", r"a final dot; set input\.label_map=yes\.:yes"),
        ("YES", "letter case"),
    ],
)
def test_a_label_never_seen_in_training_is_named(tmp_path, rows, label, message):
    later = FRAME[:50].copy()
    later.loc[7, "churn"] = label
    settings = {"input__label": "churn", "input__test_paths": write_frame(tmp_path / "test.csv", later)}
    with pytest.raises(
        DataError, match=rf"test\.csv:9: the label '{label}' was never seen in training: .*{message}"
    ):
        train(rows, **settings)
    assert train(rows, **settings, input__label_map={label: "yes"})[0]["rows"]["test"] == 50


def test_skipped_rows_are_counted_listed_and_leave_no_trace(tmp_path):
    good = [f"{n % 2},{n % 13},{n % 5}" for n in range(3000)]
    bad = {5: "1,2", 900: '1,"2,3', 901: "1,oops,1", 2000: ",1,1", 2001: "what,1,1", 2500: "1,inf,nope"}
    lines = list(good)
    for at, line in bad.items():
        lines.insert(at, line)
    summary, model = train(write_rows(tmp_path / "a.csv", [[line] for line in lines]), input__bad_rows="skip")
    assert (summary["rows"]["read"], summary["rows"]["skipped"]) == (3006, 6)
    assert [example.split(":")[1] for example in summary["skipped_rows"]] == [str(at + 1) for at in bad]
    assert summary["skipped_rows"][1].endswith(": a quote is not closed on this line")
    assert not any("input." in example for example in summary["skipped_rows"])
    assert (
        model.weights.tobytes()
        == train(write_rows(tmp_path / "b.csv", [[line] for line in good]))[1].weights.tobytes()
    )
