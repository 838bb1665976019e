"""These comparisons hold boosted trees against LightGBM, XGBoost and Spark, on the same rows and limits."""

import itertools
import sys
from typing import NamedTuple

from speed.running import HERE, together
from speed.trials import ALL_ROWS, Figure

TREES = 100
TIMED_TREES = 30
COLUMNS = (28, 100)


class Shape(NamedTuple):
    name: str
    leaves: int
    depth: int | None

    def settings(self, trees):
        depth = [f"tree.depth={self.depth}"] if self.depth else []
        return "program=gbdt", ALL_ROWS, f"iterations={trees}", f"tree.leaves={self.leaves}", *depth

    def request(self, trees):
        return {"leaves": self.leaves, "depth": self.depth, "trees": trees}


SHAPES = (Shape("depth 6", 64, 6), Shape("255 leaves", 255, None))
PEERS = {"lightgbm": "LightGBM", "quantised": "quantised LightGBM", "xgboost": "XGBoost"}


def cases(bench):
    for columns, shape in itertools.product(COLUMNS, SHAPES):
        yield f"{columns} columns, {shape.name}", bench.table(columns), shape


def tree(bench):
    def turn():
        for name, path, shape in cases(bench):
            ours = bench.guagua(path, *shape.settings(TIMED_TREES), workers=None)["iteration_seconds"]
            for library, peer in PEERS.items():
                theirs = bench.peer("boosters", library=library, path=path, **shape.request(TIMED_TREES))
                target = 1.5 if library == "lightgbm" else 1
                yield Figure(f"a tree, {name}", peer, ours, theirs["seconds"], "s", target)

    return turn


def trees_cold(bench):
    def turn():
        for name, path, shape in cases(bench):
            ours = bench.guagua(path, *shape.settings(TREES), cold=True, workers=None, watch_memory=True)
            theirs = bench.peer("boosters", library="lightgbm", path=path, **shape.request(TREES))
            yield Figure(f"command to 100 trees, {name}", "LightGBM", ours["wall"], theirs["wall"], "s", 2)
            yield Figure(f"peak memory, {name}", "LightGBM", ours["peak"], theirs["peak"], "B", 1)

    return turn


def trees_scoring(bench):
    def turn():
        for columns, shape in itertools.product(COLUMNS, SHAPES):
            name = f"{columns} columns, {shape.name}"
            path = bench.table(columns)
            test_path = bench.table(columns, 0.2, for_testing=True)
            settings = *shape.settings(TREES), f"input.test_paths={test_path}"
            loss = bench.guagua(path, *settings, workers=None)["test_error"]
            _, (seconds,) = together([sys.executable, HERE / "tree_scoring.py", bench.output, path])
            request = {"path": path, "test_path": test_path, **shape.request(TREES)}
            xgboost = bench.peer("boosters", library="xgboost", scores=True, **request)
            lightgbm = bench.peer("boosters", library="lightgbm", **request)
            yield Figure(f"scoring 100 trees, {name}", "XGBoost", float(seconds), xgboost["scoring"], "s", 1)
            yield Figure(f"test loss, {name}", "LightGBM", loss, lightgbm["loss"], "", 0.995)
            yield Figure(f"test loss, {name}", "XGBoost", loss, xgboost["loss"], "", 0.995)

    return turn


def trees_distributed(bench):
    def turn():
        for name, path, shape in cases(bench):
            ours = bench.guagua(path, *shape.settings(TIMED_TREES))["iteration_seconds"]
            request = {"path": path, **shape.request(TIMED_TREES)}
            theirs = bench.peer("boosters", library="distributed", own_network=True, **request)["seconds"]
            yield Figure(f"a tree on two workers, {name}", "two LightGBM processes", ours, theirs, "s", None)
            if shape.depth:  # Spark limits no leaves
                spark = bench.peer("spark", task="trees", path=path, depth=shape.depth)["seconds"]
                yield Figure(f"a tree on two workers, {name}", "Spark", ours, spark, "s", None)

    return turn


def trees_traffic(bench):
    def sent_bytes(path, shape, trees, workers):
        settings = *shape.settings(trees), f"input.shard_bytes={path.stat().st_size // 16 + 1}"
        summary = bench.guagua(path, *settings, "cluster.balance=false", workers=workers)
        return sum(worker["sent_bytes"] for worker in summary["worker_usage"])

    def per_tree(path, shape, workers):
        return (sent_bytes(path, shape, 4, workers) - sent_bytes(path, shape, 1, workers)) / 3

    def turn():
        for name, path, shape in cases(bench):
            few, many = (per_tree(path, shape, workers) for workers in (2, 16))
            yield Figure(f"sent per tree by 2 workers, {name}", "by 16", few, many, "B", None)

    return turn


TREE_TRIALS = {
    each.__name__: each for each in (tree, trees_cold, trees_scoring, trees_distributed, trees_traffic)
}
