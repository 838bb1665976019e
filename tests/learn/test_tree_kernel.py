"""The C kernel of trees has the same bits as its NumPy form, and both agree with plain definitions."""

import itertools

import numpy as np
import pytest
from scipy import sparse

from guagua_py.learn.trees import _kernel, features, leaves, numpy_kernel
from guagua_py.learn.trees.binning import Binning
from guagua_py.learn.trees.ensemble import Ensemble, Tree
from guagua_py.learn.trees.layouts import (
    FEATURE,
    ORDERED,
    SPLIT_WIDTH,
    UNORDERED,
    SplitRules,
    goes_left,
    row_keys,
    unpacked,
)
from guagua_py.learn.trees.quantisation import Quantisation
from guagua_py.learn.trees.thresholds import thresholds_of_sample

KERNELS = [_kernel, numpy_kernel]
each_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=["c", "numpy"])


class Columns:
    category_numbers = ()

    def __init__(self, numbers):
        self.numbers = numbers
        self.sparse_values = sparse.csr_array(numbers.T)

    def __len__(self):
        return self.numbers.shape[1]


def binned(random, rows, width, is_sparse=False):
    """Return binned rows, and their bins as a dense array of the shape (features, rows)."""
    numbers = (random.normal(size=(width, rows)) * random.choice([1, 3, 300], (width, 1))).round()
    numbers[random.random(numbers.shape) < 0.6 * is_sparse] = 0
    numbers[::2, ::7] = np.nan
    columns = Columns(numbers.astype(np.float32))
    found = features.number_features(columns.numbers, 255)
    dense = Binning.of(found).bin(columns, np.zeros(rows, np.uint32))
    return (Binning.of(found, True).bin(columns) if is_sparse else dense), dense.by_feature


def random_splits(random, count, width, with_sets):
    splits = random.integers(-(2**31), 2**31, (count, SPLIT_WIDTH), np.int32)
    for number, split in enumerate(splits):
        bounds = (1, 0) if with_sets and number % 3 == 0 else (random.integers(2), random.integers(1, 12))
        split[:4] = random.integers(number + 1), random.integers(width), *bounds
    return splits


def leaves_by_walking(splits, by_feature):
    numbers = np.zeros(by_feature.shape[1], int)
    for number, split in enumerate(splits):
        numbers[(numbers == split[0]) & ~goes_left(split)[by_feature[split[FEATURE]]]] = number + 1
    return numbers


@pytest.mark.parametrize(
    ("name", "values"),
    [("exp", np.linspace(-700, 700, 20_001)), ("log", np.geomspace(1e-300, 1e300, 20_001))],
)
def test_exp_and_log_are_accurate_and_equal_in_both_kernels(name, values):
    values = np.append(values, np.random.default_rng(0).uniform(0.5, 2, 5000))
    found = np.empty((2, len(values)))
    for kernel, out in zip(KERNELS, found, strict=True):
        getattr(kernel, name)(values, out)
    np.testing.assert_array_equal(found[0], found[1])
    np.testing.assert_allclose(found[0], getattr(np, name)(values), rtol=2e-14, atol=1e-16)


@each_kernel
@pytest.mark.parametrize("max_bins", [2, 17, 255])
def test_a_value_gets_the_first_bin_that_reaches_it(kernel, max_bins):
    sample = np.random.default_rng(0).standard_cauchy(3001).astype(np.float32)
    thresholds = thresholds_of_sample(sample, max_bins)
    values = np.concatenate([[np.nan, -3e38, 3e38], thresholds[1:-1], sample], dtype=np.float32)
    found = np.empty(len(values), np.uint8)
    kernel.bin_values(values, thresholds, found)
    assert len(thresholds) == max_bins + 1
    assert found.tolist() == [0, *((thresholds < value).sum() for value in values[1:])]
    assert np.ptp(np.bincount(found[-len(sample) :])[1:]) <= 1


def test_a_very_common_value_takes_only_one_bin():
    sample = np.concatenate([np.zeros(90_000), np.arange(1, 10_001)], dtype=np.float32)
    thresholds = thresholds_of_sample(sample, 101)
    assert np.bincount(np.searchsorted(thresholds, sample)).tolist() == [0, 90_000, *[100] * 100]


