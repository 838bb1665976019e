import random

from guagua_py.runtime.protocol.merge_tree import MergeTree, ShardRange
from guagua_py.runtime.scheduler.placement import contiguous_ranges


def bracket(left, right):
    return f"({left} {right})"


def expected(first, stop):
    if stop - first == 1:
        return str(first)
    half = 1
    while half * 2 < stop - first:
        half *= 2
    return bracket(expected(first, first + half), expected(first + half, stop))


def test_any_placement_and_arrival_order_merges_in_the_same_tree():
    draw = random.Random(0)
    for count in [*range(1, 40), 129]:
        for workers in (1, 2, 5):
            trees = [MergeTree(count, bracket) for _ in range(workers)]
            for shard in draw.sample(range(count), count):
                draw.choice(trees).add(ShardRange(shard, shard + 1), str(shard))
            subtrees = [item for tree in trees for item in tree.subtrees().items()]
            master = MergeTree(count, bracket)
            for shard_range, value in draw.sample(subtrees, len(subtrees)):
                assert shard_range.is_subtree(count)
                master.add(shard_range, value)
            assert master.total() == expected(0, count)


def test_a_contiguous_range_is_never_held_as_many_results():
    tree = MergeTree(10_000, lambda left, right: left + right)
    for shard in range(1237, 9001):
        tree.add(ShardRange(shard, shard + 1), 1)
        assert len(tree.subtrees()) <= 26


def test_an_empty_result_contributes_nothing():
    tree = MergeTree(3, bracket)
    for shard, value in enumerate(["a", None, "c"]):
        tree.add(ShardRange(shard, shard + 1), value)
    assert tree.total() == "(a c)"


def test_ranges_cover_all_shards_and_balance_bytes():
    draw = random.Random(0)
    for count, workers in ((1, 5), (7, 7), (177, 2), (1000, 3), (10_000, 1000)):
        sizes = [draw.randint(50, 100) for _ in range(count)]
        ranges = contiguous_ranges(sizes, workers)
        assert len(ranges) == workers
        assert [shard for part in ranges for shard in part] == list(range(count))
        assert (
            max(sum(sizes[shard] for shard in part) for part in ranges) <= 1.04 * sum(sizes) / workers + 100
        )
