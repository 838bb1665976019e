"""The public data sets, and their rows as a program sees them."""

import numpy as np
from scipy import sparse

import guagua_py as gg
from tests.support import run_here

LABELS = {
    "adult/adult-train.csv": -1,
    "agaricus/agaricus.txt.train": 0,
    "breast-cancer-wisconsin/breast-cancer-wisconsin.data": -1,
    "german-credit/german.csv": -1,
    "higgs-sample/regression.train": 0,
    "letter-recognition/letter-recognition.data": 0,
    "shifu-wdbc/DataSet1/part-00": 0,
    "spambase/spambase.data": -1,
    "wine-quality/winequality-red.csv": -1,
}


class _Collect(gg.TableProgram):
    def start(self):
        return None

    def compute(self, data, state, context):
        return [
            [inputs.toarray() if sparse.issparse(inputs) else inputs, targets, weights]
            for inputs, targets, weights in data.train
        ]

    def combine(self, left, right):
        return left + right

    def update(self, state, total, context):
        return [np.concatenate(parts) for parts in zip(*total, strict=True)]


def training_rows(path, **settings):
    """Encoded inputs, targets and weights, in float64."""
    return [part.astype(float) for part in run_here(path, program=_Collect, iterations=1, **settings).state]
