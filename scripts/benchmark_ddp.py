"""Times an iteration of guagua and of PyTorch DDP on the same file, in turns. Needs the `bench` extra."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from synthetic import write_table

FEATURES, HIDDEN = 100, 20
TARGET_RATIO = 2.5


def time_guagua(data: Path, output: Path, iterations: int) -> dict:
    settings = {
        "iterations": iterations,
        "input.test_fraction": 0,
        "model.hidden": HIDDEN,
        "model.activation": "sigmoid",
        "model.l2": 0,
        "update.rule": "rprop",
        "cluster.threads": 1,
    }
    command = [sys.executable, "-P", "-m", "guagua_py", "run", "-i", data, "-o", output, "--workers", "2"]
    _run([*command, *(f"-D{key}={value}" for key, value in settings.items())])
    return json.loads((output / "summary.json").read_text())


def time_ddp(data: Path, iterations: int) -> dict:
    peer = Path(__file__).with_name("ddp_peer.py")
    return json.loads(_run([sys.executable, peer, data, str(HIDDEN), str(iterations)]))


def _run(command: list) -> str:
    finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode:
        sys.exit(finished.stderr)
    return finished.stdout.splitlines()[-1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--iterations", type=int, default=50)
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch) / "rows.csv"
        write_table(data, arguments.rows, FEATURES)
        print(f"{arguments.rows:,} rows, {FEATURES}-{HIDDEN}-1 sigmoid, full-batch RPROP, 2 processes each")
        for _ in range(arguments.turns):
            ours = time_guagua(data, Path(scratch) / "output", arguments.iterations)
            peer = time_ddp(data, arguments.iterations)
            ratios.append(peer["iteration_seconds"] / ours["iteration_seconds"])
            print(
                f"guagua ({ours['kernel']}) {ours['iteration_seconds'] * 1e3:.1f} ms, "
                f"loss {ours['train_error']:.4f} | "
                f"DDP (torch {peer['torch']}, micro-batch {peer['micro_batch']}) "
                f"{peer['iteration_seconds'] * 1e3:.1f} ms, "
                f"loss {peer['train_error']:.4f} | {ratios[-1]:.2f}x",
                flush=True,
            )
    ratio = statistics.median(ratios)
    print(f"median {ratio:.2f}x, from {min(ratios):.2f} to {max(ratios):.2f}; the target is {TARGET_RATIO}x")
    return 0 if ratio >= TARGET_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
