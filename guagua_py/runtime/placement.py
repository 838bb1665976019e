"""Shares shards out among workers."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise


def contiguous_ranges(sizes: Sequence[int], workers: int) -> list[range]:
    """Ranges of about equal bytes. A worker can merge a contiguous range down to a few subtrees."""
    ends = [0, *accumulate(sizes)]
    # Cuts at multiples of a power of two leave still fewer, for a few percent of imbalance at most.
    grain = 1 << max(0, (len(sizes) // workers // 32).bit_length() - 1)
    cuts = [0]
    for worker in range(1, workers):
        goal = ends[-1] * worker / workers
        cut = bisect_left(ends, goal)
        if cut and goal - ends[cut - 1] < ends[cut] - goal:
            cut -= 1
        cuts.append(min(len(sizes), max(cuts[-1], round(cut / grain) * grain)))
    return [range(first, stop) for first, stop in pairwise([*cuts, len(sizes)])]
