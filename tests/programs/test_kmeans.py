import io

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans

import guagua_py as gg
from tests.programs.public_sets import LABELS, training_rows
from tests.support import guagua, run_here, write_rows

CORNERS = np.array([[0, 0], [10, 0], [0, 30]])


@pytest.fixture
def blobs(tmp_path):
    points = CORNERS[np.arange(900) % 3] + np.random.default_rng(0).normal(0, 0.5, (900, 2)) + 1e5
    return write_rows(tmp_path / "points.csv", [["x", "y"], *points.round(2)])


@pytest.mark.slow
@pytest.mark.parametrize("k", [3, 16])
@pytest.mark.parametrize("name", [name for name in LABELS if not name.startswith("agaricus")])
def test_inertia_is_within_two_percent_of_scikit_learns_best_of_ten(shared, name, k):
    path, label = shared / "data" / name, LABELS[name]
    result = run_here(path, program="kmeans", input__label=label, model__k=k)
    points, _, _ = training_rows(path, input__label=label, input__test_fraction=0)
    inertia = np.min(
        [np.square(points - centre).sum(axis=1) for centre in result.state["centres"]], axis=0
    ).sum()
    assert result.summary["inertia"] == pytest.approx(inertia, rel=1e-5)
    peer = KMeans(k, n_init=10, random_state=0).fit(points.astype(np.float32))
    assert inertia <= 1.02 * peer.inertia_


@pytest.mark.parametrize("standardize", [True, False])
def test_centres_are_in_the_columns_units_and_predict_assigns_rows(tmp_path, blobs, standardize):
    result = run_here(
        blobs, program="kmeans", model__k=3, input__standardize=standardize, output=tmp_path / "out"
    )
    assert (result.summary["inputs"], result.summary["stopped"]) == (["x", "y"], "converged")
    found = pd.read_csv(io.StringIO(guagua("predict", tmp_path / "out", "-i", blobs).stdout))
    np.testing.assert_allclose(
        result.summary["centres"][found.prediction], CORNERS[np.arange(900) % 3] + 1e5, rtol=0, atol=0.1
    )
    assert gg.load_model(tmp_path / "out").predict(pd.read_csv(blobs)).tolist() == found.prediction.tolist()
    assert np.square(found.distance).sum() == pytest.approx(result.summary["inertia"], rel=1e-5)
    assert (
        "a model of kmeans cannot be evaluated"
        in guagua("evaluate", tmp_path / "out", "-i", blobs, status=2).stderr
    )


def test_as_many_clusters_as_distinct_points_and_no_more(tmp_path):
    path = write_rows(tmp_path / "points", [[1, 1]] * 5000 + [[n, 2] for n in (5, 9, 2, 7)] * 3)
    settings = {"program": "kmeans", "input__shard_bytes": 3000}
    assert sorted(run_here(path, model__k=5, **settings).summary["sizes"]) == [3, 3, 3, 3, 5000]
    with pytest.raises(gg.DataError, match="k is 6, but the training rows hold only 5 distinct points"):
        run_here(path, model__k=6, **settings)


def test_an_empty_cluster_moves_to_the_farthest_point(tmp_path, blobs):
    far = write_rows(tmp_path / "far.csv", [["x", "y"], *(np.array([[5, 10], [900, 0], [0, 900]]) + 1e5)])
    run_here(far, program="kmeans", model__k=3, output=tmp_path / "start")
    summary = run_here(blobs, program="kmeans", model__k=3, model__init=tmp_path / "start").summary
    assert summary["counters"]["empty clusters refilled"] >= 2
    assert summary["sizes"].min() > 0
    assert summary["sizes"].sum() == 900


def test_row_weights_move_a_centre(tmp_path):
    path = write_rows(tmp_path / "points", [["x", "w"], [0, 1], [4, 3], [100, 1], [50, 0]])
    centres = run_here(path, program="kmeans", model__k=2, input__weight="w").summary["centres"]
    np.testing.assert_allclose(sorted(centres.ravel()), [3, 100], rtol=1e-5)
