"""Short forms of the chaos and partition scripts."""

import json
import subprocess
import sys

from tests.support import ROOT, needs_namespaces


def run_script(name, *arguments):
    command = [sys.executable, ROOT / "scripts" / name, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=400).stdout


def test_random_kills_leave_the_undisturbed_bytes():
    assert "6 kills in" in run_script("chaos.py", "--kills=6")


@needs_namespaces
def test_workers_come_back_with_their_rows_after_a_partition():
    found = json.loads(run_script("partition.py", "--seconds=4", "--timeout=2"))
    assert (found["same_bytes"], found["lost_workers"], found["returned_with_rows"]) == (True, 2, 2)
