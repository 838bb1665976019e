import json

import numpy as np
import pytest

from guagua_py.learn import rules
from guagua_py.learn.kernels import Kernel
from tests.learn.cases import evaluate
from tests.learn.golden import golden_network, reorder

LETTERS = {"B": "sgd", "M": "manhattan", "Q": "quickprop", "R": "rprop"}


def as_in_guagua(letter, rate, rows):
    """Guagua's B steps along the summed gradient, and its R always starts at 0.1."""
    return rules.RULES[LETTERS[letter]].build({"B": rate * rows, "R": 0.1}.get(letter, rate), rows)


@pytest.mark.parametrize("letter", LETTERS)
def test_rules_follow_guagua_on_given_gradients(shared, letter):
    golden = json.loads((shared / "guagua/golden/update_rules.json").read_text())
    rows, weights = golden["train_size"], np.array(golden["initial_weights"])
    rule = as_in_guagua(letter, golden["learning_rate"], rows)
    state = rule.init(weights)
    for downhill, expected in zip(golden["gradients"], golden["weights_after_update"][letter], strict=True):
        step, state = rule.update(-np.array(downhill) / rows, state, weights, 0.0)
        weights = weights + step
        np.testing.assert_allclose(weights, expected, atol=1e-9, rtol=0)


@pytest.mark.parametrize("letter", LETTERS)
@pytest.mark.parametrize("file", ["nn_4_3_1.json", "nn_3_4_2.json"])
def test_training_follows_guaguas_trajectory(shared, file, letter):
    golden = json.loads((shared / "guagua/golden" / file).read_text())
    network, weights, tiles = golden_network(golden, np.float64)
    trajectory, rows = golden["trajectories"][letter], len(golden["inputs"])
    rule = as_in_guagua(letter, trajectory["learning_rate"], rows)
    state = rule.init(weights)
    for expected in trajectory["weights_after_update"]:
        loss, gradient, _ = evaluate(Kernel("numpy"), network, weights, tiles)
        step, state = rule.update(gradient / rows, state, weights, loss / rows)
        weights = weights + step
        np.testing.assert_allclose(weights, reorder(expected, network), atol=1e-9, rtol=0)


@pytest.mark.parametrize("name", rules.RULES)
def test_each_rule_finds_a_penalised_minimum_in_float32_without_changing_its_arguments(name):
    recipe, goal = rules.RULES[name], np.float32([1, -2, 0.5])
    rule = rules.chain(rules.l2_penalty(1.0, exempt=np.array([2])), recipe.build(recipe.default_rate, 1000))
    weights = np.zeros(3, np.float32)
    state = rule.init(weights)
    for _ in range(300):
        gradient = weights - goal
        gradient.flags.writeable = weights.flags.writeable = False
        step, state = rule.update(gradient, state, weights, 0.0)
        weights = weights + step
    assert weights.dtype == np.float32
    np.testing.assert_allclose(weights, [0.5, -1, 0.5], atol=0.011)
