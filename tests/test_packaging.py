"""A wheel, built from the source distribution, works outside the checkout, with or without a compiler."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from guagua_py.learn import kernels
from tests.support import ROOT


@pytest.mark.parametrize("compiler", [{}, {"CC": "/no/such/compiler"}], ids=["compiler", "none"])
def test_a_wheel_trains(tmp_path, compiler):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "*.so", "*.egg-info", "build", "dist", "*out")
    )
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, env=os.environ | compiler, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "installed")

    # A bare environment beside ours: the dependencies are on its path, but the editable checkout is not.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    path = os.pathsep.join([str(tmp_path / "installed"), sysconfig.get_path("purelib")])
    command = [tmp_path / "venv/bin/python", "-m", "guagua_py", "run", ROOT / "conf/nn.yaml", "-o", "out"]
    finished = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr
    kernel = json.loads((tmp_path / "out/summary.json").read_text())["kernel"]
    assert kernel == ("numpy" if compiler else kernels.available()[0])
    assert any(tmp_path.glob("installed/guagua_py.data.formats.delimited._scanner*.so")) != bool(compiler)
    assert finished.stderr.count("running on NumPy") == (kernel == "numpy")
