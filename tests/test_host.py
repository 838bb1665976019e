import psutil
import pytest

from guagua_py import host
from guagua_py.runtime.worker.shard_store import budget_bytes
from tests.support import make_job


def lay_out(root, membership, files):
    for name, text in {
        "proc/self/cgroup": membership,
        **{f"sys/fs/cgroup/{k}": v for k, v in files.items()},
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": "4096", "cpu.max": "50000 100000"}),
        ("0::/pod/box", {"pod/box/memory.max": "max", "pod/memory.max": "4096", "pod/cpu.max": "1000 1000"}),
        (
            "4:memory:/yarn/job\n2:cpu,cpuacct:/yarn/job",
            {
                "memory/memory.limit_in_bytes": str(2**63 - 4096),
                "memory/yarn/job/memory.limit_in_bytes": "4096",
                "cpu/yarn/job/cpu.cfs_quota_us": "100000",
                "cpu/yarn/job/cpu.cfs_period_us": "100000",
            },
        ),
    ],
    ids=["v2", "v2 parent", "v1"],
)
def test_cgroup_limits_are_respected(tmp_path, membership, files):
    root = lay_out(tmp_path, membership, files)
    assert (host.memory_bytes(root), host.cores(root)) == (4096, 1)


def test_without_limits_the_machine_counts(tmp_path):
    root = lay_out(tmp_path, "0::/", {"memory.max": "max", "cpu.max": "max 100000"})
    assert host.memory_bytes(root) == psutil.virtual_memory().total
    assert host.cores(root) == host.cores(tmp_path / "no cgroups")


def test_the_workers_of_a_host_share_a_fraction_but_not_a_limit():
    assert budget_bytes(make_job(), 4) == host.memory_bytes() // 8
    assert budget_bytes(make_job(memory__limit=1000), 4) == 1000
    assert budget_bytes(make_job(cluster__memory=1000), 4) == 500
