import numpy as np
from scipy import stats

from guagua_py.data.table.train_test_split import SAMPLE, SUBSET, draws, hashes


def test_every_purpose_and_seed_has_uniform_hashes_of_its_own():
    rows = np.arange(4000)
    purposes = [*range(6), 1 << 32, 2**64 - 1]
    streams = [(seed, purpose) for seed in (0, 1, 2) for purpose in purposes]
    table = np.array([hashes(seed, rows, purpose) for seed, purpose in streams])
    assert len(np.unique(table)) == table.size
    assert stats.chisquare(np.bincount(table.view(np.uint8).ravel())).pvalue > 0.001
    correlations = np.corrcoef([draws(seed, rows, purpose) for seed, purpose in streams])
    assert np.abs(correlations - np.eye(len(streams))).max() < 0.07


def test_the_split_and_the_sample_keep_their_rows():
    assert draws(42, np.arange(2), SUBSET).tolist() == [0.5961188718302076, 0.1603653875985772]
    assert draws(42, np.arange(2), SAMPLE).tolist() == [0.17793480742090795, 0.2985262932607088]
