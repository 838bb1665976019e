from functools import reduce

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score, root_mean_squared_error

from guagua_py.learn import metrics


def sharded(task, logits, targets, shards):
    parts = np.array_split(np.arange(len(targets)), shards)
    return reduce(metrics.merge, [metrics.summarise(task, logits[:, part], targets[part]) for part in parts])


@pytest.mark.parametrize(("centre", "spread", "decimals"), [(0, 3, 9), (-9, 0.001, 9), (0, 1, 0)])
def test_auc_agrees_with_scikit_learn_for_spread_crowded_and_tied_scores(centre, spread, decimals):
    random = np.random.default_rng(0)
    targets = (random.random(200_000) < 0.1).astype(np.float32)
    logits = (centre + spread * (random.normal(size=(1, len(targets))) + targets)).round(decimals).astype("f")
    found = [metrics.metrics(sharded("binary", logits, targets, shards)) for shards in (1, 7)]
    assert found[0] == found[1]
    assert found[0]["auc"] == pytest.approx(roc_auc_score(targets, logits[0]), abs=1e-6)
    assert found[0]["accuracy"] == accuracy_score(targets, logits[0] > 0)


def test_auc_is_undefined_with_one_label():
    summary = metrics.summarise("binary", np.float32([[1, -1]]), np.ones(2))
    assert metrics.metrics(summary) == {"auc": None, "accuracy": 0.5}


def test_accuracy_and_rmse_agree_with_scikit_learn():
    random = np.random.default_rng(1)
    logits, classes = random.normal(size=(4, 999)), random.integers(0, 4, 999)
    assert metrics.metrics(sharded("multiclass", logits, classes, 5)) == {
        "accuracy": accuracy_score(classes, logits.argmax(0))
    }
    rmse = metrics.metrics(sharded("regression", logits[:1], logits[1], 5), target_scale=3)["rmse"]
    assert rmse == pytest.approx(root_mean_squared_error(3 * logits[1], 3 * logits[0]))
