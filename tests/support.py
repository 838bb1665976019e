"""Helpers that several test files share."""

import os
import shutil
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import guagua_py as gg
from guagua_py.config.resolve import resolve
from guagua_py.config.sources import from_mapping
from guagua_py.data.table.train_test_split import draws
from tests.fork_server import GUAGUA, ForkedPopen
from tests.in_process_command import run_command

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
PROGRAMS = Path(__file__).with_name("sample_programs.py")
PATIENCE_S = 180
"""A test waits this long for what must happen. It only keeps a broken test from hanging."""

needs_services = pytest.mark.skipif(
    "GUAGUA_SERVICES" not in os.environ,
    reason="HDFS, S3, Ray and Spark are not up; run ./dev python scripts/services.py pytest",
)
needs_namespaces = pytest.mark.skipif(
    not shutil.which("ip")
    or subprocess.run("unshare -rmn true", shell=True, capture_output=True).returncode != 0,
    reason="this needs iproute2, and leave to make network and mount namespaces",
)


def made_rows(count, features, seed=0):
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(count, features)).round(3)
    labels = inputs[:, 0] * inputs[:, 1] + inputs[:, -1] + random.normal(0, 0.2, count) > 0
    header = ["label", *(f"x{n}" for n in range(features))]
    return [header, *([str(int(label)), *map(str, row)] for label, row in zip(labels, inputs, strict=True))]


def customers(count, seed=0):
    """A table of every kind of column, with gaps. Plan, spend and date all bear on the label."""
    random = np.random.default_rng(seed)
    plan = random.choice(["basic", "Plus", "pro max"], count, p=[0.5, 0.3, 0.2])
    spend, days = random.normal(50, 20, count).round(2), random.integers(0, 700, count)
    risk = (
        2.5 * (plan == "Plus") + (spend - 50) / 15 + (days - 350) / 200 - 2 + random.logistic(0, 0.5, count)
    )
    return pd.DataFrame(
        {
            "account": [f"a-{n:06}" for n in random.permutation(count)],
            "plan": np.where(random.random(count) < 0.05, None, plan),
            "spend": np.where(random.random(count) < 0.05, np.nan, spend),
            "joined": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"),
            "region": random.choice(["north", "south"], count),
            "churn": np.where(risk > 0, "yes", "no"),
        }
    )


def write_frame(path, frame, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(path, index=False, **options)
    return path


def write_rows(path, rows, separator=","):
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    return path


def sparse_rows(folder, count):
    lines = (f"{n % 2} {n % 7}:{n % 5}.5 {9 + n * n % 50_000}:1\n" for n in range(count))
    (folder / "rows").write_text("".join(lines))
    return folder / "rows"


def dotted(settings):
    """Keys are written with __ for the dot."""
    return {key.replace("__", "."): value for key, value in settings.items()}


def make_job(**settings):
    return resolve(from_mapping(dotted(settings), "test"))


def run_here(path, **settings):
    """A job in this process, without any transport."""
    return gg.testing.run(**dotted({"input__paths": path} | settings))


def train(path, **settings):
    result = run_here(path, **{"iterations": 3} | settings)
    return result.summary, result.model


def held_out(rows, seed=42):
    return draws(seed, np.arange(rows)) < 0.2


def defined(**settings):
    return [f"-D{key.replace('__', '.')}={value}" for key, value in settings.items()]


def guagua(*arguments, status=0, **options):
    """Run the `guagua` command, check its exit status, and return it as `subprocess.run` does.

    The command itself runs in the test's process. The master and workers of `run` and `jar` are still
    real child processes, forked from `tests/fork_server.py`, so they start in milliseconds. `master` and
    `worker`, and any other command with an `env`, are forked too. `guagua_process` starts everything afresh.
    """
    words = [str(argument) for argument in arguments]
    if _needs_a_process(words, options):
        finished = _run_process(ForkedPopen, words, **options)
    else:
        finished = run_command(words, **options)
    return _checked(finished, status)


def guagua_process(*arguments, status=0, **options):
    """Run `guagua` in a new interpreter, for a test of start-up, imports or engines."""
    words = [str(argument) for argument in arguments]
    return _checked(_run_process(subprocess.Popen, words, **options), status)


def _needs_a_process(words, options):
    if threading.current_thread() is not threading.main_thread():
        return True
    if options.keys() - {"cwd", "env", "input"}:
        return True
    if words[:1] in (["master"], ["worker"]):
        return True
    # The stores of this process have read their settings from the environment already.
    return "env" in options and words[:1] not in (["run"], ["jar"])


def _run_process(popen, words, input=None, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    if input is not None:
        pipes["stdin"] = subprocess.PIPE
    with popen([*GUAGUA, *words], text=True, **pipes, **options) as process:
        try:
            stdout, stderr = process.communicate(input, timeout=PATIENCE_S)
        finally:
            process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def _checked(finished, status):
    assert finished.returncode == status, finished.stderr
    assert "Traceback" not in finished.stderr
    return finished


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition, timeout_s=PATIENCE_S):
    deadline = time.monotonic() + timeout_s
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return outcome
