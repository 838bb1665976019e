"""Train gbdt on public tables beside LightGBM, XGBoost and CatBoost, all at their defaults."""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics

import guagua_py as gg

SPLITS = (4, 3, 2)
"""A split tests on the rows whose number leaves this remainder by 5."""
AUC_MARGIN = 0.002
LOSS_MARGIN = 0.005
CATBOOST_MARGIN = 0.005
LARGE_ROWS = 10_000
"""One split of a smaller table is too noisy to count in the mean beside CatBoost."""


@dataclass(frozen=True)
class Table:
    file: str
    label: str | int
    metric: str = "auc"
    leave_out: tuple = ()
    codes: tuple = ()
    exposure: str | None = None
    reading: dict = field(default_factory=dict)


DIABETES_CODES = (
    *("admission_type_id", "discharge_disposition_id", "admission_source_id"),
    *("diag_1", "diag_2", "diag_3"),
)
TABLES = {
    "taiwan-credit": Table("taiwan-credit.csv.gz", "default_payment_next_month", leave_out=("ID",)),
    "bank-marketing": Table("bank-marketing.csv.gz", "y", leave_out=("duration",), reading={"sep": ";"}),
    "hotel-bookings": Table(
        "hotel-bookings.csv.gz",
        "is_canceled",
        leave_out=("reservation_status", "reservation_status_date"),
        codes=("agent", "company"),
    ),
    "flight-delays": Table("flight-delays.csv.gz", "target"),
    "adult": Table("adult-train.csv", 14, reading={"header": None, "skipinitialspace": True}),
    "diabetes-readmission": Table(
        "diabetes-readmission.csv.gz",
        "readmitted",
        "log loss",
        ("encounter_id", "patient_nbr"),
        DIABETES_CODES,
    ),
    "letter-recognition": Table("letter-recognition.data", "Letter", "log loss"),
    "motor-claims": Table(
        "motor-claims.csv.gz",
        "nclaims",
        "deviance",
        ("id", "claim", "amount", "average"),
        ("postcode",),
        "expo",
    ),
    "german-credit": Table("german.csv", 20, reading={"header": None}),
    "spambase": Table("spambase.data", "result"),
    "higgs-sample": Table("regression.train", 0, reading={"header": None, "sep": "\t"}),
    "wine-quality": Table("winequality-red.csv", "quality", "rmse", reading={"sep": ";"}),
}


@dataclass
class Rows:
    features: pd.DataFrame
    labels: np.ndarray
    exposures: np.ndarray

    def __getitem__(self, chosen):
        return Rows(self.features[chosen], self.labels[chosen], self.exposures[chosen])


def read(folder, table):
    frame = pd.read_csv(folder / table.file, low_memory=False, **table.reading)
    labels = frame.pop(table.label).to_numpy()
    if table.metric in ("auc", "log loss"):
        _, labels = np.unique(labels, return_inverse=True)
    exposures = frame.pop(table.exposure).to_numpy() if table.exposure else np.ones(len(frame))
    frame = frame.drop(columns=list(table.leave_out))
    for name in frame:
        if name in table.codes or not pd.api.types.is_numeric_dtype(frame[name]):
            frame[name] = frame[name].fillna("").astype(str).astype("category")
    return Rows(frame.set_axis([f"x{n}" for n in range(frame.shape[1])], axis=1), labels, exposures)


def by_guagua(table, train, test, run=gg.run, **settings):
    categories = list(train.features.select_dtypes("category"))
    settings |= {"input.label": "label", "input.test_fraction": 0, "input.categorical": categories}
    settings["model.task"] = {"auc": "binary", "log loss": "multiclass"}.get(table.metric, "regression")
    frames = [train.features.assign(label=train.labels), test.features]
    if table.exposure:
        settings |= {"model.loss": "poisson", "input.exposure": "exposure"}
        frames = [frames[0].assign(exposure=train.exposures), frames[1].assign(exposure=test.exposures)]
    with tempfile.TemporaryDirectory() as folder:
        frames[0].to_csv(f"{folder}/train.csv", index=False)
        model = run(**{"program": "gbdt", "input.paths": f"{folder}/train.csv"} | settings).model
    return model.predict_proba(frames[1]) if model.task != "regression" else model.predict(frames[1])


