"""`guagua stats` gives the figures that pandas gives on the same bins."""

import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from scipy.stats.contingency import association

import guagua_py as gg
from guagua_py.analysis.stats import correlation
from tests.support import customers, defined, guagua, sparse_rows, write_frame

ROWS = 3000
SETTINGS = {"label": "churn", "positive": "yes", "weight": "weight", "special": {"months": [-999]}}


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(1)
    table = customers(ROWS)
    return table.assign(
        months=np.where(random.random(ROWS) < 0.1, -999, random.integers(0, 240, ROWS)),
        refund=np.where(random.random(ROWS) < 0.95, 0, table.spend.fillna(1).abs()),
        cost=(1e8 - 3 * table.spend + random.normal(0, 30, ROWS)).round(1),
        weight=random.integers(1, 5, ROWS) / 2,
        entry=random.permutation(ROWS),
        closed=table.churn.map({"yes": "closed", "no": "open"}),
    )


@pytest.fixture(scope="module")
def path(table, tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("stats") / "rows.csv", table)


@pytest.fixture(scope="module")
def found(path):
    return gg.stats(input={"paths": path, "shard_bytes": 50_000, **SETTINGS}, by="joined")


def bins_of(values, bins):
    """Return each row's place among the bins, from their published bounds alone."""
    places = pd.Series(-1, values.index)
    as_bound = pd.Timestamp if values.dtype.kind == "M" else float
    in_turn = sorted(enumerate(bins), key=lambda each: each[1]["kind"] != "other")
    for place, each in in_turn:
        holds = values.isna() if each["kind"] == "missing" else values.notna()
        if "values" in each:
            holds &= values.isin(each["values"])
        if each.get("above") is not None:
            holds &= values > as_bound(each["above"])
        if each.get("up_to") is not None:
            holds &= values <= as_bound(each["up_to"])
        places[holds] = place
    return places


def weights_by(table, places, groups):
    return pd.crosstab(places, groups, table.weight, aggfunc="sum").fillna(0)


@pytest.mark.parametrize("name", ["plan", "spend", "joined", "region", "months", "refund", "cost"])
def test_iv_ks_and_psi_are_the_textbook_formulas_on_the_published_bins(table, found, name):
    column = found.summary["columns"][name]
    bins = pd.DataFrame(column["bins"])
    places = bins_of(table[name], column["bins"])
    assert list(bins.rows) == list(places.value_counts().sort_index())
    assert list(bins.positives) == list((table.churn == "yes").groupby(places).sum())
    assert column["missing"] == table[name].isna().mean()
    assert column["distinct"] == table[name].nunique()

    weights = weights_by(table, places, table.churn)
    assert (weights > 0).all(axis=None)
    good, bad = weights.no / weights.no.sum(), weights.yes / weights.yes.sum()
    assert list(bins.event_rate) == pytest.approx(list(weights.yes / weights.sum(axis=1)))
    assert list(bins.woe) == pytest.approx(list(np.log(good / bad)))
    assert column["iv"] == pytest.approx(((good - bad) * np.log(good / bad)).sum())
    assert column["ks"] == pytest.approx((good.cumsum() - bad.cumsum()).abs().max())

    if name != "joined":
        by_month = weights_by(table, places, table.joined.dt.strftime("%Y-%m"))
        overall = by_month.sum(axis=1) / table.weight.sum()
        shares = (by_month / by_month.sum()).replace(0, 1e-4)
        psi = (shares.sub(overall, axis=0) * np.log(shares.div(overall, axis=0))).sum()
        assert column["psi_by_group"] == pytest.approx(psi.to_dict())
        assert column["psi"] == pytest.approx(psi.max())


def test_a_bin_that_lacks_a_label_gets_one_more_row(found):
    woe = [each["woe"] for each in found.summary["columns"]["closed"]["bins"]]
    assert woe == pytest.approx([np.log(ROWS + 1), -np.log(ROWS + 1)])


