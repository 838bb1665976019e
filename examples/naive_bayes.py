"""Gaussian naive Bayes. Each iteration smooths less, and early stopping finds how much is best."""

import numpy as np

import guagua_py as gg


class NaiveBayes(gg.SupervisedProgram):
    needs_classes = True

    def start(self):
        classes, inputs = len(self.columns.classes), self.columns.input_count
        zeros = np.zeros((classes, inputs))
        return {"priors": np.ones(classes), "means": zeros, "variances": zeros, "smoothing": 1.0}

    def compute(self, data, state, context):
        total = {"weights": 0 * state["priors"], "sums": 0 * state["means"], "squares": 0 * state["means"]}
        for inputs, targets, weights in data.train:
            members = np.eye(len(state["priors"]))[targets].T * weights  # a row per class
            total["weights"] += members.sum(axis=1)
            total["sums"] += members @ inputs
            total["squares"] += members @ inputs**2
        return total

    def update(self, state, total, context):
        weights = np.maximum(total["weights"], 1e-9)  # a class may have no training row
        means = total["sums"] / weights[:, None]
        variances = np.maximum(total["squares"] / weights[:, None] - means**2, 0)
        smoothing = max(state["smoothing"] / 2, 1e-9)
        return {"priors": weights, "means": means, "variances": variances, "smoothing": smoothing}

    def raw_scores(self, state, inputs):
        variances = state["variances"] + state["smoothing"]
        precisions = 1 / variances
        distances = inputs**2 @ precisions.T - 2 * (inputs @ (state["means"] * precisions).T)
        constants = (state["means"] ** 2 * precisions + np.log(variances)).sum(axis=1)
        return np.log(state["priors"]) - (distances + constants) / 2
