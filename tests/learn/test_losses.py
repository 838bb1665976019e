"""The losses of boosting agree with scikit-learn's metrics, and their derivatives with differences."""

import numpy as np
import pytest
from sklearn import metrics

from guagua_py.learn.losses import loss_for

RANDOM = np.random.default_rng(0)
AMOUNTS = RANDOM.gamma(2, 1.5, 400)
COUNTS = RANDOM.poisson(1.2, 400).astype(float)


def huber(targets, predicted):
    from scipy.special import huber

    return huber(0.8, targets - predicted).mean()


def deviance(power):
    return lambda targets, predicted: metrics.mean_tweedie_deviance(targets, predicted, power=power)


CASES = [
    ("squared", None, "regression", AMOUNTS, metrics.mean_squared_error, 2),
    ("absolute", None, "regression", AMOUNTS, metrics.mean_absolute_error, 1),
    ("huber", 0.8, "regression", AMOUNTS, huber, 1),
    ("quantile", 0.9, "regression", AMOUNTS, lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.9), 1),
    ("poisson", None, "regression", COUNTS, deviance(1), 2),
    ("gamma", None, "regression", AMOUNTS, deviance(2), 2),
    ("tweedie", 1.3, "regression", COUNTS * AMOUNTS, deviance(1.3), 2),
    ("log", None, "binary", np.minimum(COUNTS, 1), metrics.log_loss, 1),
    ("log", None, "multiclass", np.minimum(COUNTS, 2), metrics.log_loss, 1),
]


@pytest.mark.parametrize(("name", "parameter", "task", "targets", "metric", "factor"), CASES)
def test_errors_and_derivatives(name, parameter, task, targets, metric, factor):
    loss = loss_for({"name": name, "parameter": parameter}, task)
    raw_scores = np.random.default_rng(1).normal(0.5, 1, (3 if task == "multiclass" else 1, 400))
    expansion = loss.expand(raw_scores, targets)
    assert expansion.errors.mean() == pytest.approx(metric(targets, loss.outputs(raw_scores).T.squeeze()))
    np.testing.assert_allclose(expansion.errors, loss.row_errors(raw_scores, targets), atol=1e-12)

    step = np.zeros((len(raw_scores), 1))
    step[-1] = 1e-6
    above, below = loss.expand(raw_scores + step, targets), loss.expand(raw_scores - step, targets)
    slopes = (above.errors - below.errors) / 2e-6 / factor
    np.testing.assert_allclose(expansion.gradients[-1], slopes, atol=1e-6)
    if name not in ("absolute", "huber", "quantile"):
        curvatures = (above.gradients - below.gradients)[-1] / 2e-6
        np.testing.assert_allclose(expansion.hessians[-1], curvatures, atol=1e-6)

    if name != "huber":
        weights = np.linspace(0.5, 2, 400)
        constant = np.repeat(loss.best_constant(targets, weights, len(raw_scores))[:, None], 400, axis=1)
        errors = [loss.row_errors(constant + shift * step, targets) @ weights for shift in (0, -1e4, 1e4)]
        assert errors[0] == min(errors)
