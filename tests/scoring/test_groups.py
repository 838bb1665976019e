"""`--by` names each row's group."""

from collections import Counter

import pandas as pd
import pytest

import guagua_py as gg
from guagua_py.data.columns.column import SCORING_ROLES
from guagua_py.program import add_up
from guagua_py.scoring import commands
from guagua_py.scoring.groups import in_natural_order
from guagua_py.scoring.scoring_program import ScoringProgram
from tests.support import customers, make_job, train, write_frame


class CountGroups(ScoringProgram):
    roles = SCORING_ROLES

    def load(self, shard):
        counts = Counter()
        for batch in self.reader(shard):
            counts.update({name: len(rows) for name, rows in self.grouping.rows_by_group(batch)})
        return dict(counts)

    def compute(self, data, state, context):
        return data

    def combine(self, left, right):
        return add_up(left, right)

    def finish(self, state, context):
        return {"groups": state}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = write_frame(tmp_path_factory.mktemp("groups") / "rows.csv", customers(300))
    return train(path, program="logistic", input__label="churn", input__ignore="account")[1]


def groups_of(model, path, by):
    return commands.run_scoring(CountGroups(model, by=by), make_job(input__paths=path))["groups"]


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_dates_go_by_month_and_other_columns_by_value_whether_or_not_the_model_uses_them(
    model, tmp_path, ending
):
    rows = customers(400)
    rows["paid"] = (rows["joined"] + pd.Timedelta(hours=1000)).where(rows.index % 9 > 0)
    rows["term"] = pd.Series([6.0, 12.0, None, 36.5] * 100)
    path = tmp_path / f"rows.{ending}"
    if ending == "csv":
        write_frame(path, rows, date_format="%d/%m/%Y %H:%M")
    else:
        rows.to_parquet(path)
    for name in ("joined", "paid"):
        months = rows[name].dt.strftime("%Y-%m").fillna("(missing)")
        assert groups_of(model, path, name.upper()) == Counter(months)
    assert groups_of(model, path, "plan") == Counter(rows["plan"].fillna("(missing)"))
    assert groups_of(model, path, "term") == {"6": 100, "12": 100, "(missing)": 100, "36.5": 100}


def test_an_unknown_column_and_too_many_groups_are_refused(model, tmp_path):
    path = write_frame(tmp_path / "rows.csv", customers(400))
    with pytest.raises(gg.ConfigError, match=r"--by: .* has no column 'regoin'.*region"):
        groups_of(model, path, "regoin")
    with pytest.raises(gg.DataError, match="at most 250 groups, and 'account' has more"):
        groups_of(model, path, "account")


def test_groups_are_in_natural_order():
    names = ["-3", "2", "10", "2025-12", "2026-01", "a", "Q2", "q10", "(missing)"]
    assert in_natural_order(sorted(names)) == names


def test_names_of_months_are_in_the_order_of_the_year_unless_other_names_are_among_them():
    months = ["January", "feb", "APRIL", "Sept", "December", "(missing)"]
    assert in_natural_order(sorted(months)) == months
    assert in_natural_order(["May", "Lee", "August"]) == ["August", "Lee", "May"]
