import os
from collections import Counter

import pytest

from guagua_py.runtime.protocol.merge_tree import Span
from guagua_py.runtime.scheduler import events as ev
from guagua_py.runtime.scheduler.coordinator import Coordinator, Policy
from tests.runtime import simulation

SCHEDULES = int(os.environ.get("FAULT_SCHEDULES", 500))


def in_round_one(shards=4, workers=2, may_drop=False, **policy):
    """With every shard loaded."""
    machine = Coordinator([1] * shards, Policy(workers, **policy))
    for event in [*map(ev.WorkerJoined, range(workers)), ev.RoundOpened(1, may_drop)]:
        machine.handle(event, 0)
    for shard, owner in machine.ledger.owners.items():
        machine.handle(ev.ShardLoaded(owner, shard), 0)
    return machine


def result(worker, number, *spans, seconds=0):
    return ev.ResultArrived(worker, number, tuple(Span(*span) for span in spans), seconds)


def merge(*spans):
    return ev.Merge(tuple(Span(*span) for span in spans))


def test_nothing_starts_before_the_quorum():
    machine = Coordinator([1] * 4, Policy(2))
    assert machine.handle(ev.RoundOpened(1), 0) == machine.handle(ev.WorkerJoined(0), 0) == []
    assert machine.handle(ev.WorkerJoined(1), 0) == [
        *(ev.Enlist(0), ev.Enlist(1), ev.Load(0, (0, 1)), ev.Load(1, (2, 3))),
        *(ev.Compute(0, 1, (0, 1)), ev.Compute(1, 1, (2, 3))),
    ]


def test_ranges_go_to_the_hosts_that_hold_their_blocks():
    blocks = [{"c": 1, "far": 1}, {"c": 1, "a": 1}, {"a": 1}, {"far": 1}, {"a": 1}, {"a": 1, "b": 1}]
    machine = Coordinator([1] * 6, Policy(3, blocks=blocks))
    for worker, host in enumerate("abc"):
        machine.handle(ev.WorkerJoined(worker, host=host), 0)
    assert [account.owned for account in machine.ledger.accounts.values()] == [{4, 5}, {2, 3}, {0, 1}]
    assert machine.local_bytes == 4


def test_a_round_commits_with_its_last_shard():
    machine = in_round_one()
    assert machine.handle(result(1, 1, (2, 4)), 0) == [merge((2, 4))]
    assert machine.handle(result(0, 1, (0, 2)), 0) == [merge((0, 2)), ev.Commit(1)]


@pytest.mark.parametrize(
    "stray",
    [
        result(1, 1, (2, 4)),
        result(0, 0, (0, 2)),
        result(9, 1, (0, 2)),
        result(1, 1, (0, 2)),
        result(0, 1, (0, 1 << 31)),
    ],
    ids=["repeated", "late", "stranger", "unasked", "oversized"],
)
def test_a_result_that_is_not_owed_is_counted_and_ignored(stray):
    machine = in_round_one()
    machine.handle(result(1, 1, (2, 4)), 0)
    assert machine.handle(stray, 0) == []
    assert machine.ignored_results == 1


def test_a_lost_workers_shards_move_and_only_missing_ones_are_computed_again():
    machine = in_round_one()
    machine.handle(result(1, 1, (2, 3)), 0)
    assert machine.handle(ev.WorkerLost(1), 0) == [ev.Load(0, (2, 3)), ev.Compute(0, 1, (3,))]


def test_workers_that_were_lost_together_put_no_blame_on_the_shard_that_passes_among_them():
    machine, said = in_round_one(shards=1, workers=20), []
    for _ in range(20):
        said += machine.handle(ev.WorkerLost(machine.ledger.owners[0]), 0)
    assert sum(isinstance(order, ev.Compute) for order in said) == 19
    assert not any(isinstance(order, ev.Fail) for order in said)


def test_a_worker_that_returns_takes_back_what_another_is_still_loading():
    machine = in_round_one()
    machine.handle(ev.WorkerLost(1), 0)
    assert machine.handle(ev.WorkerJoined(2, (2, 3)), 0) == [
        *(ev.Enlist(2), ev.Drop(0, (2,)), ev.Compute(2, 1, (2,))),
        *(ev.Drop(0, (3,)), ev.Compute(2, 1, (3,))),
    ]


def test_a_joiner_takes_a_shard_over_only_once_it_has_loaded_it():
    machine = in_round_one(workers=1)
    assert machine.handle(ev.WorkerJoined(1), 0) == [ev.Enlist(1), ev.Load(1, (2, 3), ahead=True)]
    machine.handle(ev.ShardLoaded(1, 3), 0)
    machine.handle(result(0, 1, (0, 4)), 0)
    assert machine.handle(ev.RoundOpened(2), 0) == [ev.Compute(0, 2, (0, 1, 2)), ev.Compute(1, 2, (3,))]


