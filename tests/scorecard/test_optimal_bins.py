from itertools import combinations, pairwise

import numpy as np
import pytest

from guagua_py.learn.scorecard import evidence, optimal_bins, regression
from guagua_py.learn.scorecard.pre_bins import round_cuts


def counts_of(negatives, positives):
    return np.array([np.add(negatives, positives), negatives, positives], float)


def binned(counts, direction=0):
    """Bin pre-bins that end at 0, 1, 2 and so on, with no missing value."""
    pre_bins = {"name": "x", "cuts": list(range(counts.shape[1] - 1)), "special": [], "bin_of_slot": []}
    return optimal_bins.bin_number(pre_bins, np.pad(counts, ((0, 0), (1, 0))), direction)


def partitions(count):
    for size in range(count):
        for inner in combinations(range(1, count), size):
            yield list(pairwise([0, *inner, count]))


@pytest.mark.parametrize("seed", range(8))
def test_the_dynamic_programme_finds_what_brute_force_does(seed):
    values, levels = np.random.default_rng(seed).normal(size=(2, 9, 9))
    values[values < -1] = -np.inf
    values[0, 8] = 0
    best = [-np.inf, -np.inf]
    for bins in partitions(8):
        rises = [levels[right] > levels[left] for left, right in pairwise(bins)]
        for shape, is_allowed in enumerate([all(rises), rises == sorted(rises, reverse=True)]):
            best[shape] = max(best[shape], sum(values[each] for each in bins) if is_allowed else -np.inf)
    for found, expected in zip(optimal_bins.best_partitions(values, levels), best, strict=True):
        assert found.value == pytest.approx(expected)
        assert sum(values[each] for each in pairwise([*found.starts, 8])) == pytest.approx(expected)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("seed", range(3))
def test_monotone_bins_have_the_most_iv_of_all_that_are_large_enough(seed, direction):
    random = np.random.default_rng(seed)
    rows = random.choice([60, 400, 1500], 9)
    bad = random.binomial(rows, 0.3 + direction * np.linspace(-0.15, 0.15, 9) + random.normal(0, 0.04, 9))
    good = rows - bad

    def information(bins):
        goods, bads = (np.array([own[a:b].sum() for a, b in bins]) / own.sum() for own in (good, bad))
        return ((goods - bads) * np.log(goods / bads)).sum(), bads / goods

    cost = max(1 / good.sum() + 1 / bad.sum(), 0.002 * information(list(pairwise(range(10))))[0])
    allowed = [
        bins
        for bins in partitions(9)
        if min(rows[a:b].sum() for a, b in bins) >= optimal_bins.MIN_BIN_SHARE * rows.sum()
        and (direction * np.diff(information(bins)[1]) > 0).all()
    ]
    best = max(allowed, key=lambda bins: information(bins)[0] - cost * len(bins))
    assert binned(counts_of(good, bad), direction)["cuts"] == [end - 1 for _, end in best[:-1]]


def test_bins_turn_only_where_the_rows_bear_that_out():
    def signs(bad, direction=0):
        counts = binned(counts_of(1000 - np.array(bad), bad), direction)["counts"][:, :-1]
        return np.sign(np.diff(counts[2] / counts[0])).tolist()

    assert signs([400, 200, 100, 200, 400]) == [-1, -1, 1, 1]
    assert signs([100, 300, 500, 300]) == [1, 1, -1]
    assert signs([100, 200, 300, 400, 380]) == [1, 1, 1]
    assert set(signs([400, 200, 100, 200, 500], 1)) == {1}


def test_bins_without_a_label_or_with_few_rows_have_a_finite_woe():
    woe = evidence.weights_of_evidence(counts_of([900, 50, 0, 0, 0], [100, 0, 30, 3, 0]))
    assert 0 < woe[1] < 5
    assert -7 < woe[2] < 0
    assert woe[3:].tolist() == [0, 0]


def test_like_categories_are_grouped_and_rare_ones_go_with_the_unseen():
    counts = counts_of([900, 500, 898, 502, 80, 3, 2, 0], [100, 500, 102, 498, 20, 0, 4, 0])
    assert optimal_bins.group_categories("x", counts, 4)["bin_of_slot"] == [0, 1, 0, 1, 3, 2, 2, 2]


def test_cuts_are_round_and_keep_few_values_apart():
    assert round_cuts(np.float32([0.1, 0.1, 2, 3, 3, np.nan]), 0) == [1, 2]
    cuts = round_cuts(np.random.default_rng(0).uniform(0, 1000, 20_000).astype(np.float32), 0)
    assert len(cuts) == 49
    assert all(cut == round(cut) for cut in cuts)


def test_a_newton_step_holds_a_coefficient_of_the_wrong_sign_at_zero():
    hessian = np.array([[1, 0, 0], [0, 1, 0.7], [0, 0.7, 1]])
    point = regression.newton_point(np.zeros(3), np.array([0.5, 1, 0.2]), hessian)
    assert point == pytest.approx([-0.5, -1, 0])
