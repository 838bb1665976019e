"""The Python peers share this way to get their request, and a quick way to read their rows."""

import json
import os
import sys

import numpy as np
import pyarrow as pa
from pyarrow import csv


def read_request():
    return json.loads(sys.argv[1])


def answer(**figures):
    print(json.dumps(figures), flush=True)


def parse(path, part=0, parts=1):
    """Read one part of the file as an Arrow table of float32. Alone, it uses every core."""
    with open(path, "rb") as file:
        names = file.readline().decode().strip().split(",")
        size = os.path.getsize(path)

        def line_start(number):
            file.seek(size * number // parts)
            file.readline()
            return file.tell()

        start, end = line_start(part), line_start(part + 1)
    return csv.read_csv(
        pa.BufferReader(pa.memory_map(path).read_buffer().slice(start, end - start)),
        csv.ReadOptions(column_names=names, use_threads=parts == 1, block_size=4 << 20),
        convert_options=csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float32())),
    )


def dense_rows(path, part=0, parts=1):
    """Return the inputs and the labels. The inputs are standardized already, so a peer is spared that."""
    table = parse(path, part, parts)
    inputs = np.concatenate([batch.to_tensor().to_numpy() for batch in table.remove_column(0).to_batches()])
    return inputs, np.array(table.column(0))


def log_loss(labels, scores):
    scores = scores.astype(float)
    return -np.log(np.where(labels == 1, scores, 1 - scores)).mean()


if __name__ == "__main__":
    answer(rows=parse(read_request()["path"]).num_rows)
