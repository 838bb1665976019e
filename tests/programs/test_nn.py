import numpy as np
import pytest
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score

from guagua_py.data.table.train_test_split import SAMPLE, draws
from guagua_py.errors import JobError
from tests.support import held_out, made_rows, train, write_rows


def rows_and_test_mask(path):
    rows = np.loadtxt(path, delimiter=",", skiprows=1)
    return rows[:, 1:], rows[:, 0], held_out(len(rows))


def test_errors_are_means_over_rows_however_unequal_the_shards(tmp_path, table):
    inputs, labels, test = rows_and_test_mask(table)
    lines = table.read_text().splitlines(keepends=True)
    for name, part in (("a", lines[:4]), ("b", lines[4:])):
        (tmp_path / name).write_text("".join(part))
    summary, model = train(tmp_path, input__shard_bytes=50_000, iterations=20)
    scores = model.predict_proba(inputs)[:, 1]
    assert [summary["rows"][kind] for kind in ("read", "train", "test")] == [6000, (~test).sum(), test.sum()]
    assert summary["train_error"] == pytest.approx(log_loss(labels[~test], scores[~test]), rel=1e-5)
    assert summary["test_error"] == pytest.approx(log_loss(labels[test], scores[test]), rel=1e-5)
    assert summary["test"]["auc"] == pytest.approx(roc_auc_score(labels[test], scores[test]), abs=1e-9)
    assert summary["test"]["accuracy"] == (model.predict(inputs[test]) == labels[test]).mean()


def test_columns_are_standardised_from_the_training_rows_alone(table):
    inputs, _, test = rows_and_test_mask(table)
    schema = train(table, input__shard_bytes=30_000)[1].schema
    np.testing.assert_allclose(schema.mean, inputs[~test].mean(axis=0), atol=1e-8)
    np.testing.assert_allclose(schema.scale, inputs[~test].std(axis=0), rtol=1e-8)


def test_the_test_rows_follow_the_seed_and_the_fraction():
    is_test = held_out(100_000)
    assert is_test.mean() == pytest.approx(0.2, abs=0.005)
    assert (is_test & held_out(100_000, seed=43)).mean() == pytest.approx(0.04, abs=0.003)
    assert (is_test & (draws(42, np.arange(100_000), SAMPLE) < 0.2)).mean() == pytest.approx(0.04, abs=0.003)


def test_one_sgd_step_is_the_rate_times_the_mean_penalised_gradient(table):
    inputs, labels, test = rows_and_test_mask(table)
    settings = {"model__hidden": [], "model__dtype": "float64", "input__standardize": False, "model__l2": 0.5}
    settings |= {"update__rule": "sgd", "update__rate": 0.3, "input__shard_bytes": 40_000}
    before, after = (train(table, **settings, iterations=n)[1].weights for n in (0, 1))
    design = np.column_stack([inputs, np.ones(len(inputs))])[~test]
    gradient = design.T @ (1 / (1 + np.exp(-design @ before)) - labels[~test]) / len(design)
    np.testing.assert_allclose(after, before - 0.3 * (gradient + 0.5 * np.append(before[:-1], 0)), atol=1e-13)


@pytest.mark.parametrize(
    "settings",
    [
        {
            "update__rule": "rprop",
            "model__activation": "sigmoid",
            "model__loss": "squared",
            "model__flat_spot": 0.01,
            "model__l2": 0,
        },
        {"update__rule": "sgd", "model__activation": "relu", "model__hidden": [16, 8, 8]},
        {"update__rule": "manhattan", "model__activation": "tanh"},
        {"update__rule": "quickprop", "model__dtype": "float64"},
    ],
    ids=lambda settings: settings["update__rule"],
)
def test_each_rule_learns_what_a_linear_model_cannot(table, settings):
    assert train(table, iterations=200, **settings)[0]["test"]["auc"] > 0.96


def test_regression_reports_in_the_labels_own_units(tmp_path):
    inputs = np.random.default_rng(0).normal(size=(2000, 2)).round(3)
    prices = 1e6 + 5000 * np.abs(inputs[:, 0])
    path = write_rows(tmp_path / "a.csv", [["price", "a", "b"], *np.column_stack([prices, inputs])])
    summary, model = train(path, iterations=100)
    test = rows_and_test_mask(path)[2]
    assert summary["test_error"] == pytest.approx(
        mean_squared_error(prices[test], model.predict(inputs[test])), rel=1e-3
    )
    assert summary["test"]["rmse"] == pytest.approx(summary["test_error"] ** 0.5, rel=1e-4)
    assert summary["test"]["rmse"] < 0.1 * prices.std()


@pytest.mark.parametrize("loss", ["log", "squared"])
def test_classes_agree_across_shards_that_each_see_one(tmp_path, loss):
    random = np.random.default_rng(0)
    rows = [[name, centre + random.normal(0, 0.1)] for centre, name in enumerate("cab") for _ in range(300)]
    _, model = train(
        write_rows(tmp_path / "a.csv", rows), input__shard_bytes=2000, model__loss=loss, iterations=60
    )
    assert model.predict(np.array([[0], [1], [2]])).tolist() == ["c", "a", "b"]


@pytest.mark.parametrize(
    ("spellings", "settings", "classes"),
    [
        (["B", "M"], {}, ["B", "M"]),
        (["10", "9"], {}, ["9", "10"]),
        (["-1", "+1", "1.0"], {}, ["-1", "1"]),
        (["bad", "Good"], {}, ["bad", "Good"]),
        (["True", "False"], {"input__positive": False}, ["True", "False"]),
        (["2", "4"], {"input__positive": 2.0}, ["4", "2"]),
        (["no", "yes", "yes."], {"input__label_map": {"yes.": "yes"}}, ["no", "yes"]),
        (["3", "1", "2"], {"model__task": "multiclass"}, ["1", "2", "3"]),
    ],
)
def test_labels_and_which_is_positive(tmp_path, spellings, settings, classes):
    rows = [[spellings[n % len(spellings)], n] for n in range(60)]
    assert train(write_rows(tmp_path / "a.csv", rows), **settings)[1].schema.classes == classes


def test_few_integers_are_a_quantity_with_a_notice(tmp_path, caplog):
    summary, _ = train(write_rows(tmp_path / "a.csv", [[n % 5, n] for n in range(60)]))
    assert summary["task"] == "regression"
    assert "model.task=multiclass" in caplog.text


def test_constant_empty_and_wild_columns_are_harmless(tmp_path):
    rows = [[*row, "0.1", "", "1e-30"] for row in made_rows(400, 2)[1:]]
    rows[int(np.argmax(held_out(400)))][1] = "3e38"
    summary, _ = train(write_rows(tmp_path / "a.csv", rows), iterations=60)
    assert summary["test"]["auc"] > 0.9
    assert np.isfinite(summary["test_error"])


def test_divergence_stops_the_job_with_a_remedy(table):
    with pytest.raises(JobError, match=r"diverged in iteration \d+.*update\.rate"):
        train(table, update__rule="sgd", update__rate=1e12, iterations=50)
