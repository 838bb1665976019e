import json
from dataclasses import replace

import numpy as np
import pytest

from guagua_py.errors import ConfigError
from guagua_py.learn import kernels
from guagua_py.learn.kernels import Kernel
from guagua_py.learn.network.architecture import Activation, Head, Network, from_tiles, to_tiles
from tests.learn.cases import evaluate, odd_cases
from tests.learn.golden import golden_network, reorder

NUMPY = Kernel("numpy")


def test_numpy_gradient_agrees_with_finite_differences():
    for network, weights, tiles in odd_cases(36, np.float64, widest=5):
        network = replace(network, flat_spot=0)
        expected = [
            (NUMPY.run(network, weights + nudge, tiles) - NUMPY.run(network, weights - nudge, tiles)) / 2e-7
            for nudge in np.eye(len(weights)) * 1e-7
        ]
        np.testing.assert_allclose(
            evaluate(NUMPY, network, weights, tiles)[1], expected, atol=1e-4, rtol=1e-5
        )


@pytest.mark.parametrize("name", kernels.available())
def test_each_kernel_agrees_with_float64_numpy_over_odd_shapes(name):
    for network, weights, tiles in odd_cases(240):
        loss, gradient, logits = evaluate(Kernel(name), network, weights, tiles)
        exact = evaluate(NUMPY, network, weights.astype(np.float64), tiles.astype(np.float64))
        assert loss == pytest.approx(exact[0], rel=1e-5), network
        assert np.abs(gradient - exact[1]).max() <= 2e-5 * np.abs(exact[1]).max() + 1e-6, network
        assert np.abs(logits - exact[2]).max() <= 1e-5 * np.abs(exact[2]).max() + 1e-6, network
        assert Kernel(name).run(network, weights, tiles) == loss


@pytest.mark.parametrize("name", kernels.available())
def test_log_loss_keeps_its_precision_from_tiny_to_huge_logits(name):
    network, weights = Network((1, 1), Activation.RELU, Head.SIGMOID_LOG), np.float32([1, 0])
    for logit in (-25, -12, -3, -1e-4, 0, 0.7, 17, 90, 1e6):
        tiles = to_tiles(np.float32([[logit]]), np.zeros((1, 1)), np.ones((1, 1)))
        loss, gradient, _ = evaluate(Kernel(name), network, weights, tiles)
        assert loss == pytest.approx(np.logaddexp(0, logit), rel=2e-6, abs=0)
        assert gradient[1] == pytest.approx(1 / (1 + np.exp(-logit)), rel=2e-6, abs=0)


@pytest.mark.parametrize("name", kernels.available())
def test_a_nan_weight_reaches_the_loss(name):
    for network, weights, tiles in odd_cases(12):
        weights[0] = np.nan
        assert np.isnan(Kernel(name).run(network, weights, tiles))


@pytest.mark.parametrize("file", ["nn_4_3_1.json", "nn_3_4_2.json"])
@pytest.mark.parametrize(
    ("name", "dtype", "tolerance"),
    [("numpy", np.float64, 1e-12), *((name, np.float32, 2e-6) for name in kernels.available())],
)
def test_outputs_gradient_and_error_agree_with_guagua(shared, file, name, dtype, tolerance):
    golden = json.loads((shared / "guagua/golden" / file).read_text())
    network, weights, tiles = golden_network(golden, dtype)
    rows = len(golden["inputs"])
    loss, gradient, logits = evaluate(Kernel(name), network, weights, tiles)
    np.testing.assert_allclose(
        network.loss.outputs(from_tiles(logits))[:, :rows].T, golden["outputs"], atol=tolerance
    )
    np.testing.assert_allclose(-gradient, reorder(golden["gradient"], network), atol=tolerance)
    assert network.error(loss / rows) == pytest.approx(golden["error"], abs=tolerance)


def test_the_fastest_kernel_is_the_default_and_the_environment_can_force_another(monkeypatch):
    monkeypatch.delenv("GUAGUA_KERNEL", raising=False)
    assert kernels.choose().name == kernels.available()[0]
    assert kernels.choose("float64").name == "numpy"
    monkeypatch.setenv("GUAGUA_KERNEL", "numpy")
    assert kernels.choose().name == "numpy"
    monkeypatch.setenv("GUAGUA_KERNEL", "sse2")
    with pytest.raises(ConfigError, match="can run only"):
        kernels.choose()


def test_bias_positions_are_the_last_of_each_row():
    network = Network((2, 3, 1), Activation.RELU, Head.SIGMOID_LOG)
    assert network.bias_positions().tolist() == [2, 5, 8, 12]
