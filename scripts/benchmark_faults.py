"""Measure what a lost worker and a slow worker cost a job on four workers."""

import argparse
import itertools
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from synthetic import write_table

GUAGUA = [sys.executable, "-m", "guagua_py"]
WORKERS = 4
SLOT_S = 0.004
SLOWER = 5
KILLED_AFTER = 15
WATCHED = 15


def start(*arguments: object) -> subprocess.Popen:
    return subprocess.Popen(
        [*GUAGUA, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


def iteration_seconds(output: Path) -> list[float]:
    text = (output / "metrics.jsonl").read_text() if (output / "metrics.jsonl").exists() else ""
    return [json.loads(line)["seconds"] for line in text.split("\n")[:-1]]


def lose_one(rows: Path, output: Path, cache: bool) -> tuple[float, float]:
    """Kill a worker. Return the seconds that the job stands still, and those that its loading had taken."""
    settings = [
        f"-Diterations={KILLED_AFTER + WATCHED}",
        f"-Dcache.dir={output}-cache",
        f"-Dcache.enabled={cache}",
    ]
    job = start("run", "-i", rows, "-o", output, f"--workers={WORKERS}", *settings)
    while len(iteration_seconds(output)) < KILLED_AFTER:
        time.sleep(0.05)
    victim = json.loads((output / "status.json").read_text())["workers"][1]
    os.kill(victim["pid"], signal.SIGKILL)
    assert job.wait() == 0
    seconds = iteration_seconds(output)
    return max(seconds[KILLED_AFTER:]) - statistics.median(seconds), victim["load_seconds"]


def runs_in(slot: int, worker: int, slower: int) -> bool:
    """Half of the workers run in each slot of time, but worker 0 takes only one in `slower` of its slots."""
    if worker % 2 != slot % 2:
        return False
    return worker > 0 or slot // 2 % slower == 0


def rationed(rows: Path, output: Path, iterations: int, slower: int, balance: bool = True) -> float:
    """Return the job's seconds. Workers run in turns, so none can use the time that a slow one leaves."""
    settings = [f"-Diterations={iterations}", f"-Dcluster.balance={balance}", "-Dcluster.threads=1"]
    settings.append("-Dcache.enabled=false")  # as where each worker has its own host
    workers = [start("worker", "--join", output / "join.json") for _ in range(WORKERS)]
    time.sleep(4)  # they have started, as on a cluster that is up
    master = start("master", "-i", rows, "-o", output, f"--workers={WORKERS}", *settings)
    try:
        for slot in itertools.count():
            runs = [runs_in(slot, number, slower) for number in range(WORKERS)]
            for does_run, worker in sorted(zip(runs, workers, strict=True), key=lambda pair: pair[0]):
                worker.send_signal(signal.SIGCONT if does_run else signal.SIGSTOP)
            time.sleep(SLOT_S)
            if master.poll() is not None:
                break
    finally:
        for process in (master, *workers):
            process.kill()
            process.wait()
    return json.loads((output / "summary.json").read_text())["seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = Path(scratch, "rows.csv")
        write_table(rows, arguments.rows, 100)
        outputs = (Path(scratch, f"out-{n}") for n in itertools.count())
        for turn in range(arguments.turns):
            for cache in (False, True):
                lost, reload = lose_one(rows, next(outputs), cache)
                print(
                    f"cache {cache}: a loss paused the job {lost:.2f} s; its load took {reload:.1f} s",
                    flush=True,
                )
            healthy = rationed(rows, next(outputs), arguments.iterations, 1)
            slowed = rationed(rows, next(outputs), arguments.iterations, SLOWER)
            print(
                f"with a slow worker {slowed:.1f} s, healthy {healthy:.1f} s: {slowed / healthy:.2f}",
                flush=True,
            )
            if turn == arguments.turns - 1:
                alone = rationed(rows, next(outputs), arguments.iterations, SLOWER, balance=False)
                print(f"with cluster.balance=false {alone:.1f} s: {alone / healthy:.2f}")


if __name__ == "__main__":
    main()