def test_neighbouring_floats_get_bins_of_their_own():
    sample = np.array([0, 1, 2, 0x3F800001, 0x3F800002, 0x7F7FFFFE, 0x7F7FFFFF], np.int32).view(np.float32)
    assert np.searchsorted(thresholds_of_sample(sample, 255), sample).tolist() == list(range(1, 8))


def test_rounding_is_unbiased_bounded_and_equal_in_both_kernels():
    rows = 100_000
    gradients = np.append(np.full(rows - 2, -0.3), [1e9, -1e9])
    found = np.empty((2, rows, 2), np.int16)
    for kernel, out in zip(KERNELS, found, strict=True):
        kernel.quantise(gradients, np.full(rows, 0.26), row_keys(np.arange(rows), 1), 5, (1, 10), 63, out)
    np.testing.assert_array_equal(found[0], found[1])
    np.testing.assert_allclose(found[0, :-2].mean(axis=0), [-0.3, 2.6], atol=0.005)
    assert found[0, -2:, 0].tolist() == [63, -63]


@pytest.mark.parametrize("rows", [1, 65_538, 65_539, 34_087_042, 34_087_043, 10**11])
def test_no_sum_over_all_rows_can_overflow(rows):
    levels, lanes = Quantisation.for_histograms(rows)
    assert 63 <= levels < 2**15
    assert rows * levels < (2**31 if lanes == 1 else 2**53)
    assert rows * Quantisation.for_leaves(rows).levels < 2**63


@each_kernel
@pytest.mark.parametrize("lanes", [1, 2])
@pytest.mark.parametrize(("width", "is_sparse"), [(1, False), (15, False), (133, False), (9, True)])
def test_histograms_of_a_partition_are_the_sums_by_leaf_and_bin(kernel, lanes, width, is_sparse):
    random = np.random.default_rng(width)
    bins, by_feature = binned(random, 2500, width, is_sparse)
    splits = random_splits(random, 5, width, not is_sparse)
    order = np.arange(2500, dtype=np.int32)
    spans = np.tile(np.array([0, 2500], np.int32), (6, 1))
    kernel.partition(bins, splits[:2], 0, order, spans)
    kernel.partition(bins, splits, 2, order, spans)
    quantised = random.integers([-32767, 0], 32767, (2500, 2), np.int16)
    found = np.zeros((6, lanes, bins.offsets[-1] + 2), np.int64)
    kernel.add_histograms(bins, quantised, order, spans, lanes, found)
    for leaf, histogram in enumerate(found):
        rows = np.flatnonzero(leaves_by_walking(splits, by_feature) == leaf)
        assert order[slice(*spans[leaf])].tolist() == rows.tolist()
        expected = np.zeros((bins.offsets[-1], 2), int)
        np.add.at(expected, by_feature[:, rows] + bins.offsets[:-1, None], quantised[rows])
        if is_sparse:
            expected[bins.offsets[:-1] + bins.zero_bins] = 0
        sums = np.transpose(unpacked(histogram))
        np.testing.assert_array_equal(sums[:-2], expected)
        assert (sums[-2].tolist(), histogram[-1, -1]) == (quantised[rows].sum(axis=0).tolist(), len(rows))


@each_kernel
@pytest.mark.parametrize(("with_sets", "is_sparse"), [(False, False), (True, False), (False, True)])
def test_trees_add_the_value_of_each_rows_leaf(kernel, with_sets, is_sparse):
    random = np.random.default_rng(3)
    bins, by_feature = binned(random, 4200, 6, is_sparse)
    trees = []
    expected = np.zeros((2, 4200))
    for number, count in enumerate([0, 7, 255, 256]):
        splits = random_splits(random, count, 6, with_sets)
        trees.append(Tree(splits, np.ones(count), random.normal(size=count + 1), np.ones(count + 1, int)))
        expected[number % 2] += trees[-1].values[leaves_by_walking(splits, by_feature)]
    ensemble = Ensemble.of(trees)
    found = np.zeros((2, 4200))
    kernel.add_trees(bins, ensemble.splits, ensemble.split_counts, ensemble.values, 2, found)
    np.testing.assert_array_equal(found, expected)
    assert ensemble.is_valid(6, is_sparse)
    assert not ensemble.is_valid(5, is_sparse)


