"""Train program=auto and the tuned network beside LightGBM, XGBoost and CatBoost, all at their defaults."""

import argparse
import json
import logging
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from benchmark_tree_accuracy import SPLITS, TABLES, by_guagua, by_lightgbm, by_xgboost, measure, read

JUDGED = list(TABLES)[:8]
AUC_MARGIN = 0.005
LOSS_MARGIN = 0.03
MOST_TIMES_CATBOOST = 2


def by_catboost(table, train, test):
    import catboost

    options = {"cat_features": list(train.features.select_dtypes("category")), "verbose": 0}
    options["allow_writing_files"] = False
    if table.metric in ("auc", "log loss"):
        return (
            catboost.CatBoostClassifier(**options)
            .fit(train.features, train.labels)
            .predict_proba(test.features)
        )
    model = catboost.CatBoostRegressor(objective="Poisson" if table.exposure else "RMSE", **options)
    model.fit(train.features, train.labels / train.exposures, sample_weight=train.exposures)
    return model.predict(test.features) * test.exposures


LEARNERS = {
    "auto": partial(by_guagua, program="auto"),
    "tuned": partial(by_guagua, program="nn", **{"model.preset": "tuned"}),
    "nn": partial(by_guagua, program="nn"),
    "LightGBM": by_lightgbm,
    "XGBoost": by_xgboost,
    "CatBoost": by_catboost,
}
PEERS = ("LightGBM", "XGBoost", "CatBoost")


class Runs:
    """A run has a figure and its seconds. A file may keep the peers' runs, which our code does not change."""

    def __init__(self, path):
        self.path = path
        self.known = json.loads(path.read_text()) if path and path.exists() else {}

    def mean(self, learner, name, rows, splits):
        return np.mean([self.run(learner, name, rows, split) for split in splits], axis=0)

    def run(self, learner, name, rows, split):
        key = f"{learner} {name} {split}"
        if key in self.known:
            return self.known[key]
        began = time.perf_counter()
        run = measure(LEARNERS[learner], TABLES[name], rows, split), time.perf_counter() - began
        if self.path and learner in PEERS:
            self.known[key] = run
            self.path.write_text(json.dumps(self.known))
        return run


def lead(table, ours, theirs):
    """It is in AUC, or a share of the loss."""
    return ours - theirs if table.metric == "auc" else 1 - ours / theirs


def judge_auto(found):
    leads = [
        min(lead(TABLES[name], runs["auto"][0], runs[peer][0]) for peer in PEERS)
        for name, runs in found.items()
    ]
    times = statistics.median(runs["auto"][1] / runs["CatBoost"][1] for runs in found.values())
    ahead = sum(each > 0 for each in leads)
    print(f"auto is ahead of all peers on {ahead} of {len(leads)}, and its least lead is {min(leads):+.4f}")
    print(f"auto takes {times:.2f} times CatBoost's fit on the median table")
    return 4 * ahead >= 3 * len(leads) and min(leads) >= -AUC_MARGIN and times <= MOST_TIMES_CATBOOST


def judge_tuned(found):
    found = {name: runs for name, runs in found.items() if "tuned" in runs}
    is_met = all(lead(TABLES[name], runs["tuned"][0], runs["nn"][0]) >= 0 for name, runs in found.items())
    print(f"tuned is {'nowhere' if is_met else 'SOMEWHERE'} behind the default network")
    for is_auc, unit, margin in ((True, "AUC", AUC_MARGIN), (False, "of the loss", LOSS_MARGIN)):
        leads = [
            lead(TABLES[name], runs["tuned"][0], runs["LightGBM"][0])
            for name, runs in found.items()
            if (TABLES[name].metric == "auc") == is_auc
        ]
        if leads:
            print(f"its mean lead over LightGBM is {np.mean(leads):+.4f} {unit}")
            is_met &= np.mean(leads) >= -margin
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a folder per data set")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(TABLES)}; the first eight by default")
    parser.add_argument("--splits", type=int, default=len(SPLITS), help="how many of the three splits to use")
    parser.add_argument("--only", nargs="+", choices=LEARNERS, default=list(LEARNERS), help="run only these")
    parser.add_argument("--keep", type=Path, metavar="FILE", help="keep the peers' runs in this file")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    runs = Runs(arguments.keep)
    found = {}
    for name in arguments.names or JUDGED:
        table = TABLES[name]
        rows = read(arguments.folder / name, table)
        learners = [each for each in arguments.only if not (table.exposure and each in ("tuned", "nn"))]
        found[name] = {each: runs.mean(each, name, rows, SPLITS[: arguments.splits]) for each in learners}
        told = [f"{each} {figure:.4f} in {seconds:.1f} s" for each, (figure, seconds) in found[name].items()]
        print(f"{name}, {table.metric}: {'; '.join(told)}", flush=True)
    verdicts = []
    if {"auto", *PEERS} <= set(arguments.only):
        verdicts.append(judge_auto(found))
    if {"tuned", "nn", "LightGBM"} <= set(arguments.only):
        verdicts.append(judge_tuned(found))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
