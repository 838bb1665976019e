"""Gradient-boosted trees for two classes or a quantity grow a tree per iteration, and a level per round.

    guagua run conf/trees.yaml -o trees/
    guagua evaluate trees/ --program examples/boosted_trees.py:BoostedTrees -i conf/data/loans.csv

A tree is complete, and kept as arrays in which node n has the children 2n + 1 and 2n + 2.
"""

from dataclasses import dataclass

import numpy as np

import guagua_py as gg

BINS = 64
SAMPLED_ROWS = 20_000


@dataclass(frozen=True)
class Params:
    depth: int = 4
    rate: float = 0.1
    l2: float = 1.0
    least_hessian: float = 1.0


class BoostedTrees(gg.SupervisedProgram):
    declared_params = Params

    def start(self, context):
        if self.columns.task == "multiclass" or self.columns.is_sparse:
            raise gg.ConfigError("BoostedTrees takes dense rows with two classes or a quantity")
        totals = context.round(self.add_targets)
        mean = totals["targets"] / totals["weight"]
        sample = context.round(self.sample_rows, SAMPLED_ROWS / totals["rows"], self.stack)
        edges = np.quantile(sample, np.arange(1, BINS) / BINS, axis=0, method="lower").T
        base = np.log(mean / (1 - mean)) if self.columns.classes else mean
        return {"edges": context.share("edges", edges), "base": base, "trees": []}

    def add_targets(self, data, message, context):
        totals = {"rows": 0, "targets": 0.0, "weight": 0.0}
        for _, targets, weights in data.train:
            totals["rows"] += len(targets)
            totals["targets"] += targets @ weights.astype(float)
            totals["weight"] += weights.sum(dtype=float)
        return totals

    def sample_rows(self, data, share, context):
        picked = [inputs[context.random.random(len(inputs)) < share] for inputs, _, _ in data.train]
        return np.vstack(picked) if picked else None

    def stack(self, left, right):
        return np.vstack([left, right])

    def compute(self, data, state, context):
        return self.histograms(data, {"state": state, "splits": []}, context)

    def histograms(self, data, message, context):
        """Sum the loss's gradients and hessians, in the shape (2, open nodes, inputs, bins)."""
        splits = np.array(message["splits"], int).reshape(-1, 2)
        nodes = len(splits) + 1
        sums = np.zeros((2, nodes, self.columns.input_count, BINS))
        for bins, margins, targets, weights in self.binned(data, "train", message["state"], context):
            outputs = sigmoid(margins) if self.columns.classes else margins
            gradients = (outputs - targets) * weights
            hessians = outputs * (1 - outputs) * weights if self.columns.classes else weights
            cells = leaves(bins, splits) * BINS
            for into, values in zip(sums, (gradients, hessians), strict=True):
                for n, column in enumerate(bins):
                    into[:, n] += np.bincount(cells + column, values, nodes * BINS).reshape(nodes, BINS)
        return sums

    def binned(self, data, subset, state, context):
        """Return blocks of bins, margins, targets and weights. The cache spares going through old trees."""
        trees = state["trees"]
        trees_added, blocks = context.cache.get(subset, (0, None))
        if blocks is None or trees_added > len(trees):  # early stopping goes back to fewer trees
            trees_added = 0
            blocks = data.blocks()
            for inputs, targets, weights in data.rows_of(subset):
                margins = np.full(len(targets), state["base"])
                blocks.append(to_bins(inputs, state["edges"]), margins, targets, weights)
        if trees_added < len(trees):
            older = blocks
            blocks = data.blocks()
            for bins, margins, targets, weights in older.drain():
                blocks.append(bins, add_trees(margins, bins, trees[trees_added:]), targets, weights)
        context.cache[subset] = (len(trees), blocks)
        return blocks

    def update(self, state, total, context):
        sums = total
        splits = []
        for level in range(self.params.depth):
            if level:
                sums = context.round(self.histograms, {"state": state, "splits": splits})
            found, (gradients, hessians) = self.best_splits(sums)
            splits += found
        values = -self.params.rate * gradients / (hessians + self.params.l2)
        # A shared tree travels once. The state, and so each round, holds only a reference to it.
        tree = context.share(f"tree {context.iteration}", {"splits": np.array(splits), "values": values})
        return state | {"trees": [*state["trees"], tree]}

    def best_splits(self, sums):
        """Return each node's input and last bin on the left, and the children's sums.

        The very last bin stands for no split.
        """
        left = sums.cumsum(axis=-1)
        right = left[..., -1:] - left
        gains = sum(child[0] ** 2 / (child[1] + self.params.l2) for child in (left, right))
        is_too_small = np.minimum(left[1], right[1]) < self.params.least_hessian
        is_too_small[..., -1] = False
        gains[is_too_small] = -np.inf
        inputs, bins = np.divmod(gains.reshape(len(gains), -1).argmax(axis=1), BINS)
        nodes = np.arange(len(gains))
        children = np.stack([child[:, nodes, inputs, bins] for child in (left, right)], axis=-1)
        return np.column_stack([inputs, bins]).tolist(), children.reshape(2, -1)

    def raw_scores(self, state, inputs):
        margins = np.full(len(inputs), state["base"])
        return add_trees(margins, to_bins(inputs, state["edges"]), state["trees"])

    def scored_blocks(self, data, subset, state, context):
        """Take the margins from the cache. Without this, every iteration would go through all trees."""
        for _, margins, targets, weights in self.binned(data, subset, state, context):
            yield margins, targets, weights


def sigmoid(margins):
    return np.exp(-np.logaddexp(0, -margins))


def to_bins(inputs, edges):
    by_input = [np.searchsorted(own, column) for own, column in zip(edges, inputs.T, strict=True)]
    return np.array(by_input, np.uint8)


def leaves(bins, splits):
    """Return each row's place in the level below the splits."""
    rows = np.arange(bins.shape[1])
    nodes = np.zeros_like(rows)
    for _ in range(len(splits).bit_length()):
        goes_right = bins[splits[nodes, 0], rows] > splits[nodes, 1]
        nodes = 2 * nodes + 1 + goes_right
    return nodes - len(splits)


def add_trees(margins, bins, trees):
    for tree in trees:
        margins = margins + tree["values"][leaves(bins, tree["splits"])]
    return margins
