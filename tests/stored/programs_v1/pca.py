"""The leading principal components of a table, by power iteration."""

import numpy as np

import guagua_py as gg


class PCA(gg.TableProgram):
    labelled = False

    def start(self, context):
        shape = (self.columns.input_count, context.settings.params.get("components", 2))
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
