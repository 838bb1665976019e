"""Compare program=scorecard with optbinning: the test AUC on public tables, and the time on a large file."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from benchmark_tree_accuracy import TABLES, read
from sklearn.metrics import roc_auc_score
from speed.running import CORES, HERE, Bench, together

import guagua_py as gg

NAMES = ("taiwan-credit", "bank-marketing", "adult", "german-credit")
SPLITS = 5
AUC_MARGIN = 0.003
FEATURES = 100
SPEED_UP = 3


def by_optbinning(python, splits, categories):
    """Return the seconds that the peer takes, and its AUC on each split that has test rows."""
    request = json.dumps({"splits": splits, "categories": categories}, default=str)
    seconds, (answer,) = together([python, HERE / "peer_optbinning.py", request], OMP_NUM_THREADS=str(CORES))
    return seconds, json.loads(answer)


def by_guagua(train, test, categories):
    settings = {"paths": train, "label": "label", "test_fraction": 0, "categorical": categories}
    model = gg.testing.run(program="scorecard", input=settings).model
    return roc_auc_score(test["label"], model.predict_proba(test)[:, 1])


def compare_accuracy(python, data, name, scratch):
    rows = read(data / name, TABLES[name])
    table = rows.features.assign(label=rows.labels)
    categories = list(table.select_dtypes("category"))
    ours, splits = [], []
    for split in range(SPLITS):
        is_test = np.arange(len(table)) % SPLITS == split
        train, test = (scratch / f"{name}-{split}-{subset}.csv" for subset in ("train", "test"))
        table[~is_test].to_csv(train, index=False)
        table[is_test].to_csv(test, index=False)
        splits.append((train, test))
        ours.append(by_guagua(train, table[is_test], categories))
    _, theirs = by_optbinning(python, splits, categories)
    met = np.mean(ours) >= np.mean(theirs) - AUC_MARGIN
    print(f"{name}: AUC {np.mean(ours):.4f}; optbinning {np.mean(theirs):.4f}; {'met' if met else 'MISSED'}")
    return met


def compare_speed(python, rows, scratch):
    """Both sides start as commands, read the CSV file, and train on all its rows."""
    bench = Bench(scratch, rows)
    path = bench.table(FEATURES)
    settings = ("program=scorecard", "input.label=label", "input.test_fraction=0")
    ours = bench.guagua(path, *settings, cold=True)["wall"]
    theirs, _ = by_optbinning(python, [(path, None)], [])
    met = theirs >= SPEED_UP * ours
    figures = f"{ours:.1f} s; pandas and optbinning {theirs:.1f} s; {theirs / ours:.1f} times as fast"
    print(f"{rows:,} x {FEATURES}: {figures}; {'met' if met else 'MISSED'}")
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable, help="a Python that has optbinning")
    parser.add_argument("--data", type=Path, help="holds a folder per data set; without it, no AUC is taken")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the timed file; 0 times nothing")
    arguments = parser.parse_args()
    met = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in NAMES if arguments.data else ():
            met.append(compare_accuracy(arguments.peer_python, arguments.data, name, Path(scratch)))
        if arguments.rows:
            met.append(compare_speed(arguments.peer_python, arguments.rows, Path(scratch)))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
