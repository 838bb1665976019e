"""Compare this checkout with an earlier revision, which is built afresh and run beside it.

    ./dev python scripts/compare_release.py results 4acabc9
    ./dev python scripts/compare_release.py speed 4acabc9

`results` runs each of that revision's jobs in conf/. It compares the tensors and the predictions, scores with
the revision's model, and resumes from its checkpoint. `speed` times a tiny job, a load and an iteration.
"""

import argparse
import csv
import io
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import safetensors.numpy
from ruamel.yaml import YAML
from synthetic import write_table

ROOT = Path(__file__).resolve().parent.parent
CHECKPOINT_ITERATION = 3
OLDER_DIGITS = 9
"""The first release printed numbers to this many significant digits, less any zeros at the end."""


class Build(NamedTuple):
    """A build is a folder from which `guagua_py` is imported."""

    folder: Path

    def guagua(self, *arguments: object) -> str:
        command = [sys.executable, "-P", "-m", "guagua_py", *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": str(self.folder)}
        finished = subprocess.run(command, env=environment, capture_output=True, text=True)
        if finished.returncode:
            sys.exit(f"guagua {' '.join(command[4:])} failed in {self.folder}:\n{finished.stderr}")
        return finished.stdout

    def train(self, output: Path, *arguments: object) -> dict[str, bytes]:
        """Run a job, and return its model's tensors."""
        self.guagua("run", *arguments, "-o", output, "-Dcache.enabled=false")
        tensors = safetensors.numpy.load_file(output / "model.safetensors")
        return {name: tensor.tobytes() for name, tensor in tensors.items()}

    def predict(self, output: Path) -> str:
        job = YAML(typ="safe").load(output / "job.yaml")
        program = ["--program", job["program"]] if ":" in job["program"] else []
        return self.guagua("predict", output, "-i", job["input"]["paths"][0], *program)


def build_revision(revision: str, scratch: Path) -> Build:
    source = scratch / "release"
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, source], check=True)
    subprocess.run(["git", "checkout", "--quiet", revision], cwd=source, check=True)
    subprocess.run([sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"], cwd=source, check=True)
    return Build(source)


def predictions_agree(older: str, newer: str) -> bool:
    """Compare two CSV texts cell by cell."""
    older_rows = list(csv.reader(io.StringIO(older)))
    newer_rows = list(csv.reader(io.StringIO(newer)))
    if list(map(len, older_rows)) != list(map(len, newer_rows)):
        return False
    return all(map(cells_agree, chain(*older_rows), chain(*newer_rows)))


def cells_agree(older: str, newer: str) -> bool:
    """A number may have gained digits, if it rounds to the older one."""
    if older == newer:
        return True
    try:
        return f"{float(newer):.{OLDER_DIGITS}g}" == older
    except ValueError:
        return False


def compare_results(release: Build, ours: Build, scratch: Path) -> bool:
    all_agree = True
    for job in sorted((release.folder / "conf").glob("*.*")):
        folder = scratch / job.name
        tensors = release.train(folder / "release", job)
        predictions = release.predict(folder / "release")
        release.train(folder / "resumed", job, f"-Diterations={CHECKPOINT_ITERATION}")
        checks = {
            "tensors": ours.train(folder / "ours", ROOT / "conf" / job.name) == tensors,
            "predictions": predictions_agree(predictions, ours.predict(folder / "ours")),
            "its job file and program": ours.train(folder / "again", folder / "release/job.yaml") == tensors,
            "its model": predictions_agree(predictions, ours.predict(folder / "release")),
            "its checkpoint": ours.train(folder / "resumed", job, "--resume") == tensors,
        }
        summary = json.loads((folder / "resumed/summary.json").read_text())
        checks["resumed"] = summary["resumed_from"] == CHECKPOINT_ITERATION
        differing = [name for name, agrees in checks.items() if not agrees]
        print(f"{job.name}: {'differs in ' + ', '.join(differing) if differing else 'the same'}")
        all_agree &= not differing
    return all_agree


def time_build(build: Build, table: Path, output: Path) -> dict[str, float]:
    seconds = {}
    began = time.perf_counter()
    build.train(output / "tiny", build.folder / "conf/nn.yaml")
    seconds["a tiny job"] = time.perf_counter() - began
    build.train(output / "large", "-i", table, "-Dmodel.hidden=20", "-Diterations=40")
    summary = json.loads((output / "large/summary.json").read_text())
    seconds["a load"] = summary["load_seconds"]
    seconds["an iteration"] = summary["iteration_seconds"]
    shutil.rmtree(output)
    return seconds


def compare_speed(release: Build, ours: Build, scratch: Path, rows: int, turns: int) -> None:
    table = scratch / "rows.csv"
    write_table(table, rows, 100)
    timings: dict[Build, list[dict[str, float]]] = {release: [], ours: []}
    for turn in range(turns + 1):
        # They take turns to go first, so that a drift in the machine's speed favours neither.
        for build in (release, ours) if turn % 2 else (ours, release):
            seconds = time_build(build, table, scratch / "output")
            if turn:  # the first turn compiles the modules and fills the page cache
                timings[build].append(seconds)
    for name in timings[ours][0]:
        before = [each[name] for each in timings[release]]
        now = [each[name] for each in timings[ours]]
        ratios = [a / b for a, b in zip(now, before, strict=True)]
        print(
            f"{name}: {statistics.median(now):.4g} s, against {statistics.median(before):.4g} s; "
            f"ratio {statistics.median(ratios):.3f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["results", "speed"])
    parser.add_argument("revision")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--turns", type=int, default=9)
    arguments = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        release = build_revision(arguments.revision, scratch)
        if arguments.what == "results":
            return 0 if compare_results(release, Build(ROOT), scratch) else 1
        compare_speed(release, Build(ROOT), scratch, arguments.rows, arguments.turns)
    return 0


if __name__ == "__main__":
    sys.exit(main())
