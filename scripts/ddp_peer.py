"""The benchmark's peer: full-batch RPROP on a sigmoid network with PyTorch DDP over gloo, one core a rank."""

import contextlib
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from pyarrow import csv
from torch.nn.parallel import DistributedDataParallel

RANKS = 2
MICRO_BATCHES = (512, 1024, 2048, 4096, 8192, 16384, 32768, 131072, 1 << 30)


def train(inputs, labels, total_rows, hidden, micro_batch, iterations):
    """Each iteration's seconds, and the last loss."""
    torch.manual_seed(0)
    layers = [torch.nn.Linear(inputs.shape[1], hidden), torch.nn.Sigmoid(), torch.nn.Linear(hidden, 1)]
    model = DistributedDataParallel(torch.nn.Sequential(*layers), gradient_as_bucket_view=True)
    rule = torch.optim.Rprop(model.parameters(), lr=0.1, foreach=True)
    criterion = torch.nn.BCEWithLogitsLoss(reduction="sum")
    batches = list(zip(inputs.split(micro_batch), labels.split(micro_batch), strict=True))
    seconds = []
    for _ in range(iterations):
        began = time.perf_counter()
        rule.zero_grad()
        total = torch.zeros(())
        for number, (x, y) in enumerate(batches, 1):
            # Gradients accumulate locally, and cross between the ranks once per iteration.
            with contextlib.nullcontext() if number == len(batches) else model.no_sync():
                loss = criterion(model(x), y)
                loss.backward()
            total += loss.detach()
        rule.step()
        dist.all_reduce(total)
        seconds.append(time.perf_counter() - began)
    return seconds, total.item() / total_rows


def run_rank(rank, store, path, hidden, iterations):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=RANKS)
    table = np.column_stack([column.to_numpy().astype(np.float32) for column in csv.read_csv(path).columns])
    mine = torch.from_numpy(np.array_split(table, RANKS)[rank])
    inputs = ((mine[:, 1:] - mine[:, 1:].mean(0)) / mine[:, 1:].std(0)).contiguous()
    work = (inputs, mine[:, :1].contiguous(), len(table), hidden)
    trials = torch.tensor([min(train(*work, size, 5)[0]) for size in MICRO_BATCHES])
    dist.all_reduce(trials, dist.ReduceOp.MAX)
    best = MICRO_BATCHES[int(trials.argmin())]
    seconds, loss = train(*work, best, iterations)
    if rank == 0:
        result = {"iteration_seconds": statistics.median(seconds), "train_error": loss, "micro_batch": best}
        print(json.dumps(result | {"torch": torch.__version__}))
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    with tempfile.TemporaryDirectory() as scratch:
        arguments = (Path(scratch) / "store", sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
        torch.multiprocessing.spawn(run_rank, arguments, RANKS)