def by_lightgbm(table, train, test):
    import lightgbm

    if table.metric in ("auc", "log loss"):
        model = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1)
        return model.fit(train.features, train.labels).predict_proba(test.features)
    model = lightgbm.LGBMRegressor(objective="poisson" if table.exposure else "l2", verbose=-1, n_jobs=1)
    model.fit(train.features, train.labels / train.exposures, sample_weight=train.exposures)
    return model.predict(test.features) * test.exposures


def by_xgboost(table, train, test):
    import xgboost

    options = {"enable_categorical": True, "n_jobs": 1}
    if table.metric in ("auc", "log loss"):
        return xgboost.XGBClassifier(**options).fit(train.features, train.labels).predict_proba(test.features)
    model = xgboost.XGBRegressor(
        objective="count:poisson" if table.exposure else "reg:squarederror", **options
    )
    model.fit(train.features, train.labels / train.exposures, sample_weight=train.exposures)
    return model.predict(test.features) * test.exposures


def by_catboost(table, train, test):
    import catboost

    categories = list(train.features.select_dtypes("category"))
    model = catboost.CatBoostClassifier(cat_features=categories, verbose=0, allow_writing_files=False)
    return model.fit(train.features, train.labels).predict_proba(test.features)


def measure(learner, table, rows, split, **options):
    is_test = np.arange(len(rows.labels)) % 5 == split
    predicted = learner(table, rows[~is_test], rows[is_test], **options)
    if table.metric == "auc":
        return metrics.roc_auc_score(rows.labels[is_test], predicted[:, 1])
    function = {
        "log loss": metrics.log_loss,
        "rmse": metrics.root_mean_squared_error,
        "deviance": metrics.mean_poisson_deviance,
    }
    return function[table.metric](rows.labels[is_test], predicted)


class PeerFigures:
    """The peers' figures do not change with our code, so a file may keep them."""

    def __init__(self, path):
        self.path = path
        self.known = json.loads(path.read_text()) if path and path.exists() else {}

    def get(self, learner, name, rows, split):
        key = f"{learner.__name__} {name} {split}"
        if key not in self.known:
            self.known[key] = measure(learner, TABLES[name], rows, split)
            if self.path:
                self.path.write_text(json.dumps(self.known))
        return self.known[key]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a folder per data set")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(TABLES)}; all by default")
    parser.add_argument("--keep", type=Path, metavar="FILE", help="keep the peers' figures in this file")
    arguments = parser.parse_args()
    peers = PeerFigures(arguments.keep)
    all_met = True
    leads_over_catboost = []
    for name in arguments.names or TABLES:
        table = TABLES[name]
        rows = read(arguments.folder / name, table)
        by_split = [measure(by_guagua, table, rows, split) for split in SPLITS]
        ours = np.mean(by_split)
        lightgbm = np.mean([peers.get(by_lightgbm, name, rows, split) for split in SPLITS])
        xgboost = np.mean([peers.get(by_xgboost, name, rows, split) for split in SPLITS])
        line = f"{name}: {table.metric} {ours:.4f}; LightGBM {lightgbm:.4f}; XGBoost {xgboost:.4f}"
        met = ours <= min(lightgbm, xgboost) * (1 + LOSS_MARGIN)
        if table.metric == "auc":
            met = ours >= max(lightgbm, xgboost) - AUC_MARGIN
            catboost = peers.get(by_catboost, name, rows, SPLITS[0])
            if len(rows.labels) >= LARGE_ROWS:
                leads_over_catboost.append(by_split[0] - catboost)
            line += f"; first split {by_split[0]:.4f}, CatBoost {catboost:.4f}"
        print(f"{line}; {'met' if met else 'MISSED'}", flush=True)
        all_met &= met
    if leads_over_catboost:
        print(f"mean lead over CatBoost on the large tables: {np.mean(leads_over_catboost):+.4f} AUC")
        all_met &= np.mean(leads_over_catboost) >= -CATBOOST_MARGIN
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
