"""Programs as a user would write them, sound and faulty."""

import os
import time

import numpy as np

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
    def load(self, shard):
        os.kill(os.getpid(), 9)
