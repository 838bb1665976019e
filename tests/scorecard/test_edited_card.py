import csv
import io
import re

import pytest

import guagua_py as gg
from tests.scorecard.loans import train_card


def rows_of(trained):
    return list(csv.reader(io.StringIO((trained.output / "scorecard.csv").read_text("utf-8-sig"))))


def with_bins(trained, tmp_path, *rows):
    with open(tmp_path / "bins.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("column", "bin"), *rows])
    return train_card(trained.path, scorecard__bins=tmp_path / "bins.csv")


def test_the_unedited_file_gives_the_same_card(trained, tmp_path):
    train_card(trained.path, scorecard__bins=trained.output / "scorecard.csv", output=tmp_path)
    assert (tmp_path / "scorecard.csv").read_bytes() == (trained.output / "scorecard.csv").read_bytes()
    assert not [cell for row in rows_of(trained) for cell in row[:2] if cell.startswith(tuple("=+-@0"))]


@pytest.mark.parametrize(
    ("encoding", "separator", "title"),
    [("cp1252", ";", "sep=;\r\n"), ("utf-16", "\t", ""), ("utf-8", ",", "")],
)
def test_a_spreadsheet_may_save_the_file_in_its_own_way(trained, tmp_path, encoding, separator, title):
    with open(tmp_path / "bins.csv", "w", encoding=encoding, newline="") as file:
        file.write(title)
        rows = [["note", row[1], row[0].removeprefix("'"), ""] for row in rows_of(trained)]
        csv.writer(file, delimiter=separator).writerows([*rows, [""] * 4, []])
    assert (
        train_card(trained.path, scorecard__bins=tmp_path / "bins.csv").model.to_csv()
        == trained.model.to_csv()
    )


def test_bins_are_merged_and_moved_and_columns_removed(trained, tmp_path, caplog):
    result = with_bins(
        trained,
        tmp_path,
        ("Income", "(-inf, 20.5], Missing"),
        ("income", "(20.5, inf)"),
        ("=home", '“007”, "=1+1", "palace"'),
        ("opened", "(-inf, 2024-12-31]"),
        ("opened", "(2024-12-31, inf)"),
        ("age", "(-inf, inf)"),
        ("stamp", "(-inf, inf)"),
    )
    card = {column.name: column.bins for column in result.model.card}
    assert {name: [each.label for each in bins][:2] for name, bins in card.items() if name != "=home"} == {
        "income": ["(-inf, 20.5], missing", "(20.5, inf)"],
        "opened": ["(-inf, 2024-12-31]", "(2024-12-31, inf)"],
        "age": ["(-inf, inf)", "special -999"],
    }
    frame = trained.frame
    assert card["income"][1].weight == frame.weight[frame.income > 20.5].sum()
    assert card["=home"][0].weight == frame.weight[frame["=home"].isin(["007", "=1+1"])].sum()
    assert "bins.csv:4: training has next to no 'palace'" in caplog.text
    reasons = {each["column"]: each["reason"] for each in result.summary["scorecard"]["left_out"]}
    assert reasons["constant"] == "it is not in scorecard.bins"
    assert reasons["stamp"] == "its bins all have the same WoE"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("incme", "missing")], ":2: 'incme' is not among the features"),
        (
            [("age", "(-inf, 30]"), ("age", "(40, inf)")],
            ":3: the values of 'age' from 30 to 40 are in no bin",
        ),
        (
            [("age", "(-inf, 50]"), ("age", "(40, inf)")],
            ":3: the values of 'age' from 40 to 50 are in two bins",
        ),
        ([("age", "(-inf, 50]")], ":2: the values of 'age' above 50 are in no bin"),
        ([("age", "(-inf, x]")], ":2: 'x' is no number or date"),
        ([("age", "young")], ":2: cannot read the bin 'young'"),
        ([("age", '"young"')], ":2: 'age' holds numbers"),
        ([("=home", '"007"'), ("=home", '"007", other')], ":3: '007' is also in"),
        ([], " has no bins"),
    ],
)
def test_a_mistake_is_named_with_its_line(trained, tmp_path, rows, message):
    with pytest.raises(gg.ConfigError, match=re.escape(f"bins.csv{message}")):
        with_bins(trained, tmp_path, *rows)
