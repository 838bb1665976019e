"""Measure the share of a logistic regression's CPU time that its table of coefficients takes."""

import argparse
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
from pyarrow import csv

import guagua_py as gg
from guagua_py.programs.coefficients import CoefficientRounds


def write_table(path, rows, columns):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(columns, rows)).round(4).astype(np.float32)
    labels = random.normal(size=columns) @ inputs / columns**0.5 + random.logistic(size=rows) > 0
    table = {"label": labels.astype(int)} | {f"x{n}": column for n, column in enumerate(inputs)}
    csv.write_csv(pa.table(table), path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=100)
    arguments = parser.parse_args()
    tabulate = CoefficientRounds._coefficient_table
    seconds = []

    def timed(*given):
        began = time.process_time()
        table = tabulate(*given)
        seconds.append(time.process_time() - began)
        return table

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        write_table(path, arguments.rows, arguments.columns)
        keys = {"input.paths": path, "program": "logistic", "cache.enabled": False}
        with mock.patch.object(CoefficientRounds, "_coefficient_table", timed):
            began = time.process_time()
            iterations = gg.testing.run(**keys).summary["iterations"]
            whole = time.process_time() - began
    (own,) = seconds
    print(f"{whole:.2f} s of CPU for {iterations} iterations; the coefficients add {own / (whole - own):.1%}")


if __name__ == "__main__":
    main()