def test_codes_missing_values_and_a_common_value_have_their_own_bins(found):
    columns = found.summary["columns"]
    assert [each["kind"] for each in columns["months"]["bins"]] == ["range"] * 10 + ["special"]
    assert columns["spend"]["bins"][-1]["kind"] == "missing"
    assert [each["bin"] for each in columns["refund"]["bins"]] == ["<= 0", "> 0"]


def test_quantiles_and_correlates_are_those_of_pandas(table, found):
    columns = found.summary["columns"]
    shares = [0, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1]
    for name in ("spend", "months", "cost"):
        expected = table[name].replace(-999, np.nan).quantile(shares, interpolation="lower")
        assert list(columns[name]["quantiles"].values()) == list(expected)
    assert columns["joined"]["quantiles"]["min"] == "2024-01-01"
    assert columns["spend"]["correlate"] == "cost"
    assert columns["spend"]["correlation"] == pytest.approx(table.spend.corr(table.cost), abs=1e-6)
    assert columns["plan"]["correlate"] == "closed"
    expected = association(pd.crosstab(table.plan.fillna(""), table.closed))
    assert columns["plan"]["correlation"] == pytest.approx(expected)


def test_leaks_and_ids_are_the_only_warnings_and_the_tables_hold_every_column(table, found):
    warned = {row["column"]: row["warnings"] for row in found.columns.to_pylist()}
    assert list(warned) == list(table)
    kinds = {name: [text.split(":")[0] for text in texts] for name, texts in warned.items() if texts}
    assert kinds == {"account": ["id"], "entry": ["id"], "closed": ["leak"]}
    assert set(found.bins.to_pandas().groupby("column").rows.sum()) == {ROWS}
    assert set(found.stability.to_pandas().groupby("column").rows.sum()) == {ROWS}


def test_a_small_table_shows_an_id_by_its_name():
    table = pd.DataFrame({"account_no": np.arange(60) * 7 % 60, "amount": np.arange(60) * 11 % 60})
    assert [bool(texts) for texts in gg.stats(table).columns["warnings"].to_pylist()] == [True, False]


def test_many_values_give_close_estimates(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"amount": random.normal(size=20_000), "shop": random.integers(0, 9000, 20_000)})
    table["shop"] = "shop " + table.shop.astype(str)
    columns = gg.stats(
        input={"paths": write_frame(tmp_path / "rows.csv", table), "shard_bytes": 200_000}
    ).summary["columns"]
    for name in table:
        assert columns[name]["distinct"] == pytest.approx(table[name].nunique(), rel=0.05)
        assert not columns[name]["distinct_is_exact"]
    assert columns["amount"]["quantiles"]["95%"] == pytest.approx(table.amount.quantile(0.95), rel=0.01)
    assert [each["rows"] for each in columns["amount"]["bins"]] == pytest.approx([2000] * 10, rel=0.05)
    assert [each["kind"] for each in columns["shop"]["bins"]] == ["other"]


def test_a_quantity_has_mean_labels_and_classes_have_shares(table, tmp_path):
    rows = table[["spend", "region", "months", "cost", "plan"]].dropna()
    column = gg.stats(rows, input={"label": "spend"}, output=tmp_path).summary["columns"]["cost"]
    by_bin = rows.spend.groupby(bins_of(rows.cost, column["bins"]))
    assert [each["mean_label"] for each in column["bins"]] == pytest.approx(list(by_bin.mean()))
    assert column["r2"] == pytest.approx(by_bin.transform("mean").var() / rows.spend.var())
    assert column["iv"] is None
    assert "mean label" in (tmp_path / "stats.html").read_text()

    summary = gg.stats(rows, input={"label": "plan"}, output=tmp_path).summary
    shares = pd.crosstab(rows.region, rows.plan, normalize="index")[summary["classes"]]
    for each in summary["columns"]["region"]["bins"]:
        assert each["class_shares"] == pytest.approx(list(shares.loc[each["bin"]]))
    assert "commonest class" in (tmp_path / "stats.html").read_text()


