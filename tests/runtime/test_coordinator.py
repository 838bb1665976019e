import itertools
import random

import pytest

from guagua_py.runtime import coordinator as c
from guagua_py.runtime.tree import Span


def in_round_one(shards=4, workers=2):
    machine = c.Coordinator([1] * shards, workers)
    for event in [*map(c.WorkerJoined, range(workers)), c.RoundOpened(1)]:
        machine.handle(event)
    return machine


def result(worker, number, *spans):
    return c.ResultArrived(worker, number, tuple(Span(*span) for span in spans))


def test_nothing_starts_before_the_quorum():
    machine = c.Coordinator([1] * 4, 2)
    assert machine.handle(c.RoundOpened(1)) == machine.handle(c.WorkerJoined(0)) == []
    assert machine.handle(c.WorkerJoined(1)) == [
        *(c.Enlist(0), c.Enlist(1)),
        *(c.Load(0, (0, 1)), c.Compute(0, 1, (0, 1))),
        *(c.Load(1, (2, 3)), c.Compute(1, 1, (2, 3))),
    ]


def test_a_round_commits_with_its_last_shard():
    machine = in_round_one()
    assert machine.handle(result(1, 1, (2, 4))) == [c.Merge()]
    assert machine.handle(result(0, 1, (0, 2))) == [c.Merge(), c.Commit(1)]


@pytest.mark.parametrize(
    "stray",
    [
        result(1, 1, (2, 4)),
        result(0, 0, (0, 2)),
        result(9, 1, (0, 2)),
        result(0, 1, (0, 1), (0, 1)),
        result(0, 1, (0, 1 << 31)),
        result(0, 1),
    ],
    ids=["repeated", "late", "stranger", "overlapping", "oversized", "empty"],
)
def test_a_result_that_is_not_owed_is_counted_and_ignored(stray):
    machine = in_round_one()
    machine.handle(result(1, 1, (2, 4)))
    assert machine.handle(stray) == []
    assert machine.ignored_results == 1


def test_a_lost_workers_shards_move_and_only_missing_ones_are_computed_again():
    machine = in_round_one()
    machine.handle(result(1, 1, (2, 3)))
    assert machine.handle(c.WorkerLost(1)) == [c.Load(0, (2, 3)), c.Compute(0, 1, (3,))]


def test_a_long_wait_is_explained_less_and_less_often():
    machine = in_round_one()
    for event in (c.ShardLoaded(1, 2), result(0, 1, (0, 2))):
        machine.handle(event)
    reports = {now: said for now in range(50) if (said := machine.handle(c.Ticked(now)))}
    assert list(reports) == [10, 20, 40]
    assert reports[10] == [c.ReportWait("waiting for worker 1 to load shard 3 (for 10 s)")]


@pytest.mark.parametrize("seed", range(200))
def test_each_round_merges_every_shard_once_while_workers_come_and_go(seed):
    draw = random.Random(seed)
    count = draw.randint(1, 20)
    machine, numbers = c.Coordinator([draw.randint(1, 9) for _ in range(count)], 2), itertools.count()
    held, in_flight, merged, committed = {}, [], [], []

    def feed(event):
        for order in machine.handle(event):
            match order:
                case c.Load(worker, shards):
                    held[worker].update(shards)
                case c.Compute(worker, number, shards):
                    assert held[worker] >= set(shards)
                    in_flight.extend(result(worker, number, (shard, shard + 1)) for shard in shards)
                case c.Merge():
                    merged.append(event.spans[0].first)
                case c.Commit(number):
                    assert sorted(merged) == list(range(count))
                    merged.clear()
                    committed.append(number)
                    feed(c.RoundOpened(number + 1))

    feed(c.RoundOpened(1))
    for _ in range(1500):
        luck = draw.random()
        if len(held) < 2 or luck < 0.02:
            held[worker := next(numbers)] = set()
            feed(c.WorkerJoined(worker))
        elif luck < 0.05:
            for worker in draw.sample(list(held), draw.choice([1, len(held)])):
                del held[worker]
                feed(c.WorkerLost(worker))
        else:
            chosen = draw.randrange(len(in_flight))
            feed(in_flight[chosen] if luck < 0.15 else in_flight.pop(chosen))
    assert committed[:3] == [1, 2, 3]
