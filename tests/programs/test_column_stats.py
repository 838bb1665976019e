"""A program's `column_stats` agree with pandas on the training rows, however they are sharded."""

import numpy as np
import pytest

import guagua_py as gg
from tests.support import customers, held_out, run_here, write_frame

SHARES = [0, 0.01, 0.25, 0.5, 0.9, 1]


def stats_of(path, needed=True, **settings):
    found = {}

    class Looks(gg.TableProgram):
        needs_column_stats = needed

        def start(self):
            found.update(self.column_stats)

        def compute(self, data, state, context):
            return None

        def update(self, state, total, context):
            return None

    run_here(path, program=Looks, iterations=0, input__label="churn", model__dtype="float64", **settings)
    return found


@pytest.mark.parametrize("shard_bytes", ["9KB", "1MB"])
def test_counts_moments_quantiles_and_top_values_by_label(tmp_path, shard_bytes):
    frame = customers(2000)
    stats = stats_of(write_frame(tmp_path / "rows.csv", frame), input__shard_bytes=shard_bytes)
    train = frame[~held_out(2000)]
    by_label = [rows for _, rows in train.groupby("churn")]
    assert list(stats) == ["spend", "joined", "plan", "region"]

    spend = stats["spend"]
    assert (spend.kind, spend.rows, spend.missing) == ("number", len(train), train.spend.isna().sum())
    assert [spend.mean, spend.std] == pytest.approx([train.spend.mean(), train.spend.std(ddof=0)])
    assert (spend.minimum, spend.maximum) == (train.spend.min(), train.spend.max())
    assert spend.quantiles(SHARES).tolist() == train.spend.quantile(SHARES, "lower").tolist()
    assert spend.quantiles(SHARES, label=1).tolist() == by_label[1].spend.quantile(SHARES, "lower").tolist()
    assert spend.missing_by_label == [rows.spend.isna().sum() for rows in by_label]

    plan = stats["plan"]
    assert plan.top_values(2) == list(train.plan.value_counts().items())[:2]
    assert plan.value_counts_by_label == [rows.plan.fillna("").value_counts().to_dict() for rows in by_label]
    assert plan.missing == sum(plan.missing_by_label) == train.plan.isna().sum()
    with pytest.raises(gg.ConfigError, match="'plan' has none"):
        plan.quantiles(0.5)


def test_quantiles_of_many_values_are_close_and_do_not_depend_on_the_shards(tmp_path):
    random = np.random.default_rng(0)
    frame = customers(20_000)[["churn"]].assign(
        skewed=random.lognormal(0, 3, 20_000) * random.choice([-1, 1], 20_000),
        seconds=1.7e9 + random.random(20_000) * 300,
    )
    path = write_frame(tmp_path / "rows.csv", frame)
    whole, sharded = (
        stats_of(path, input__test_fraction=0, input__shard_bytes=size) for size in ("9MB", "50KB")
    )
    shares = np.linspace(0, 1, 101)
    for name in ("skewed", "seconds"):
        quantiles = sharded[name].quantiles(shares)
        assert quantiles.tolist() == whole[name].quantiles(shares).tolist()
        np.testing.assert_allclose(np.sort(frame[name]).searchsorted(quantiles) / 20_000, shares, atol=0.002)


def test_a_program_that_did_not_ask_for_them_is_told_how(tmp_path):
    with pytest.raises(gg.ConfigError, match="needs_column_stats = True"):
        stats_of(write_frame(tmp_path / "rows.csv", customers(200)), needed=False)
