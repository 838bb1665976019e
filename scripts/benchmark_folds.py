"""Time five folds of a logistic regression in one job beside one plain job, and compare their memory."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from benchmark_memory import peak_bytes
from synthetic import write_table

FOLDS = 5
MOST_TIME = 0.5
MOST_MEMORY = 1.2


def run(data, output, settings):
    """Return the seconds from the command to its end, and the sum of its processes' peak memory."""
    command = [sys.executable, "-P", "-m", "guagua_py", "run", "-i", data, "-o", output, "--overwrite"]
    command += [f"-D{each}" for each in ("program=logistic", "input.label=label", *settings)]
    began = time.perf_counter()
    job = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    launcher = psutil.Process(job.pid)
    peaks = {}
    while job.poll() is None:
        with suppress(psutil.Error, OSError):
            for process in (launcher, *launcher.children()):
                peaks[process.pid] = max(peaks.get(process.pid, 0), peak_bytes(process))
        time.sleep(0.05)
    if job.returncode:
        sys.exit(f"the job ended with status {job.returncode}")
    return time.perf_counter() - began, sum(peaks.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of 100 features")
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    all_met = True
    with tempfile.TemporaryDirectory() as scratch:
        data, output = Path(scratch, "rows.csv"), Path(scratch, "output")
        write_table(data, arguments.rows, 100)
        caches = {"parsing each time": "cache.enabled=false", "from the cache": f"cache.dir={scratch}/cache"}
        run(data, output, [caches["from the cache"]])
        for name, cache in caches.items():
            turns = [
                (*run(data, output, [cache]), *run(data, output, [cache, f"search.folds={FOLDS}"]))
                for _ in range(arguments.turns)
            ]
            seconds, memory, folds_seconds, folds_memory = map(statistics.median, zip(*turns, strict=True))
            time_ratio = folds_seconds / (FOLDS * seconds)
            print(
                f"{name}: one job {seconds:.1f} s and {memory / 1e6:.0f} MB; "
                f"{FOLDS} folds {folds_seconds:.1f} s and {folds_memory / 1e6:.0f} MB; "
                f"{time_ratio:.2f} of {FOLDS} jobs' time, {folds_memory / memory:.2f} of one job's memory"
            )
            all_met &= time_ratio <= MOST_TIME and folds_memory <= MOST_MEMORY * memory
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
