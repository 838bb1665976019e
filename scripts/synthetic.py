"""Writes a table of made-up rows: a 0/1 label that depends non-linearly on the normal features after it."""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

_BATCH_ROWS = 50_000


def write_table(path: Path, rows: int, features: int, seed: int = 0) -> None:
    random = np.random.default_rng(seed)
    teacher = random.normal(size=(features, 8)) * 2 / np.sqrt(features)
    votes = random.normal(size=8) * 2
    with open(path, "wb") as file:
        for start in range(0, rows, _BATCH_ROWS):
            inputs = random.normal(size=(min(_BATCH_ROWS, rows - start), features)).round(4)
            label = np.tanh(inputs @ teacher) @ votes + random.logistic(size=len(inputs)) > 0
            columns = {"label": label.astype(np.int8)} | {f"x{n}": inputs[:, n] for n in range(features)}
            csv.write_csv(pa.table(columns), file, csv.WriteOptions(include_header=start == 0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--features", type=int, default=100)
    arguments = parser.parse_args()
    write_table(arguments.path, arguments.rows, arguments.features)
