"""Power iteration finds the leading principal components of a table."""

from dataclasses import dataclass

import numpy as np

import guagua_py as gg


@dataclass(frozen=True)
class Params:
    components: int = 2


class PCA(gg.TableProgram):
    labelled = False
    declared_params = Params

    def start(self, context):
        shape = (self.columns.input_count, self.params.components)
        return {"axes": np.linalg.qr(context.random.normal(size=shape))[0]}

    def compute(self, data, state, context):
        total = {"product": 0 * state["axes"], "sum": np.zeros(self.columns.input_count), "weight": 0.0}
        for inputs, _, weights in data.train:
            total["product"] += inputs.T @ (inputs @ state["axes"] * weights[:, None])
            total["sum"] += weights @ inputs
            total["weight"] += weights.sum()
        return total

    def update(self, state, total, context):
        mean = total["sum"] / total["weight"]
        product = total["product"] / total["weight"] - np.outer(mean, mean @ state["axes"])
        axes, stretch = np.linalg.qr(product)
        axes *= np.where(np.diag(stretch) < 0, -1, 1)  # QR may flip an axis
        context.report(variance=np.abs(np.diag(stretch)).sum())
        if np.abs(axes - state["axes"]).max() < 1e-6:
            context.halt("converged")
        return {"axes": axes, "mean": mean}

    def predict(self, state, rows):
        scores = rows @ state["axes"] - state["mean"] @ state["axes"]
        return {f"pc{n + 1}": column for n, column in enumerate(scores.T)}
