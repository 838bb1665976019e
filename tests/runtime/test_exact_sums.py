"""Integer sums are added by any number of threads and workers, and each worker sends them once."""

import numpy as np
import pytest

import guagua_py as gg
from tests.sample_programs import Digits
from tests.support import PROGRAMS, run_here, write_rows

SETTINGS = {"program": f"{PROGRAMS}:Digits", "input.shard_bytes": 100, "iterations": 2}


@pytest.fixture
def numbers(tmp_path):
    return write_rows(tmp_path / "numbers", [[n * n] for n in range(1000)])


@pytest.mark.slow
@pytest.mark.parametrize(("workers", "threads"), [(1, 3), (3, 1)])
def test_the_sums_are_exact_and_travel_once_a_worker(numbers, workers, threads):
    cluster = {"workers": workers, "threads": threads, "balance": False}
    result = gg.run(**SETTINGS | {"input.paths": numbers}, cluster=cluster)
    expected = np.bincount([n * n % 10_000 for n in range(1000)], minlength=10_000) * 2**40
    np.testing.assert_array_equal(result.state["counts"], expected)
    assert result.state["rows"] == 1000
    assert result.summary["shards"] > 50
    for usage in result.summary["worker_usage"]:
        assert 2 * expected.nbytes < usage["sent_bytes"] < 2.5 * expected.nbytes


def test_the_program_passes_the_check_of_workers_and_crashes(numbers):
    gg.testing.check_program(Digits, input={"paths": numbers}, iterations=2)


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda context: context.sums("a", 1 + context.shard), r"have the shape \(1,\) on another shard"),
        (lambda context: {"a": len(context.sums("a", 1))}, "a dict with other names"),
    ],
)
def test_a_misuse_is_named(numbers, compute, message):
    class Wrong(Digits):
        def compute(self, data, state, context):
            result = compute(context)
            return result if isinstance(result, dict) else None

    with pytest.raises(gg.JobError, match=message):
        run_here(numbers, **SETTINGS | {"program": Wrong})