def test_a_drainer_leaves_once_others_hold_its_shards():
    machine = in_round_one()
    assert machine.handle(ev.DrainAsked(1), 0) == [ev.Load(0, (2, 3), ahead=True)]
    for event in (result(1, 1, (2, 4)), ev.ShardLoaded(0, 2)):
        machine.handle(event, 0)
    assert machine.handle(ev.Ticked(), 0) == []
    machine.handle(ev.ShardLoaded(0, 3), 0)
    assert machine.handle(ev.Ticked(), 0) == [ev.Release(1)]


def test_an_idle_worker_backs_up_the_last_shard_of_a_late_one():
    machine = in_round_one()
    machine.handle(result(0, 1, (0, 2)), 1)
    assert machine.handle(ev.Ticked(), 1.5) == []
    assert machine.handle(ev.Ticked(), 2) == [ev.Hurry(1, 1), ev.Load(0, (3,), ahead=True)]
    assert machine.handle(ev.ShardLoaded(0, 3), 2) == [ev.Compute(0, 1, (3,))]
    assert machine.handle(result(0, 1, (3, 4)), 2) == [merge((3, 4))]
    assert machine.handle(result(1, 1, (2, 4)), 2) == [ev.Compute(1, 1, (2,))]


@pytest.mark.parametrize(("slower", "kept"), [([5] * 8, 2), ([1.4] * 8, 8), ([9, 1, 1, 1] * 2, 8)], ids=str)
def test_shards_move_from_a_slow_worker_but_not_for_noise(slower, kept):
    machine, now = in_round_one(32, 4), 0
    for number, factor in enumerate(slower, 1):
        for worker, account in machine.ledger.accounts.items():
            for shard in list(account.loading):
                machine.handle(ev.ShardLoaded(worker, shard), now)
        for worker, account in machine.ledger.accounts.items():
            seconds = len(account.turn.owed) * (factor if worker == 3 else 1)
            machine.handle(
                result(worker, number, *((n, n + 1) for n in account.turn.owed), seconds=seconds),
                now + seconds,
            )
        machine.handle(ev.RoundOpened(number + 1), now := now + max(8, seconds))
    assert len(machine.ledger.accounts[3].owned) == kept


def test_a_worker_that_was_too_slow_to_load_its_shards_does_not_get_them_back():
    world = simulation.World(0)
    world.sizes, world.count, world.policy, world.poison, world.storm = [8] * 64, 4, Policy(4), None, 0
    world.workers, world.load_cost, world.compute_cost = [simulation.Worker(world) for _ in range(4)], 4, 0.2
    world.workers[0].speed = 0.2
    world.start_master()
    while world.commits < 40:
        world.step()
    assert len(world.coordinator.ledger.accounts[world.workers[0].number].owned) <= 5
    assert world.seen["loads"] < 64 + 8


@pytest.mark.parametrize(
    ("may_drop", "min_ratio", "commits"), [(True, 0.5, True), (True, 0.6, False), (False, 0.5, False)]
)
def test_a_round_goes_on_without_late_shards_only_where_allowed(may_drop, min_ratio, commits):
    machine = in_round_one(may_drop=may_drop, min_ratio=min_ratio, chases_stragglers=False)
    machine.handle(result(0, 1, (0, 2)), 1)
    assert ev.Commit(1, (2, 3)) not in machine.handle(ev.Ticked(), 4.9)
    assert (ev.Commit(1, (2, 3)) in machine.handle(ev.Ticked(), 5)) == commits


def test_a_long_wait_is_explained_less_and_less_often():
    machine = in_round_one(chases_stragglers=False)
    machine.handle(result(0, 1, (0, 2)), 0)
    reports = {now: said for now in range(50) if (said := machine.handle(ev.Ticked(), now))}
    assert list(reports) == [10, 20, 40]
    assert reports[10] == [ev.Notify("waiting for worker 1 to compute shard 2, 3 (for 10 s)")]


def test_every_committed_round_holds_each_shard_once_under_any_schedule_of_faults():
    seen = Counter()
    for seed in range(SCHEDULES):
        try:
            seen += simulation.World(seed).run()
        except Exception as error:
            error.add_note(f"with seed {seed}")
            raise
    print(dict(seen))
    exercised = (*simulation.FAULTS, "Commit", "Drop", "Hurry", "Release", "Fail", "dropped")
    assert all(seen[name] >= SCHEDULES / 50 for name in exercised), seen
    assert seen["unlucky"] <= SCHEDULES / 200
