"""`evaluate` is held to scikit-learn, pandas and a plain DeLong."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import brier_score_loss, log_loss, mean_absolute_error, roc_auc_score

import guagua_py as gg
from guagua_py.models.report.page import write_report
from tests.support import customers, guagua, run_here, sparse_rows, train, write_frame

Z = stats.norm.ppf(0.975)
SHARDED = {"input.shard_bytes": "16KB"}


def table(count, seed):
    rows = customers(count, seed)
    random = np.random.default_rng(seed)
    spend = rows["spend"].fillna(50)
    rows["bill"] = (1000 + 3 * spend + 40 * (rows["plan"] == "Plus") + random.normal(0, 9, count)).round(2)
    rows["size"] = np.array(["small", "medium", "large"])[np.digitize(rows["bill"], [1130, 1190])]
    rows["w"] = random.integers(0, 4, count)
    return rows


NEW = table(1200, seed=1)
BAD = (NEW["churn"] == "yes").to_numpy()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluation")
    write_frame(folder / "old.csv", table(600, seed=0))
    write_frame(folder / "new.csv", NEW)
    return folder


def fit(folder, program, label="churn", features=("plan", "spend"), **settings):
    settings |= {"input__label": label, "input__features": list(features)}
    return train(folder / "old.csv", program=program, iterations=10, **settings)[1]


@pytest.fixture(scope="module")
def model(folder):
    return fit(folder, "logistic")


@pytest.fixture(scope="module")
def trees(folder):
    """It has other columns, and many equal scores."""
    return fit(folder, "gbdt", features=["plan", "joined"])


def scores_of(model):
    return model.predict_proba(NEW)[:, 1]


def delong_covariance(is_positive, *scores):
    wins = np.array([(np.sign(own[is_positive, None] - own[~is_positive]) + 1) / 2 for own in scores])
    return np.cov(wins.mean(axis=2)) / is_positive.sum() + np.cov(wins.mean(axis=1)) / (~is_positive).sum()


def around(centre, standard_error):
    return pytest.approx([centre - Z * standard_error, centre + Z * standard_error], rel=1e-5, abs=1e-7)


def around_mean(values):
    return around(np.mean(values), stats.sem(np.asarray(values, float)))


def test_the_metrics_and_their_intervals_match_independent_ones(folder, trees):
    found = gg.evaluate(trees, folder / "new.csv", **SHARDED).metrics
    scores = scores_of(trees)
    auc = roc_auc_score(BAD, scores)
    error = np.sqrt(delong_covariance(BAD, scores))
    assert (found["gini"], found["brier"]) == pytest.approx((2 * auc - 1, brier_score_loss(BAD, scores)))
    assert (found["mean_score"], found["observed_rate"]) == pytest.approx((scores.mean(), BAD.mean()))
    assert found["intervals"] == {
        "auc": around(auc, error),
        "gini": around(2 * auc - 1, 2 * error),
        "accuracy": around_mean((scores > 0.5) == BAD),
        "log_loss": around_mean(-np.log(np.where(BAD, scores, 1 - scores))),
        "brier": around_mean((scores - BAD) ** 2),
        "mean_score": around_mean(scores),
        "observed_rate": around_mean(BAD),
        "mean_gap": around_mean(scores - BAD),
    }


def test_weights_count_as_sampling_weights_whatever_their_unit(folder):
    model = fit(folder, "logistic", input__weight="w")
    found = gg.evaluate(model, NEW).metrics["intervals"]
    scaled = gg.evaluate(model, NEW.assign(w=NEW["w"] * 1000)).metrics["intervals"]
    assert scaled == {name: pytest.approx(interval) for name, interval in found.items()}
    scores, weights = scores_of(model), NEW["w"].to_numpy()
    draws = np.random.default_rng(0).integers(0, len(NEW), (300, len(NEW)))
    rates = [np.average(BAD[rows], weights=weights[rows]) for rows in draws]
    areas = [roc_auc_score(BAD[rows], scores[rows], sample_weight=weights[rows]) for rows in draws]
    assert np.ptp(found["observed_rate"]) == pytest.approx(2 * Z * np.std(rates), rel=0.1)
    assert np.ptp(found["auc"]) == pytest.approx(2 * Z * np.std(areas), rel=0.1)


@pytest.mark.parametrize("program", ["logistic", "gbdt"])
def test_the_tables_count_the_rows_between_their_own_edges(folder, program):
    model = fit(folder, program, input__weight="w", model__threshold=0.3)
    found = gg.evaluate(model, folder / "new.csv", **SHARDED)
    scores, weights = scores_of(model), NEW["w"].to_numpy()
    for band in found.bands.to_pylist():
        own = (scores >= (band["from"] or 0)) & (scores < (band["below"] or 2))
        assert band["rows"] == np.count_nonzero(weights[own])
        assert band["predicted"] == pytest.approx(np.average(scores[own], weights=weights[own]))
        assert band["observed"] == pytest.approx(np.average(BAD[own], weights=weights[own]))
    if program == "logistic":
        assert found.bands["share"].to_pylist() == pytest.approx([0.1] * 10, abs=0.02)
    assert 0.3 in found.cutoffs["cutoff"].to_pylist()
    for row in found.cutoffs.to_pylist():
        approved = scores < row["cutoff"]
        assert row["approval_rate"] == pytest.approx(np.average(approved, weights=weights))
        assert row["bad_rate_approved"] == pytest.approx(np.average(BAD[approved], weights=weights[approved]))
        assert row["bad_rate_declined"] == pytest.approx(
            np.average(BAD[~approved], weights=weights[~approved])
        )
        assert row["bad_declined"] == pytest.approx(np.average(~approved[BAD], weights=weights[BAD]))
    edges = [*found.distribution["from"].to_pylist(), 2]
    for name, own in (("positives", BAD), ("negatives", ~BAD)):
        counts, _ = np.histogram(scores[own], edges, weights=weights[own])
        assert found.distribution[name].to_pylist() == pytest.approx(counts / counts.sum())


@pytest.mark.parametrize("program", ["linear", "gbdt"])
def test_a_regression_has_bands_groups_and_differences_in_the_labels_units(folder, program):
    model = fit(folder, program, "bill")
    other = fit(folder, "linear", "bill", ["spend"], input__standardize=False)
    found = gg.evaluate(model, folder / "new.csv", by="plan", against=other, **SHARDED)
    rows = NEW.assign(predicted=model.predict(NEW))
    misses = rows["predicted"] - rows["bill"]
    assert found.cutoffs is None
    assert found.metrics["intervals"]["mean_label"] == around_mean(rows["bill"])
    assert found.metrics["intervals"]["mae"] == around_mean(misses.abs())
    assert np.square(found.metrics["intervals"]["rmse"]).tolist() == around_mean(misses**2)
    bands = np.searchsorted(found.bands["from"].to_pylist()[1:], rows["predicted"], side="right")
    expected = rows.groupby(bands)[["predicted", "bill"]].mean()
    assert found.bands["predicted"].to_pylist() == pytest.approx(list(expected["predicted"]))
    assert found.bands["observed"].to_pylist() == pytest.approx(list(expected["bill"]))
    assert found.groups["group"].to_pylist() == ["basic", "Plus", "pro max", "(missing)"]
    by_plan = misses.abs().groupby(rows["plan"].fillna("(missing)")).mean()
    assert found.groups["mae"].to_pylist() == pytest.approx(list(by_plan[found.groups["group"].to_pylist()]))
    mae = found.against.to_pandas().set_index("metric").loc["mae"]
    assert mae["against"] == pytest.approx(mean_absolute_error(NEW["bill"], other.predict(NEW)))
    assert [mae["low"], mae["high"]] == around_mean(misses.abs() - abs(other.predict(NEW) - NEW["bill"]))


def test_a_quantity_that_has_risen_is_pointed_out_unless_a_quantile_is_predicted(folder):
    risen = NEW.assign(bill=NEW["bill"] + 50)
    (notice,) = gg.evaluate(fit(folder, "linear", "bill"), risen).metrics["notices"]
    assert f"below the mean label, {risen['bill'].mean():.6g}; guagua calibrate" in notice
    assert not gg.evaluate(fit(folder, "gbdt", "bill", model__loss="quantile"), risen).metrics["notices"]


def test_each_month_has_its_own_metrics(folder, model):
    groups = gg.evaluate(model, folder / "new.csv", by="joined", **SHARDED).groups.to_pylist()
    months = NEW["joined"].dt.strftime("%Y-%m").to_numpy()
    assert [group["group"] for group in groups] == sorted(set(months))
    for group in groups:
        own = months == group["group"]
        bad, scores = BAD[own], scores_of(model)[own]
        auc = roc_auc_score(bad, scores)
        assert (group["rows"], group["auc"]) == (own.sum(), pytest.approx(auc))
        assert group["log_loss"] == pytest.approx(log_loss(bad, scores))
        assert group["auc_low"] == pytest.approx(auc - Z * np.sqrt(delong_covariance(bad, scores)))


def test_a_group_of_one_label_or_of_no_weight_has_no_auc(folder, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(fit(folder, "logistic", input__weight="w").to_bytes())
    assert gg.evaluate(tmp_path, NEW, by="churn").groups["auc"].to_pylist() == [None, None]
    lines = guagua("evaluate", tmp_path, "-i", folder / "new.csv", "--by", "w").stdout.splitlines()
    assert ["0", "0", "-", "-", "-", "-", "-"] in [line.split() for line in lines]


def test_the_difference_from_a_model_of_other_columns_has_the_paired_interval(folder, model, trees):
    found = gg.evaluate(model, folder / "new.csv", against=trees, **SHARDED).against.to_pandas()
    intervals = {row.metric: [row.low, row.high] for row in found.itertuples()}
    own, others = scores_of(model), scores_of(trees)
    difference = roc_auc_score(BAD, own) - roc_auc_score(BAD, others)
    variance = np.array([1, -1]) @ delong_covariance(BAD, own, others) @ np.array([1, -1])
    assert found["difference"][0] == pytest.approx(difference)
    assert intervals["auc"] == around(difference, np.sqrt(variance))
    assert intervals["brier"] == around_mean((own - BAD) ** 2 - (others - BAD) ** 2)
    assert intervals["log_loss"] == around_mean(np.log(np.where(BAD, others / own, (1 - others) / (1 - own))))


def test_several_classes_have_groups_and_differences(folder):
    model, other = fit(folder, "logistic", "size"), fit(folder, "gbdt", "size")
    found = gg.evaluate(model, NEW, by="region", against=other)
    is_right, other_is_right = (each.predict(NEW) == NEW["size"] for each in (model, other))
    assert found.groups["accuracy"].to_pylist() == pytest.approx(list(is_right.groupby(NEW["region"]).mean()))
    accuracy = found.against.to_pandas().set_index("metric").loc["accuracy"]
    assert [accuracy["low"], accuracy["high"]] == around_mean(1.0 * is_right - other_is_right)


def test_models_that_read_other_rows_or_labels_are_not_compared(folder, model, trees):
    with pytest.raises(gg.ConfigError, match="needs a binary model like the first, not a regression"):
        gg.evaluate(model, NEW, against=fit(folder, "linear", "bill"))
    with pytest.raises(gg.ConfigError, match=r"the same label and input\.positive"):
        gg.evaluate(model, NEW, against=fit(folder, "logistic", input__positive="no"))
    with pytest.raises(gg.DataError, match=r"--against: .*joined"):
        gg.evaluate(model, NEW.drop(columns="joined"), against=trees)
    broken = NEW.astype({"spend": object, "joined": str})
    broken.loc[5, "spend"] = broken.loc[6, "joined"] = "oops"
    broken.loc[5:6, "churn"] = "no"
    path = write_frame(folder / "broken.csv", broken)
    with pytest.raises(gg.DataError, match="reads other rows or labels"):
        gg.evaluate(model, path, against=trees, input={"bad_rows": "skip"})


def test_libsvm_rows_are_compared_but_have_no_column_to_group_by(tmp_path):
    path = sparse_rows(tmp_path, 200)
    _, model = train(path, program="logistic")
    assert set(gg.evaluate(model, path, against=model).against["difference"].to_pylist()) == {0}
    with pytest.raises(gg.ConfigError, match="LIBSVM lines have none"):
        gg.evaluate(model, path, by=0)


@pytest.mark.slow
def test_the_command_gives_the_same_figures_with_workers_and_names_calibrate(folder, model, trees, tmp_path):
    for name, each in (("a", model), ("b", trees)):
        (tmp_path / name).write_bytes(each.to_bytes())
    command = ["evaluate", tmp_path / "a", "--against", tmp_path / "b", "--by", "region"]
    assert "calibrate" not in guagua(*command, "-i", folder / "new.csv").stdout
    command += ["-i", folder / "new.csv", "-Dinput.shard_bytes=16KB", "-Dinput.where=joined > '2025-06-01'"]
    text = guagua(*command).stdout
    assert "but the observed rate is" in text.splitlines()[-1]
    assert "guagua calibrate" in text.splitlines()[-1]
    alone = json.loads(guagua(*command, "--json").stdout)
    assert f"{alone['against'][0]['difference']:+.4f}" in text
    assert json.loads(guagua(*command, "--json", "--workers", 2).stdout) == alone


@pytest.mark.parametrize("label", ["churn", "bill"])
def test_a_job_reports_its_test_rows_as_evaluate_does(folder, tmp_path, label):
    inputs = {"label": label, "features": ["plan", "spend"], "test_paths": folder / "new.csv"}
    result = run_here(folder / "old.csv", program="gbdt", iterations=5, input=inputs, output=tmp_path / "out")
    found = gg.evaluate(result.model, NEW)
    intervals = result.summary["test"]["intervals"]
    assert intervals == {
        name: pytest.approx(each, abs=1e-5) for name, each in found.metrics["intervals"].items()
    }
    details = json.loads((tmp_path / "out/details.json").read_text())
    pd.testing.assert_frame_equal(pd.DataFrame(details["score_tables"]["bands"]), found.bands.to_pandas())
    page = write_report(tmp_path / "out").read_text()
    assert 'id="calibration"' in page
    assert ('id="cutoffs"' in page) == (label == "churn")
