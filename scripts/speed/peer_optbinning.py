"""Make a scorecard with pandas and optbinning at their defaults, and measure it on any test rows."""

import json
import sys

import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score


def read(path, categories):
    rows = pd.read_csv(path, dtype=dict.fromkeys(categories, object))
    return rows, rows.pop("label")


def fit(path, categories):
    rows, labels = read(path, categories)
    card = Scorecard(
        BinningProcess(list(rows), categorical_variables=categories or None),
        LogisticRegression(),
        scaling_method="pdo_odds",
        scaling_method_params={"pdo": 20, "odds": 50, "scorecard_points": 600},
    )
    card.fit(rows, labels).table()
    return card


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    aucs = []
    for train, test in request["splits"]:
        card = fit(train, request["categories"])
        if test:
            rows, labels = read(test, request["categories"])
            aucs.append(roc_auc_score(labels, card.predict_proba(rows)[:, 1]))
    print(json.dumps(aucs))
