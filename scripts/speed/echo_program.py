"""This program only communicates: `params.bytes` go to each shard and come back."""

import numpy as np

import guagua_py as gg


class Echo(gg.Program):
    def load(self, shard):
        return None

    def start(self):
        return np.ones(self.job.params["bytes"] // 4, np.float32) if self.job.params["bytes"] else None

    def compute(self, data, state, context):
        return state

    def update(self, state, total, context):
        return state
