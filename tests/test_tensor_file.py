import numpy as np
import safetensors.numpy

from guagua_py.serialization.tensor_file import FileKind, TensorFile


def test_the_bytes_are_those_that_the_library_writes(tmp_path):
    tensors = {
        f"{code}{n}": np.arange(6 * n).astype(code).reshape(-1, 2)
        for code in "?bBhHiIlLefd"
        for n in range(3)
    }
    content = TensorFile(
        FileKind("test", 1), {"name": 'é"\\'}, tensors | {"strided": tensors["f2"].T}
    ).to_bytes()
    (tmp_path / "file").write_bytes(content)
    with safetensors.safe_open(tmp_path / "file", "numpy") as opened:
        metadata = opened.metadata()
    assert content == safetensors.numpy.save(tensors | {"strided": tensors["f2"].T.copy()}, metadata)
