"""Time each strategy to the test loss that 200 RPROP iterations reach, on made-up non-linear rows."""

import argparse
import statistics
import tempfile
from pathlib import Path

from synthetic import write_table

import guagua_py as gg

PEER_ITERATIONS = 200
CONTENDERS = {
    "average": {"update.strategy": "average", "iterations": 20},
    "diloco": {"update.strategy": "diloco", "iterations": 20},
    "average, 50 steps": {"update.strategy": "average", "local.steps": 50, "iterations": 100},
    "diloco, 50 steps": {"update.strategy": "diloco", "local.steps": 50, "iterations": 100},
}


def reached(result: gg.Result, goal: float) -> tuple[int, float] | None:
    """Return the updates needed for the goal, and their seconds. A line's error precedes its update."""
    for line in result.metrics:
        if line["test_error"] <= goal:
            updates = line["iteration"] - 1
            return updates, sum(each["seconds"] for each in result.metrics[:updates])
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--features", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="*", default=list(CONTENDERS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_table(Path(scratch) / "rows.csv", arguments.rows, arguments.features)
        ratios: dict[str, list[float]] = {name: [] for name in arguments.only}
        for seed in range(arguments.seeds):
            common = {"input.paths": scratch, "seed": seed, "cache.dir": f"{scratch}/_cache"}
            peer = gg.run(**common, iterations=PEER_ITERATIONS)
            goal = peer.summary["test_error"]
            peer_seconds = sum(line["seconds"] for line in peer.metrics)
            print(
                f"seed {seed}: rprop ends at {goal:.5f} after {peer_seconds:.1f} s"
                f" (loaded in {peer.summary['load_seconds']:.1f} s)"
            )
            for name in arguments.only:
                result = gg.run(**common, **CONTENDERS[name])
                found = reached(result, goal)
                ratios[name].append(peer_seconds / found[1] if found else 0)
                outcome = f"there in {found[0]} rounds, {found[1]:.1f} s" if found else "not there"
                print(
                    f"  {name}: {outcome}; ends at {result.summary['test_error']:.5f}"
                    f" (loaded in {result.summary['load_seconds']:.1f} s)",
                    flush=True,
                )
    for name, found in ratios.items():
        print(f"{name}: {statistics.median(found):.1f} times sooner ({min(found):.1f} to {max(found):.1f})")


if __name__ == "__main__":
    main()
