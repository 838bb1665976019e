"""Times a logistic regression's iteration on LIBSVM rows as their non-zeros and their width grow."""

import tempfile
from pathlib import Path

import numpy as np

import guagua_py as gg

PER_ROW = 40


def write_rows(path: Path, rows: int, features: int) -> None:
    random = np.random.default_rng(0)
    effects = random.normal(size=features)
    with open(path, "w") as file:
        for _ in range(rows // 10_000):
            # Log-uniform indices: a few are common and most are rare, as with words or hashed ids.
            indices = np.sort((features ** random.random((10_000, PER_ROW))).astype(int))
            for label, row in zip(effects[indices].sum(axis=1) > 0, indices.tolist(), strict=True):
                file.write(f"{label:d} " + " ".join(f"{index}:1" for index in dict.fromkeys(row)) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for rows, features in ((250_000, 10_000), (250_000, 1_000_000), (1_000_000, 1_000_000)):
            write_rows(Path(scratch) / "rows", rows, features)
            summary = gg.run(input={"paths": scratch}, model={"hidden": []}, iterations=20).summary
            print(
                f"{rows:,} rows, {features:,} features: {summary['iteration_seconds'] * 1e3:.0f} ms, "
                f"{summary['memory_bytes'] / 1e6:.0f} MB of rows, AUC {summary['test']['auc']:.3f}, "
                f"loaded in {summary['load_seconds']:.1f} s",
                flush=True,
            )
