"""Every build of the trees' C kernel, and its NumPy form, trains a model of the same bytes."""

import importlib.util
import shutil
import subprocess
import sysconfig

import pytest

from guagua_py.learn.trees import _kernel, numpy_kernel
from tests.support import ROOT, customers, run_here, sparse_rows, write_frame

FLAGS = ["-shared", "-fPIC", "-ffp-contract=off", "-fno-trapping-math", "-Wall", "-Werror"]
BUILDS = {
    "without AVX2": ("gcc", "-O3", "-DGUAGUA_NO_CLONES"),
    "for this CPU": ("gcc", "-O3", "-DGUAGUA_NO_CLONES", "-march=native"),
    "clang": ("clang", "-O3"),
    "sanitized": ("gcc", "-O0", "-fsanitize=undefined,float-cast-overflow", "-fno-sanitize-recover=all"),
}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    frame = customers(2500).assign(shop=[f"s{n**2 % 97}" for n in range(2500)], size=range(1, 2501))
    table = {"input__paths": write_frame(folder / "table", frame), "program": "gbdt", "iterations": 4}
    return [
        table | {"input__label": "churn", "tree__row_fraction": 0.7, "model__monotone": {"spend": 1}},
        table | {"input__label": "size", "model__loss": "tweedie", "model__l1": 2},
        table | {"input__label": "plan", "input__bad_rows": "skip", "program": "forest", "iterations": 2},
        table | {"input__paths": sparse_rows(folder, 2000)},
    ]


def models_of(jobs):
    return [run_here(None, **job).model.to_bytes() for job in jobs]


@pytest.fixture(scope="module")
def expected(jobs):
    return models_of(jobs)


def use(build, monkeypatch):
    for name in vars(_kernel):
        if not name.startswith("_"):
            monkeypatch.setattr(_kernel, name, getattr(build, name))


def test_numpy_gives_the_same_bytes(jobs, expected, monkeypatch):
    use(numpy_kernel, monkeypatch)
    assert models_of(jobs) == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILDS)
def test_another_build_gives_the_same_bytes(jobs, expected, monkeypatch, tmp_path, name):
    if not shutil.which(BUILDS[name][0]):
        pytest.skip(f"{BUILDS[name][0]} is not installed")
    sources = sorted(ROOT.glob("guagua_py/learn/trees/c/*.c"))
    include = f"-I{sysconfig.get_path('include')}"
    subprocess.run([*BUILDS[name], *FLAGS, include, *sources, "-o", tmp_path / "_kernel.so"], check=True)
    specification = importlib.util.spec_from_file_location("other._kernel", tmp_path / "_kernel.so")
    use(importlib.util.module_from_spec(specification), monkeypatch)
    assert models_of(jobs) == expected
