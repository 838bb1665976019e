"""A default job that ends while its held-out error is still falling says so."""

import numpy as np
import pytest

import guagua_py as gg
from guagua_py.tabular.still_falling import still_falling
from tests.support import make_job, run_here, write_rows

ITERATIONS = np.arange(1, 101)
FALLING = 2 - ITERATIONS / 100


def history(**errors):
    by_iteration = zip(*(own.tolist() for own in errors.values()), strict=True)
    return [{"iteration": n, **dict(zip(errors, own, strict=True))} for n, own in enumerate(by_iteration, 1)]


def notices(caplog):
    return [message for message in caplog.messages if "still falling" in message]


@pytest.fixture(scope="module")
def waves(tmp_path_factory):
    """A network learns this label slowly, and it has no noise to overfit."""
    inputs = np.random.default_rng(0).uniform(-2, 2, (1000, 2))
    rows = np.column_stack([np.sin(2 * inputs).prod(axis=1), inputs]).round(4)
    return write_rows(tmp_path_factory.mktemp("waves") / "rows.csv", [["label", "a", "b"], *rows])


def test_the_notice_has_the_jobs_own_errors_and_is_the_same_after_a_resume(tmp_path, waves, caplog):
    metrics = run_here(waves).metrics
    (notice,) = notices(caplog)
    before, last = metrics[79]["test_error"], metrics[99]["test_error"]
    assert f"test error was still falling (from {before:.4g} to {last:.4g} over the last 20 " in notice
    assert "model.preset=tuned" in notice
    caplog.clear()
    gg.run(input={"paths": waves}, output=tmp_path, iterations=90)
    assert not notices(caplog)
    gg.run(input={"paths": waves}, output=tmp_path, resume=True)
    assert notices(caplog) == [notice]


@pytest.mark.parametrize(
    "settings",
    [{"program": "linear"}, {"program": "kmeans", "input__test_fraction": 0.2}, {"input__test_fraction": 0}],
    ids=["converged", "unsupervised", "nothing held out"],
)
def test_other_jobs_are_quiet(waves, caplog, settings):
    run_here(waves, **settings)
    assert not notices(caplog)


def test_the_validation_error_counts_only_without_a_test_error():
    job = make_job(stop__patience=5)
    notice = still_falling(history(test_error=np.full(100, None), validation_error=FALLING), job)
    assert notice.startswith("the validation error was still falling (from 1.2 to 1 over the last 20 ")
    assert "stop.patience" not in notice
    assert not still_falling(history(test_error=np.ones(100), validation_error=FALLING), job)


@pytest.mark.parametrize(
    "errors",
    [1 - ITERATIONS / 1e4, np.where(ITERATIONS == 30, 0.9, FALLING), 1 + ITERATIONS % 3, np.zeros(100)],
    ids=["slowly", "after a lower one", "noise", "perfect"],
)
def test_a_fall_that_gains_little_or_nothing_is_not_mentioned(errors):
    assert not still_falling(history(test_error=errors.astype(float)), make_job())


@pytest.mark.parametrize(
    ("settings", "is_mentioned"),
    [
        ({"program": "gbdt"}, True),
        ({"program": "gbdt", "input__validation_fraction": 0}, True),
        ({"program": "gbdt", "iterations": 100}, False),
        ({"program": "forest"}, False),
        ({"iterations": 20}, False),
        ({"update__schedule": "cosine"}, False),
        ({"ensemble__size": 2}, False),
    ],
)
def test_only_a_length_that_nobody_chose_is_questioned(settings, is_mentioned):
    job = make_job(**settings)
    notice = still_falling(history(test_error=np.linspace(2, 1, job.iterations)), job)
    assert bool(notice) == is_mentioned
    assert "model.preset" not in (notice or "")
