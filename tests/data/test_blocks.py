import numpy as np
import psutil
import pytest

from guagua_py.data.table.blocks import BlockList, BlockStorage
from guagua_py.errors import JobError


def open_spill_files(folder):
    descriptors = psutil.Process().num_fds()
    assert not list(folder.iterdir())
    return descriptors


@pytest.mark.parametrize("budget", [0, 2500, 1 << 20])
def test_blocks_come_back_equal_and_read_only_under_any_budget(tmp_path, budget):
    storage = BlockStorage(budget, str(tmp_path))
    blocks = BlockList(storage)
    given = [(np.full((5, 20), n, np.float32).T, np.arange(75) + n, np.empty((0, 3))) for n in range(10)]
    for block in given:
        blocks.append(*block)
    assert storage.memory_bytes == min(10, budget // 1000) * 1000
    assert storage.memory_bytes + storage.spilled_bytes == 10_000
    for found in (list(blocks), list(blocks)):
        np.testing.assert_equal(found, given)
        assert not any(array.flags.writeable for block in found for array in block)


def test_draining_gives_back_the_budget_and_closes_the_nameless_spill_file(tmp_path):
    before = open_spill_files(tmp_path)
    storage = BlockStorage(800, str(tmp_path))
    blocks = BlockList(storage)
    for n in range(3):
        blocks.append(np.full(100, n))
    assert open_spill_files(tmp_path) == before + 1
    assert [block[0][0] for block in blocks.drain()] == [0, 1, 2]
    assert (storage.memory_bytes, storage.spilled_bytes, open_spill_files(tmp_path)) == (0, 0, before)


def test_an_unusable_spill_folder_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(JobError, match=r"cannot spill rows to .*file/below.*memory\.spill_dir"):
        BlockList(BlockStorage(0, str(tmp_path / "file/below"))).append(np.zeros(1))
