"""Every build of the C kernel gives the same bytes, whichever compiler made it."""

import platform
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from guagua_py.learn import kernels
from guagua_py.learn.clustering import Centres
from guagua_py.learn.kernels import Kernel
from guagua_py.learn.network.dropout import Dropout
from tests.learn.cases import evaluate, odd_cases, odd_clusterings, odd_trainings
from tests.support import ROOT

HERE, SOURCES = Path(__file__).parent, ROOT / "guagua_py/learn/kernel"
NATIVE = [name for name in kernels.available() if name != "numpy"]
# Unoptimized code compiles several times sooner, and leaves every access for the sanitizers to check.
SANITIZE = ["-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
ON_X86 = platform.machine() == "x86_64"


def all_cases():
    yield from ((*case, None) for case in odd_cases(120))
    yield from ((*case, Dropout(0.3, 2**32 - 5 - n)) for n, case in enumerate(odd_cases(24)))
    for scale in (1e-20, 12):  # denormal products, and saturated units
        for network, weights, tiles in odd_cases(24):
            yield network, weights * np.float32(scale), tiles, None


def results_of(name):
    results = [evaluate(Kernel(name), *case) for case in all_cases()]
    return b"".join(
        struct.pack("d", loss) + gradient.tobytes() + logits.tobytes() for loss, gradient, logits in results
    )


@pytest.fixture(scope="module")
def expected():
    if not NATIVE:
        pytest.skip("the C kernel is not built, or this CPU cannot run it")
    return results_of(NATIVE[-1])


def check_clustering(command):
    cases = expected = b""
    for points, weights, centres in odd_clusterings(60):
        ready = Centres(centres, Kernel(NATIVE[-1]))
        cases += struct.pack("3i", *points.shape, len(centres))
        cases += b"".join(part.tobytes() for part in (points, weights, centres, ready.panels))
        found = Kernel(NATIVE[-1]).nearest(points, centres, ready.panels, weights)
        expected += b"".join(part.tobytes() for part in found)
    assert subprocess.run(command, input=cases, stdout=subprocess.PIPE, check=True).stdout == expected


def check_training(command):
    rule = kernels.TrainingRule(0.9, 0.1, 0.95, 0.05, 1e-15, 1.25, 0.01, 0.02, 0.003, 0.97)
    dropout = Dropout(0.2, 0)
    cases = expected = b""
    for network, weights, rows, bounds in odd_trainings(8):
        batches = np.zeros(len(bounds) - 1, kernels.MINI_BATCH)
        batches[:] = (0, 0, 50, 0, 7, 0.01, 0.03, 1e-8, 0.3, 0)
        batches["first_row"], batches["rows"] = bounds[:-1], np.diff(bounds)
        by_weight = [weights, *np.zeros((3, len(weights)), np.float32)]
        by_input = [np.full(network.sizes[0], value, np.float32) for value in (1, 0, 0)]
        arrays = kernels.TrainedArrays(*by_weight, *by_input)
        counts = len(rows), len(batches), -(-int(batches["rows"].max()) // 64)
        shape = len(network.sizes) - 1, network.activation, network.head
        cases += struct.pack("6ifI", *shape, *counts, network.flat_spot, dropout.threshold)
        gained = weights * dropout.gains(network, weights)
        cases += b"".join(
            part.tobytes() for part in (network.size_array, np.float32(rule), rows, batches, gained, *arrays)
        )
        Kernel(NATIVE[-1]).train(network, rule, dropout, [rows], np.arange(len(rows)), batches, arrays)
        expected += b"".join(part.tobytes() for part in (batches, *arrays))
    assert subprocess.run(command, input=cases, stdout=subprocess.PIPE, check=True).stdout == expected


def run_harness(folder, compiler, source, build, flags, emulator=()):
    for tool in (compiler, *emulator):
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    program = folder / "harness"
    command = [
        compiler,
        "-ffp-contract=off",
        "-fno-math-errno",
        "-Wall",
        "-Werror",
        "-Wno-psabi",
        *flags,
        f"-DBUILD=pass_{build}",
        f"-DTRAINING_BUILD=train_{build}",
    ]
    has_clustering = build != "avx512"
    if has_clustering:
        command.append(f"-DNEAREST_BUILD=nearest_{build}")
    sources = source, SOURCES / "scattered.c", HERE / "harness.c"
    subprocess.run([*command, f"-I{SOURCES}", *sources, "-lm", "-o", program], check=True)
    check_training([*emulator, program, "train"])
    if has_clustering:
        check_clustering([*emulator, program, "cluster"])
    cases = b""
    for network, weights, tiles, dropout in all_cases():
        shape = (len(network.sizes) - 1, tiles.shape[1] - network.sizes[0] - 1)
        cases += struct.pack("5if", *shape, network.activation, network.head, len(tiles), network.flat_spot)
        cases += struct.pack("2I", *((dropout.threshold, dropout.seed) if dropout else (0, 0)))
        cases += np.int64(network.sizes).tobytes() + weights.tobytes() + tiles.tobytes()
    return subprocess.run([*emulator, program], input=cases, stdout=subprocess.PIPE, check=True).stdout


def test_the_installed_builds_agree(expected):
    assert {results_of(name) for name in NATIVE} == {expected}


@pytest.mark.slow
@pytest.mark.parametrize("name", NATIVE)
@pytest.mark.parametrize(
    ("compiler", "flags"), [("gcc", SANITIZE), ("clang", ["-O3"])], ids=["sanitized", "clang"]
)
def test_native_builds_agree_under_sanitizers_and_clang(tmp_path, expected, name, compiler, flags):
    assert run_harness(tmp_path, compiler, SOURCES / f"{name}.c", name, flags) == expected


@pytest.mark.slow
def test_neon_agrees(tmp_path, expected):
    compiler, emulator = ("aarch64-linux-gnu-gcc", ["qemu-aarch64"]) if ON_X86 else ("cc", [])
    flags = ["-O3", "-static"] if ON_X86 else ["-O3"]
    assert run_harness(tmp_path, compiler, SOURCES / "neon.c", "neon", flags, emulator) == expected


@pytest.mark.slow
def test_the_blocking_of_avx512_agrees_on_any_cpu(tmp_path, expected):
    assert run_harness(tmp_path, "gcc", HERE / "sixteen_lanes.c", "avx512", ["-O0"]) == expected


def test_buffers_of_the_wrong_size_are_refused(expected):
    network, weights, tiles = next(odd_cases(1))
    kernel = Kernel(NATIVE[0])
    with pytest.raises(ValueError, match="weights do not fit"):
        kernel.run(network, weights[:-1], tiles)
    with pytest.raises(ValueError, match="gradient does not fit"):
        kernel.run(network, weights, tiles, np.zeros(3))
    with pytest.raises(ValueError, match="logits do not fit"):
        kernel.run(network, weights, tiles, logits=np.zeros(3, np.float32))
