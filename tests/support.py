"""Helpers that several test files share."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from guagua_py.config.resolve import resolve
from guagua_py.config.sources import from_mapping
from guagua_py.data.store import Storage
from guagua_py.model.model import load_model
from guagua_py.programs.nn import NeuralNetwork
from guagua_py.runtime.driver import drive
from guagua_py.runtime.holder import ShardHolder
from guagua_py.runtime.master import plan_job
from guagua_py.runtime.observer import Observer
from guagua_py.runtime.output import OutputFolder

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
PROGRAMS = Path(__file__).with_name("sample_programs.py")
GUAGUA = [sys.executable, "-P", "-m", "guagua_py"]


def made_rows(count, features, seed=0):
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(count, features)).round(3)
    labels = inputs[:, 0] * inputs[:, 1] + inputs[:, -1] + random.normal(0, 0.2, count) > 0
    header = ["label", *(f"x{n}" for n in range(features))]
    return [header, *([str(int(label)), *map(str, row)] for label, row in zip(labels, inputs, strict=True))]


def write_rows(path, rows, separator=","):
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    return path


def make_job(**settings):
    """Keys are written with __ for the dot."""
    return resolve(from_mapping({key.replace("__", "."): value for key, value in settings.items()}, "test"))


class _OneHolder:
    def __init__(self, program, shards, budget_bytes):
        self._shards = range(len(shards))
        self._holder = ShardHolder(program, len(shards), Storage(budget_bytes), 1)
        self._holder.load(shards, lambda *_: None)
        self.share_schema = self._holder.adopt_schema

    def round(self, iteration, method="", message=None, combine=""):
        (total,) = self._holder.compute(self._shards, iteration, method, message, combine).values()
        return total


def train(path, program=NeuralNetwork, **settings):
    """The summary and the model of a job that runs in this process, without any transport."""
    job = make_job(**{"input__paths": path, "iterations": 3} | settings)
    instance, shards = plan_job(program, job)
    with tempfile.TemporaryDirectory() as folder:
        outcome = drive(
            instance, _OneHolder(instance, shards, 1 << 30), OutputFolder(Path(folder)), Observer(), 0
        )
        return outcome.summary, load_model(folder)


def defined(**settings):
    return [f"-D{key.replace('__', '.')}={value}" for key, value in settings.items()]


def guagua(*arguments, status=0, **options):
    finished = subprocess.run(
        [*GUAGUA, *map(str, arguments)], capture_output=True, text=True, timeout=180, **options
    )
    assert finished.returncode == status, finished.stderr
    assert "Traceback" not in finished.stderr
    return finished


def wait_until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return outcome
