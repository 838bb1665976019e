"""Train on public data at the defaults, beside scikit-learn's MLP on the same train and test rows."""

import argparse
import sys
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import guagua_py as gg
from guagua_py.data.table.train_test_split import draws

SEEDS = range(5)
AUC_MARGIN = 0.01
RMSE_MARGIN = 0.03


@dataclass(frozen=True)
class DataSet:
    train: str
    label: int
    test: str | None = None
    settings: dict = field(default_factory=dict)
    peer_reading: dict = field(default_factory=dict)
    """pandas needs these options to read the file. guagua gets none of them."""
    is_regression: bool = False


SETS = {
    "shifu-wdbc": DataSet("DataSet1/part-00", 0, "EvalSet1/part-00", peer_reading={"sep": "|"}),
    "breast-cancer-wisconsin": DataSet(
        "breast-cancer-wisconsin.data", -1, peer_reading={"usecols": range(1, 11), "na_values": "?"}
    ),
    "adult": DataSet(
        "adult-train.csv", -1, "adult-test.csv", {"input.label_map": {"<=50K.": "<=50K", ">50K.": ">50K"}}
    ),
    "german-credit": DataSet("german.csv", -1),
    "spambase": DataSet("spambase.data", -1, peer_reading={"header": 0}),
    "wine-quality": DataSet(
        "winequality-red.csv", -1, peer_reading={"header": 0, "sep": ";"}, is_regression=True
    ),
    "letter-recognition": DataSet(
        "letter-recognition.data", 0, None, {"model.hidden": [128], "iterations": 300}, {"header": 0}
    ),
    "higgs-sample": DataSet("regression.train", 0, "regression.test", peer_reading={"sep": "\t"}),
    "agaricus": DataSet("agaricus.txt.train", 0, "agaricus.txt.test"),
}


def job_of(folder: Path, data: DataSet, seed: int) -> dict:
    tests = [folder / data.test] if data.test else []
    return {
        "input.paths": folder / data.train,
        "input.test_paths": tests,
        "input.label": data.label,
        "seed": seed,
        **data.settings,
    }


def read_for_peer(path: Path, data: DataSet) -> tuple[pd.DataFrame, pd.Series]:
    if "agaricus" in path.name:
        inputs, labels = load_svmlight_file(path, n_features=126, zero_based=True)
        return pd.DataFrame(inputs.toarray()), pd.Series(labels)
    table = pd.read_csv(path, **{"header": None} | data.peer_reading)
    labels = table.pop(table.columns[data.label])
    return table, labels if data.is_regression else labels.astype(str).str.rstrip(".")


def score_peer(folder: Path, data: DataSet, seed: int) -> float:
    inputs, labels = read_for_peer(folder / data.train, data)
    if data.test:
        test_inputs, test_labels = read_for_peer(folder / data.test, data)
    else:
        held_out = draws(seed, np.arange(len(labels))) < 0.2
        test_inputs, test_labels = inputs[held_out], labels[held_out]
        inputs, labels = inputs[~held_out], labels[~held_out]
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    inputs = encoder.fit_transform(inputs.rename(columns=str))
    test_inputs = encoder.transform(test_inputs.rename(columns=str))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if data.is_regression:
            model = MLPRegressor(hidden_layer_sizes=(50,), random_state=seed)
            model.fit(inputs, (labels - labels.mean()) / labels.std())
            predictions = model.predict(test_inputs) * labels.std() + labels.mean()
            return root_mean_squared_error(test_labels, predictions)
        model = MLPClassifier(hidden_layer_sizes=(50,), random_state=seed).fit(inputs, labels)
    scores = model.predict_proba(test_inputs)
    return roc_auc_score(test_labels, scores[:, 1] if scores.shape[1] == 2 else scores, multi_class="ovr")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a folder per data set")
    root = parser.parse_args().folder
    all_met = True
    for name, data in SETS.items():
        found = [gg.run(**job_of(root / name, data, seed)).summary["test"] for seed in SEEDS]
        metric = "rmse" if data.is_regression else "auc"
        ours = np.mean([each[metric] for each in found])
        peer = np.mean([score_peer(root / name, data, seed) for seed in SEEDS])
        if data.is_regression:
            met = ours <= peer * (1 + RMSE_MARGIN)
            accuracy = ""
        else:
            met = ours >= peer - AUC_MARGIN
            accuracy = f", accuracy {np.mean([each['accuracy'] for each in found]):.3f}"
        verdict = "met" if met else "MISSED"
        print(f"{name}: {metric} {ours:.4f}{accuracy}; MLP {peer:.4f}; {verdict}", flush=True)
        all_met &= met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