def test_groups_come_from_years_values_ignored_columns_and_folders(tmp_path):
    days = pd.Series(pd.date_range("2010-01-01", periods=8, freq="YS"))
    table = pd.DataFrame({"day": days, "size": [1.5, 2, None, 2] * 2, "same": 7, "none": None})
    for shop in ("a", "b"):
        write_frame(tmp_path / f"shop={shop}" / "part.csv", table)

    def profile(by):
        return gg.stats(input={"paths": tmp_path, "ignore": ["day"]}, by=by).summary

    assert list(profile("day")["groups"]) == [str(year) for year in range(2010, 2018)]
    assert list(profile("size")["groups"]) == ["1.5", "2", "(missing)"]
    columns = profile("shop")["columns"]
    assert columns["size"]["psi_by_group"] == {"a": 0, "b": 0}
    assert (columns["day"]["role"], columns["day"]["bins"]) == ("ignored", [])
    assert columns["same"]["warnings"] + columns["none"]["warnings"] == [
        "constant: it has one value",
        "empty: it has no value",
    ]


def test_columns_beyond_the_limit_get_no_correlate(table, monkeypatch, caplog):
    monkeypatch.setattr(correlation, "MAX_NUMBERS", 2)
    found = gg.stats(table[["spend", "months", "cost"]])
    assert found.columns["correlate"].to_pylist() == ["months", "spend", None]
    assert "only the first 2 of 3 columns" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--by", "account"], 1, "at most 250 groups"),
        (["--by", "joind"], 2, "did you mean joined?"),
        (["--by", "churn", "-Dinput.label=churn"], 2, "which is the label"),
        (["--sort", "psi"], 2, "pass --by"),
        (["--bins", "1"], 2, "from 2 to 100"),
    ],
)
def test_a_wrong_request_is_refused_with_the_remedy(path, arguments, status, message):
    assert message in guagua("stats", "-i", path, *arguments, status=status).stderr


def test_libsvm_is_refused_by_name(tmp_path):
    assert "LIBSVM" in guagua("stats", "-i", sparse_rows(tmp_path, 20), status=2).stderr


def test_the_terminals_table_is_sorted_as_asked(path):
    def first_column(*arguments):
        printed = guagua("stats", "-i", path, "-Dinput.label=churn", *arguments).stdout
        return printed.split("\n\n")[1].splitlines()[1].split()[0]

    assert first_column() == "closed"
    assert first_column("--sort", "name") == "account"
    assert first_column("--sort", "missing") in ("plan", "spend", "cost")


def test_a_users_text_stays_text_in_the_page_and_the_terminal(tmp_path):
    name = "<img src=x>\x1b[2J"
    table = pd.DataFrame({"label": [0, 1] * 5, name: ["</table><script>", "b"] * 5, "n": [1, 2] * 5})
    path = write_frame(tmp_path / "rows.csv", table)
    printed = guagua("stats", "-i", path, "-Dinput.label=label", "--by", name, "-o", tmp_path / "out").stdout
    assert "\x1b" not in printed
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed((tmp_path / "out/stats.html").read_text())
    assert (tags.count("img"), tags.count("script"), tags.count("svg")) == (0, 1, 2)
    assert name in json.loads((tmp_path / "out/stats.json").read_text())["columns"]


@pytest.mark.slow
def test_the_output_is_the_same_for_any_workers_and_memory(path):
    settings = defined(input__label="churn", input__weight="weight", input__shard_bytes=50_000)
    command = ["stats", "-i", path, *settings, "--by", "joined", "--json"]
    alone = guagua(*command, "--workers", 1).stdout
    assert guagua(*command, "--workers", 3, "-Dmemory.limit=1").stdout == alone
    assert json.loads(alone)["rows"]["profiled"] == ROWS
