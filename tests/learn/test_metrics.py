from functools import reduce

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import ks_2samp
from sklearn import metrics as oracle

from guagua_py.learn import histogram, metrics, score_histogram


def sharded(task, logits, outputs, targets, weights, shards):
    parts = np.array_split(np.arange(len(targets)), shards)
    return reduce(
        metrics.merge,
        [metrics.summarise(task, logits[:, at], outputs[:, at], targets[at], weights[at]) for at in parts],
    )


@pytest.mark.slow
@pytest.mark.parametrize("shards", [1, 7])
@pytest.mark.parametrize(("centre", "spread", "decimals"), [(0, 3, 9), (-9, 0.001, 9), (0, 1, 0)])
def test_binary_metrics_agree_with_scikit_learn_for_spread_crowded_and_tied_scores(
    centre, spread, decimals, shards
):
    random = np.random.default_rng(0)
    targets, weights = (random.random(200_000) < 0.1).astype(float), random.random(200_000) * 3
    logits = (centre + spread * (random.normal(size=(1, len(targets))) + targets)).round(decimals).astype("f")
    scores, by = expit(logits.astype(float)), {"sample_weight": weights}
    found = metrics.metrics(sharded("binary", logits, scores, targets, weights, shards))
    assert found["auc"] == pytest.approx(oracle.roc_auc_score(targets, logits[0], **by), abs=1e-6)
    assert found["pr_auc"] == pytest.approx(
        oracle.average_precision_score(targets, logits[0], **by), abs=1e-4
    )
    assert found["log_loss"] == pytest.approx(oracle.log_loss(targets, scores[0], **by))
    assert found["accuracy"] == pytest.approx(oracle.accuracy_score(targets, logits[0] > 0, **by))
    np.testing.assert_allclose(found["confusion"], oracle.confusion_matrix(targets, logits[0] > 0, **by))


def test_ks_and_gains_agree_with_sorting_the_rows():
    random = np.random.default_rng(1)
    targets = (random.random(20_000) < 0.05).astype(float)
    logits = (random.normal(size=(1, 20_000)) + 2 * targets).astype("f")
    found = metrics.metrics(sharded("binary", logits, expit(logits), targets, np.ones(20_000), 3))
    assert found["ks"] == pytest.approx(ks_2samp(logits[0, targets == 1], logits[0, targets == 0]).statistic)
    order = np.argsort(-logits[0])
    assert found["gains"][0]["top"] == 0.001
    for row in found["gains"]:
        top = order[: round(row["top"] * 20_000)]
        expected = (targets[top].mean(), targets[top].sum() / targets.sum(), expit(logits[0, top[-1]]))
        assert (row["precision"], row["recall"], row["score"]) == pytest.approx(expected, rel=1e-5)
        assert row["lift"] == pytest.approx(targets[top].mean() / targets.mean())


def test_score_histograms_do_not_depend_on_the_sharding():
    random = np.random.default_rng(2)
    scores, positive = random.normal(size=150_000), random.random(150_000) < 0.5
    parts = [
        score_histogram.rank(scores[at], positive[at], np.ones(len(at)))
        for at in np.array_split(np.arange(150_000), 9)
    ]
    np.testing.assert_equal(
        reduce(histogram.merge, parts), score_histogram.rank(scores, positive, np.ones(150_000))
    )


def test_one_label_leaves_the_ranking_metrics_undefined():
    logits = np.float32([[1, -1]])
    found = metrics.metrics(metrics.summarise("binary", logits, expit(logits), np.zeros(2), np.ones(2)))
    assert [found[name] for name in ("auc", "pr_auc", "ks", "gains", "accuracy")] == [
        None,
        None,
        None,
        [],
        0.5,
    ]


def test_multiclass_and_regression_metrics_agree_with_scikit_learn():
    random = np.random.default_rng(1)
    logits, classes, weights = random.normal(size=(4, 999)), random.integers(0, 4, 999), random.random(999)
    shares, by = softmax(logits, axis=0), {"sample_weight": weights}
    found = metrics.metrics(sharded("multiclass", logits, shares, classes, weights, 5))
    assert found["auc"] == pytest.approx(
        oracle.roc_auc_score(classes, shares.T, multi_class="ovr", **by), abs=1e-6
    )
    assert found["log_loss"] == pytest.approx(oracle.log_loss(classes, shares.T, **by))
    np.testing.assert_allclose(found["confusion"], oracle.confusion_matrix(classes, logits.argmax(0), **by))

    actual, predicted = logits[0] + logits[1], logits[:1]
    found = metrics.metrics(sharded("regression", predicted, predicted, actual, weights, 5), target_scale=3)
    scorers = {
        "rmse": oracle.root_mean_squared_error,
        "mae": oracle.mean_absolute_error,
        "r2": oracle.r2_score,
    }
    assert {name: found[name] for name in scorers} == pytest.approx(
        {name: score(3 * actual, 3 * predicted[0], **by) for name, score in scorers.items()}
    )
