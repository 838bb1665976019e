"""Shares shards out among workers."""

import heapq
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, pairwise

_WORTH_A_MOVE = 0.13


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


def near_their_blocks(
    ranges: Sequence[range], hosts: Mapping[int, str], blocks: Sequence[Mapping[str, int]]
) -> dict[int, list[int]]:
    """A range for each worker. Whole ranges pay off in every round, and near blocks only while loading."""
    free: dict[str, list[int]] = {}
    for worker, host in hosts.items():
        free.setdefault(host, []).append(worker)
    near: Counter[tuple[int, str]] = Counter()
    for number, shards in enumerate(ranges if blocks else ()):
        for shard in shards:
            near.update({(number, host): size for host, size in blocks[shard].items() if host in free})
    takers: dict[int, int] = {}
    for (number, host), _ in near.most_common():
        if number not in takers and free[host]:
            takers[number] = free[host].pop(0)
    others = iter(sorted(worker for workers in free.values() for worker in workers))
    return {takers[n] if n in takers else next(others): list(shards) for n, shards in enumerate(ranges)}


def share_out(
    shards: Sequence[int], sizes: Sequence[int], loads: Mapping[int, float], speeds: Mapping[int, float]
) -> dict[int, list[int]]:
    """Gives each shard to the worker that would finish soonest with it, as runs of neighbours."""
    usual = sum(sizes[shard] for shard in shards) / max(1, len(shards))
    queue = [((loads[worker] + usual) / speed, worker, loads[worker]) for worker, speed in speeds.items()]
    heapq.heapify(queue)
    taken: dict[int, list[int]] = {}
    for shard in sorted(shards, key=lambda shard: -sizes[shard]):
        _, worker, load = queue[0]
        taken.setdefault(worker, []).append(shard)
        load += sizes[shard]
        heapq.heapreplace(queue, ((load + usual) / speeds[worker], worker, load))
    # Shards of one size are interchangeable, so each worker can have neighbours.
    alike: dict[int, list[int]] = {}
    for shard in sorted(shards, reverse=True):
        alike.setdefault(sizes[shard], []).append(shard)
    return {worker: sorted(alike[sizes[shard]].pop() for shard in taken[worker]) for worker in sorted(taken)}


def plan_moves(
    sizes: Sequence[int],
    owned: Mapping[int, Collection[int]],
    speeds: Mapping[int, float],
    copies: Mapping[int, Collection[int]],
) -> dict[int, int]:
    """Each shard that should move, with its new owner. A worker without a speed gives up all."""
    loads: dict[int, float] = {worker: sum(sizes[shard] for shard in own) for worker, own in owned.items()}
    slowest_before = max(loads[worker] / speed for worker, speed in speeds.items())
    fair = sum(loads.values()) / sum(speeds.values())
    owner = {shard: worker for worker, own in owned.items() for shard in own}
    moves: dict[int, int] = {}

    def is_surplus(shard: int) -> bool:
        return loads[owner[shard]] - sizes[shard] / 2 >= fair * speeds.get(owner[shard], 0)

    for taker, speed in speeds.items():  # what is loaded already moves for free
        for shard in sorted(copies[taker], reverse=True):
            is_wanted = loads[taker] + sizes[shard] / 2 <= fair * speed
            if shard in owner and shard not in moves and is_wanted and is_surplus(shard):
                moves[shard] = taker
                loads[owner[shard]] -= sizes[shard]
                loads[taker] += sizes[shard]
    is_free = bool(moves)
    released = []
    for giver, own in owned.items():
        for shard in sorted(own, reverse=True):
            if shard not in moves and is_surplus(shard):
                released.append(shard)
                loads[giver] -= sizes[shard]
    for taker, shards in share_out(released, sizes, loads, speeds).items():
        loads[taker] += sum(sizes[shard] for shard in shards)
        moves |= {shard: taker for shard in shards if owner[shard] != taker}

    gain = 1 - max(loads[worker] / speed for worker, speed in speeds.items()) / (slowest_before or 1)
    drains = any(owner[shard] not in speeds for shard in moves)
    employs = any(not owned[taker] for taker in moves.values())
    return moves if drains or gain >= _WORTH_A_MOVE or ((employs or is_free) and gain >= 0) else {}
