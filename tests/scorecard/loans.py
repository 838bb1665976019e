"""A table of loans has every kind of column that a scorecard bins."""

import numpy as np
import pandas as pd

from tests.support import run_here

ODD_CATEGORIES = ["=1+1", "007", 'say "no", <b>', "über; a\\b", "missing"]
SETTINGS = {
    "program": "scorecard",
    "input__label": "bad",
    "input__weight": "weight",
    "input__special": {"age": [-999, 0]},
    "input__test_fraction": 0,
}


def loans(count, seed=0):
    random = np.random.default_rng(seed)
    income = random.lognormal(3, 0.5, count).round(2)
    age = random.integers(18, 80, count)
    home = random.integers(0, 5, count)
    days = random.integers(0, 700, count)
    seconds = random.integers(0, 5000, count)
    has_code, has_gap = random.random((2, count)) < 0.06
    risk = -np.log(income) * 1.5 + ((age - 48) / 22) ** 2 + home / 2.5 + days / 500 + seconds / 4000
    risk += has_code + has_gap + random.logistic(size=count)
    homes = np.where(random.random(count) < 0.04, None, np.array(ODD_CATEGORIES, object)[home])
    homes[:6] = ["boat", "tent"] * 3
    return pd.DataFrame(
        {
            "income": np.where(has_gap, np.nan, income),
            "income_again": np.where(has_gap, np.nan, income * 2 + random.normal(size=count).round(2)),
            "age": np.where(has_code, -999, age),
            "=home": homes,
            "opened": (pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")).strftime("%Y-%m-%d"),
            "stamp": 1_700_000_000 + seconds,
            "constant": 1,
            "weight": random.integers(0, 4, count),
            "bad": (risk > -0.5).astype(int),
        }
    )


def train_card(path, **settings):
    return run_here(path, **SETTINGS | settings)


def days_of(dates):
    return (pd.to_datetime(dates) - pd.Timestamp("1970-01-01")).dt.days


def bins_of(column, frame):
    """Find each row's bin from the card's description alone."""
    values = days_of(frame[column.name]) if column.kind == "date" else frame[column.name]
    found = np.full(len(frame), -1)
    for number, each in enumerate(column.bins):
        found[np.full(len(frame), each.has_other)] = number
        for low, high in each.intervals:
            found[(low < values) & (values <= high)] = number
    for number, each in enumerate(column.bins):
        found[values.isin(each.special + each.categories) | (values.isna() & each.has_missing)] = number
    assert found.min() >= 0
    return found