def random_histogram(random, bin_counts, lanes):
    rows = np.column_stack([random.integers(-900, 1000, 300), random.integers(1, 1000, 300)])
    sums = [np.zeros((count, 2), int) for count in bin_counts]
    for own in sums:
        np.add.at(own, random.integers(random.integers(2), len(own), 300), rows)
    gradients, hessians = np.vstack([*sums, rows.sum(axis=0), [0, 300]]).T
    histogram = np.array([gradients, hessians] if lanes == 2 else [(gradients << 32) + hessians])
    return histogram, np.cumsum([0, *bin_counts], dtype=np.int32), sums


@pytest.mark.parametrize("seed", range(60))
def test_both_kernels_choose_the_same_split(seed):
    random = np.random.default_rng(seed)
    histogram, offsets, _ = random_histogram(random, random.choice([2, 5, 40, 256], 4), 1 + seed % 2)
    kinds = random.integers(0, 3, 4, np.int8)
    directions = (random.integers(-1, 2, 4) * (kinds == ORDERED) * (seed % 3 == 0)).astype(np.int8)
    l1, l2, bound = random.choice([0, 0.7]), random.choice([0, 2.5]), random.choice([np.inf, 0.4])
    rules = SplitRules(1e-3, 1e-3, l1, l2, random.choice([1, 9000]), -bound, bound, 5000, 700, 0.01)
    splits = np.zeros((2, SPLIT_WIDTH), np.int32)
    in_c, in_numpy = (
        kernel.best_split(histogram, offsets, kinds, directions, rules, split)
        for kernel, split in zip(KERNELS, splits, strict=True)
    )
    assert in_c == in_numpy
    assert splits[0].tolist() == splits[1].tolist()


@each_kernel
@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("kind", [ORDERED, UNORDERED])
def test_the_split_is_the_best_of_all_that_are_possible(kernel, seed, kind):
    histogram, offsets, (sums,) = random_histogram(np.random.default_rng(seed), [8], 1)

    def gain(is_left):
        sides = [sums[is_left].sum(axis=0), sums[~is_left].sum(axis=0), sums.sum(axis=0)]
        left, right, whole = (gradient**2 / max(hessian, 1) for gradient, hessian in sides)
        return left + right - whole

    possible = [np.array(each) for each in itertools.product([False, True], repeat=8)]
    if kind == ORDERED:
        possible = [each for each in possible if sorted(each[1:], reverse=True) == list(each[1:])]
    rules = SplitRules(1, 1, 0, 0, 1, -np.inf, np.inf, 0, 1, 0)
    split = np.zeros(SPLIT_WIDTH, np.int32)
    found, *_ = kernel.best_split(histogram, offsets, np.int8([kind]), np.int8([0]), rules, split)
    assert found == pytest.approx(max(map(gain, possible)))
    assert found == pytest.approx(gain(goes_left(split)[:8]))


@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.9])
def test_a_leafs_quantile_is_close_to_the_exact_one(quantile):
    random = np.random.default_rng(1)
    leaf_numbers = random.integers(0, 3, 30_000)
    residuals = random.normal(size=30_000) * np.array([1e-3, 1, 20])[leaf_numbers] + 1e-2
    histograms = leaves.residual_histograms(residuals, leaf_numbers, np.full(30_000, 7.0), 3)
    expected = np.array([np.quantile(residuals[leaf_numbers == leaf], quantile) for leaf in range(3)])
    misses = leaves.residual_quantiles(histograms, quantile) - expected
    assert (np.abs(misses) < np.array([1e-3, 1, 20]) * 0.3 * np.array([1, 0.1, 0.1])).all()


def test_a_fold_of_target_statistics_does_not_see_its_own_labels():
    random = np.random.default_rng(0)
    categories = random.integers(0, 200, 4000)
    keys = row_keys(np.arange(4000), 0)
    labels = random.integers(0, 2, 4000)
    addends = np.vstack([np.ones((2, 4000)), labels])
    _, statistic = features.category_features(0, features.sum_by_category(categories, 201, keys, addends))
    with_own_label = statistic.table[0, categories]
    without = statistic.table[1 + keys % features.FOLDS, categories]
    assert np.corrcoef(with_own_label, labels)[0, 1] > 0.15
    assert abs(np.corrcoef(without, labels)[0, 1]) < 0.04
