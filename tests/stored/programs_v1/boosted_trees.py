"""Histogram gradient-boosted trees for two classes or a quantity: a tree per iteration, a round per level.

    guagua run conf/trees.yaml -o trees/
    guagua predict trees/ --program examples/boosted_trees.py:BoostedTrees -i conf/data/loans.csv

A tree is complete, and kept as arrays in which node n has the children 2n + 1 and 2n + 2.
"""

import numpy as np

import guagua_py as gg

BINS, SAMPLED_ROWS = 64, 20_000
DEFAULTS = {"depth": 4, "rate": 0.1, "l2": 1.0, "least_hessian": 1.0}


class BoostedTrees(gg.TableProgram):
    def setting(self, name):
        return self.job.params.get(name, DEFAULTS[name])

    def start(self, context):
        if self.columns.task == "multiclass" or self.columns.is_sparse:
            raise gg.ConfigError("BoostedTrees takes dense rows with two classes or a quantity")
        totals = context.round(self.add_targets)
        mean = totals["targets"] / totals["weight"]
        sample = context.round(self.sample_rows, SAMPLED_ROWS / totals["rows"], self.stack)
        edges = np.quantile(sample, np.arange(1, BINS) / BINS, axis=0, method="lower").T
        return {
            "edges": edges,
            "base": np.log(mean / (1 - mean)) if self.columns.classes else mean,
            "trees": [],
        }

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
        totals = {"histograms": self.histograms(data, {"state": state, "splits": []}, context)}
        for side in ("train", "validation", "test"):
            totals[side] = np.zeros(2)
            for _, margins, targets, weights in self.binned(data, side, state, context):
                if self.columns.classes:
                    losses = np.logaddexp(0, margins) - targets * margins
                else:
                    losses = (margins - targets) ** 2
                totals[side] += losses @ weights, weights.sum(dtype=float)
        return totals

    def histograms(self, data, message, context):
        """Sums of the loss's slope and curvature, as (2, open nodes, inputs, bins)."""
        splits = np.array(message["splits"], int).reshape(-1, 2)
        nodes = len(splits) + 1
        sums = np.zeros((2, nodes, self.columns.input_count, BINS))
        for bins, margins, targets, weights in self.binned(data, "train", message["state"], context):
            outputs = self.outputs(margins)
            curvatures = outputs * (1 - outputs) if self.columns.classes else 1
            cells = leaves(bins, splits) * BINS
            for into, values in zip(sums, ((outputs - targets) * weights, curvatures * weights), strict=True):
                for n, column in enumerate(bins):
                    into[:, n] += np.bincount(cells + column, values, nodes * BINS).reshape(nodes, BINS)
        return sums

    def binned(self, data, side, state, context):
        """Blocks of bins, margins, targets and weights. The cache spares going through the old trees."""
        if side not in context.cache:
            blocks = data.blocks()
            for inputs, targets, weights in getattr(data, side):
                blocks.append(
                    to_bins(inputs, state["edges"]), np.full(len(targets), state["base"]), targets, weights
                )
            context.cache[side] = (0, blocks)
        done, blocks = context.cache[side]
        if done < len(state["trees"]):
            older, blocks = blocks, data.blocks()
            for bins, margins, *rest in older.drain():
                blocks.append(bins, add_trees(margins, bins, state["trees"][done:]), *rest)
            context.cache[side] = (len(state["trees"]), blocks)
        return blocks

    def update(self, state, total, context):
        for side in ("train", "validation", "test"):
            if total[side][1]:
                context.report(**{f"{side}_error": total[side][0] / total[side][1]})
        sums, splits = total["histograms"], []
        for level in range(self.setting("depth")):
            if level:
                sums = context.round(self.histograms, {"state": state, "splits": splits})
            found, children = self.best_splits(sums)
            splits += found
        values = -self.setting("rate") * children[0] / (children[1] + self.setting("l2"))
        return state | {"trees": [*state["trees"], {"splits": np.array(splits), "values": values}]}

    def best_splits(self, sums):
        """Each node's input and last bin on the left (the very last: no split), and the children's sums."""
        left = sums.cumsum(axis=-1)
        right = left[..., -1:] - left
        gains = sum(side[0] ** 2 / (side[1] + self.setting("l2")) for side in (left, right))
        gains[..., :-1][np.minimum(left[1], right[1])[..., :-1] < self.setting("least_hessian")] = -np.inf
        inputs, bins = np.divmod(gains.reshape(len(gains), -1).argmax(axis=1), BINS)
        children = np.stack([side[:, np.arange(len(gains)), inputs, bins] for side in (left, right)], axis=-1)
        return np.column_stack([inputs, bins]).tolist(), children.reshape(2, -1)

    def outputs(self, margins):
        return np.exp(-np.logaddexp(0, -margins)) if self.columns.classes else margins

    def predict(self, state, rows):
        margins = add_trees(np.full(len(rows), state["base"]), to_bins(rows, state["edges"]), state["trees"])
        if not self.columns.classes:
            return margins
        return {
            "prediction": np.array(self.columns.classes)[(margins > 0) * 1],
            "score": self.outputs(margins),
        }


def to_bins(inputs, edges):
    return np.array(
        [np.searchsorted(own, column) for own, column in zip(edges, inputs.T, strict=True)], np.uint8
    )


def leaves(bins, splits):
    """Each row's place in the level below the splits."""
    rows = np.arange(bins.shape[1])
    nodes = np.zeros_like(rows)
    for _ in range(len(splits).bit_length()):
        nodes = 2 * nodes + 1 + (bins[splits[nodes, 0], rows] > splits[nodes, 1])
    return nodes - len(splits)


def add_trees(margins, bins, trees):
    for tree in trees:
        margins = margins + tree["values"][leaves(bins, tree["splits"])]
    return margins
