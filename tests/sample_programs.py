"""These programs, sound and faulty, are written as a user would write them."""

import ctypes
import os
import signal
import time
from pathlib import Path

import numpy as np
import psutil

import guagua_py as gg


class Mean(gg.Program):
    def load(self, shard):
        return np.array([float(line) for line in shard.lines()])

    def start(self):
        return {"guess": 0.0}

    def compute(self, data, state, context):
        return {"error": (data - state["guess"]).sum(), "rows": len(data)}

    def update(self, state, total, context):
        context.report(guess=state["guess"])
        return {"guess": state["guess"] + self.job.params.get("rate", 0.5) * total["error"] / total["rows"]}

    def finish(self, state, context):
        return {"mean": state["guess"]}


class FailsInShardOne(Mean):
    def compute(self, data, state, context):
        if context.shard == 1:
            raise ZeroDivisionError("no luck")
        time.sleep(600)


class FailsOnMaster(Mean):
    def update(self, state, total, context):
        return total["absent"]


class ReturnsASet(Mean):
    def compute(self, data, state, context):
        return {"seen": [{1, 2}]}


class KillsItsWorker(Mean):
    def compute(self, data, state, context):
        if context.shard == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().compute(data, state, context)


class KillsItsMaster(Mean):
    def configure(self, files):
        os.kill(os.getpid(), signal.SIGKILL)


def once(folder, name):
    """Return True to the first process that asks."""
    try:
        Path(folder, f"fired-{name}").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


class Scripted(Mean):
    """`params.faults` maps a place like compute-3-1 (hook, iteration, shard) to a fault that fires once."""

    def inject_fault(self, *place):
        name = "-".join(map(str, place))
        params = self.job.params
        fault = params.get("faults", {}).get(name)
        if not (fault and once(params["marks"], name)):
            return
        if fault == "hold the GIL":
            ctypes.PyDLL(None).sleep(round(3 * self.job.cluster.timeout))
        elif fault == "wait for finish":
            while not Path(params["marks"], "finishing").exists():
                time.sleep(0.01)
        else:
            os.kill(os.getpid(), getattr(signal, fault))

    def load(self, shard):
        if "marks" in self.job.params:
            with open(Path(self.job.params["marks"], "loads"), "a") as file:
                print(shard.index, file=file)
        self.inject_fault("load", shard.index)
        return super().load(shard)

    def survey(self, context):
        self.inject_fault("survey")
        return {"scale": 1.5}

    def prepare(self, data, schema):
        return data * schema["scale"]

    def start(self):
        self.inject_fault("start")
        return super().start()

    def compute(self, data, state, context):
        self.inject_fault("compute", context.iteration, context.shard)
        context.count("computes")
        time.sleep(self.job.params.get("seconds", 0))
        return super().compute(data, state, context)

    def update(self, state, total, context):
        state["guess"] += 0.01 * total["error"] / total["rows"]
        self.inject_fault("update", context.iteration)
        state["guess"] += context.random.random()
        context.report(rows=total["rows"])
        return state

    def finish(self, state, context):
        if "marks" in self.job.params:
            Path(self.job.params["marks"], "finishing").touch()
        self.inject_fault("finish")


STEP_BYTES = 80_000


class Boosts(Scripted):
    """This program shares a value in every hook of the master, and caches on them as boosted trees do."""

    def survey(self, context):
        return {"scale": context.share("scale", 2.0)}

    def start(self, context):
        first = context.share("first", 1.0)
        assert context.round(self.rows_below, first) == 1
        self.inject_fault("start")
        return {"first": first, "trees": []}

    def rows_below(self, data, limit, context):
        return int((data < limit).sum())

    def compute(self, data, state, context):
        self.inject_fault("compute", context.iteration, context.shard)
        assert len(context.shared) == 1 + context.iteration
        steps = context.cache.setdefault("steps", {})
        for number, tree in enumerate(state["trees"], 1):
            assert tree is context.shared[f"tree{number}"]
            steps.setdefault(number, tree["step"][0])
        guess = state["first"] + sum(steps[number] for number in range(1, context.iteration))
        return {"error": (data - guess).sum(), "rows": len(data)}

    def update(self, state, total, context):
        step = float(os.environ.get("BOOSTS_RATE", 0.5)) * total["error"] / total["rows"]
        tree = context.share(f"tree{context.iteration}", {"step": np.full(STEP_BYTES // 8, step)})
        self.inject_fault("update", context.iteration)
        return state | {"trees": [*state["trees"], tree]}

    def finish(self, state, context):
        guess = context.share("guess", state["first"] + sum(tree["step"][0] for tree in state["trees"]))
        self.inject_fault("finish")
        return {"guess": guess, "rows_below": context.round(self.rows_below, guess)}


class KillsWhileLoading(gg.Interceptor):
    def before_job(self, context):
        if context.shard == 1 and once(context.settings.params["marks"], "kill"):
            os.kill(context.settings.params["pid"], signal.SIGKILL)


class KillsInIterationTwo(gg.Interceptor):
    """This kills the engine's task or executor around the worker, and then waits for its replacement."""

    def before_iteration(self, value, context):
        params = context.settings.params
        if context.iteration == 2 and once(params["marks"], "kill"):
            above = psutil.Process().parents()
            next(each for each in above if params["how"] == "task" or each.name() == "java").kill()
            time.sleep(600)
        while context.iteration == 3 and len(list(Path(context.settings.output).glob("logs/worker-*"))) < 3:
            time.sleep(0.1)


class Digits(gg.Program):
    """It counts the numbers by their last four digits, in exact sums."""

    def load(self, shard):
        return np.array([int(line) for line in shard.lines()], int)

    def start(self):
        return None

    def broadcast(self, state):
        return None

    def compute(self, data, state, context):
        np.add.at(context.sums("counts", 10_000), data % 10_000, 2**40)
        return {"rows": len(data)}

    def update(self, state, total, context):
        return total
