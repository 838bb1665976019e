"""Time the real coordinator under simulated workers, and then rounds with real workers."""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import guagua_py as gg
from guagua_py.runtime.protocol.merge_tree import MergeTree, ShardRange
from guagua_py.runtime.scheduler import events as ev
from guagua_py.runtime.scheduler.coordinator import Coordinator, Policy

ROUNDS = 30
ROUND_S = 1.0
TICK_S = 0.03


def subtrees(shards: tuple[int, ...], count: int) -> tuple[ShardRange, ...]:
    tree = MergeTree(count, lambda left, right: left)
    for shard in shards:
        tree.add(ShardRange(shard, shard + 1), None)
    return tuple(tree.subtrees())


def simulated(workers: int, shards: int) -> tuple[float, float, float]:
    """Return the coordinator's mean and longest seconds per round, and the results per worker."""
    coordinator = Coordinator([128 << 20] * shards, Policy(workers))
    draw = random.Random(0)
    for worker in range(workers):
        coordinator.handle(ev.WorkerJoined(worker), 0)
    for shard, owner in coordinator.shards.owners.items():
        coordinator.handle(ev.ShardLoaded(owner, shard), 0)
    spent = []
    for number in range(1, ROUNDS + 1):
        now = number * 2 * ROUND_S
        began = time.perf_counter()
        commands = coordinator.handle(ev.RoundOpened(number), now)
        seconds = time.perf_counter() - began
        schedule = [(tick, ev.Ticked()) for tick in np.arange(0, ROUND_S, TICK_S).tolist()]
        for command in commands:
            took = ROUND_S * draw.uniform(0.9, 1.1)
            schedule.append(
                (took, ev.ResultArrived(command.worker, number, subtrees(command.shards, shards), took))
            )
        schedule.sort(key=lambda entry: entry[0])
        began = time.perf_counter()
        replies = [coordinator.handle(event, now + after) for after, event in schedule]
        spent.append(seconds + time.perf_counter() - began)
        assert any(ev.Commit(number) in instructions for instructions in replies)
    spans = sum(len(event.spans) for _, event in schedule if isinstance(event, ev.ResultArrived))
    return statistics.mean(spent), max(spent), spans / workers


class Echo(gg.Program):
    """This program computes nothing, so a round's time is the framework's."""

    def load(self, shard):
        return None

    def start(self):
        return np.zeros(self.job.params["floats"], np.float32)

    def compute(self, data, state, context):
        return state

    def update(self, state, total, context):
        return state


def real(workers: int, floats: int) -> tuple[float, float]:
    """Return the median round's seconds, and those of the master's CPU, on one shard per worker."""
    marks = []

    class Clock(gg.Interceptor):
        def after_iteration(self, value, context):
            marks.append(time.process_time())

    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "lines").write_text("1\n" * workers)
        summary = gg.run(
            program=Echo,
            input={"paths": scratch, "shard_bytes": 2},
            params={"floats": floats},
            interceptors={"master": [Clock()]},
            cluster={"workers": workers, "timeout": 600, "balance": False},
            iterations=ROUNDS,
        ).summary
    assert summary["workers"] == workers
    return summary["iteration_seconds"], statistics.median(np.diff(marks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=128, help="real ones; each takes about 100 MB")
    arguments = parser.parse_args()
    for workers, shards in ((10, 100), (100, 1000), (1000, 10_000), (1000, 100_000), (4000, 40_000)):
        mean, longest, spans = simulated(workers, shards)
        print(
            f"coordinator, {workers:,} workers, {shards:,} shards: {mean * 1e3:.2f} ms a round (at most "
            f"{longest * 1e3:.1f}), {mean / shards * 1e6:.2f} µs a shard; {spans:.1f} results a worker",
            flush=True,
        )
    if not arguments.workers:
        return
    for workers, floats in ((2, 1), (16, 1), (arguments.workers, 1), (16, 1 << 20)):
        wall, master = real(workers, floats)
        print(
            f"{workers} real workers, {4 * floats:,} bytes each way: {wall * 1e3:.1f} ms a round; "
            f"the master's CPU {master / workers * 1e3:.2f} ms a worker",
            flush=True,
        )


if __name__ == "__main__":
    main()
