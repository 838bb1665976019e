"""The row plan gives each row its number, its target and its place in a sample, on any worker alike."""

from collections.abc import Iterator
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table import train_test_split
from guagua_py.data.table.raw_table import RawBlock, RawTable
from guagua_py.data.table.train_test_split import TRAIN


class RowPlan(TypedDict):
    """Checkpoints hold the plan, so its keys stay as they are."""

    first_rows: Array
    """Each split of the job has the number of its first row here."""
    classes: list[str]
    shares: Array | None
    """Under `input.sample`, each class keeps this share of its training rows."""
    target_mean: NotRequired[float]


class PlannedBlock(NamedTuple):
    block: RawBlock
    targets: Array
    shares: Array
    """Each row was sampled at this share. It is zero for a row that was left out."""


def planned_blocks(
    table: RawTable, plan: RowPlan, seed: int, for_the_last_time: bool = False
) -> Iterator[PlannedBlock]:
    for block in table.read(plan["first_rows"], for_the_last_time):
        targets = block.label_numbers
        if table.labels and plan["classes"]:
            targets = table.labels.class_numbers(block.label_numbers, block.label_codes, plan["classes"])
        if plan["shares"] is None:
            shares = np.ones(len(block.row_numbers))
        else:
            shares = np.where(block.subsets == TRAIN, plan["shares"][targets], 1)
            shares *= train_test_split.draws(seed, block.row_numbers, train_test_split.SAMPLE) < shares
        yield PlannedBlock(block, targets, shares)
