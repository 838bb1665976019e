"""The C scanner gives exactly Arrow's cells, or gives up."""

import os
import random
import shutil
import subprocess
import sys
import sysconfig
from collections import defaultdict
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

from guagua_py.config.job import MISSING_WORDS
from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.columns.column import Column
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.lines import Chunk
from guagua_py.data.formats.delimited import scanner
from guagua_py.data.formats.delimited.dialect import Dialect
from guagua_py.data.formats.delimited.parser import DelimitedParser
from guagua_py.data.formats.delimited.separator import Separator
from tests.support import ROOT, customers, train, write_frame

pytestmark = pytest.mark.skipif(not scanner.COMPILED, reason="the scanner is not built")


def parts(roles, separator=",", point=".", missing=MISSING_WORDS):
    """Describe a table by a letter per column: n for a number, t for text, and - for an unused one."""
    dialect = Dialect(Separator(separator), Notation(point, missing), len(roles), None, False)
    columns = [Column(f"{role}{n}", n, "feature") for n, role in enumerate(roles) if role != "-"]
    rows = {name: n for n, name in enumerate(each.name for each in columns if each.name[0] == "n")}
    return dialect, columns, scanner.NumberMatrix(rows, len(rows), "float32")


def nearest_float32(text):
    exact, close = Fraction(Decimal(text)), np.float32(float(text))
    near = [close, *(np.nextafter(close, np.float32(way)) for way in (-np.inf, np.inf))]
    return min(near, key=lambda each: (abs(Fraction(float(each)) - exact), each.view(np.uint32) & 1))


@pytest.mark.slow
def test_a_number_becomes_the_nearest_float32():
    chance, plain, read = random.Random(0), scanner.PlainScanner(*parts("nnn")), 0
    for _ in range(2500):
        low = np.float32(chance.gauss(0, 1) * 10 ** chance.randint(-12, 12))
        halfway = (Decimal(float(low)) + Decimal(float(np.nextafter(low, np.float32(np.inf))))) / 2
        for text in (
            f"{chance.gauss(0, 10 ** chance.randint(0, 9)):.{chance.randint(0, 9)}f}",
            repr(float(low) * 1.1),
            f"{halfway:.{chance.randint(6, 18)}e}",
        ):
            if scanned := plain.scan(f"{text},{text},{text}\n".encode()):
                assert scanned[1].ravel().tolist() == [nearest_float32(text)] * 3, text
                read += 1
    assert read > 6000  # the rest lie too near halfway to tell


def test_a_number_exactly_halfway_goes_to_the_even_neighbour():
    scanned = scanner.PlainScanner(*parts("nnn")).scan(b"16777217,16777219.00,4194304.25\n")
    assert scanned[1].ravel().tolist() == [16777216, 16777220, 4194304]


def mangled_tables(count):
    chance = random.Random(1)
    numbers = [
        "0",
        "-0",
        "12",
        "-3.25",
        "7.",
        ".5",
        "1e3",
        "2E-2",
        "16777217",
        "0.000000000000000000000123",
        " 4 ",
    ]
    numbers += ["NA", "", " ?", "-999", "-9999", '"8"', '""', "1234.567", "-123.456"]
    odd = [
        "-",
        ".",
        "1e",
        "1e999",
        "1e-44",
        "inf",
        "1.2.3",
        "+1",
        "0x1",
        "é",
        '"',
        '""',
        "\n",
        "\r",
        ",",
        "\0",
        " ",
        "\t",
    ]
    for _ in range(count):
        roles = "".join(chance.sample("nnnnt-", chance.randint(3, 6)))
        separator, point = chance.choice([",.", ",.", ";,", "\t.", ",,", "-."])
        words = ["a", "b c", "", " ", f'"x{separator}y"', "é", "NA"]
        lines = [
            separator.join(
                chance.choice(numbers if role == "n" else words).replace(".", point) for role in roles
            )
            for _ in range(chance.randint(1, 4))
        ]
        text = chance.choice(["\n", "\r\n", "\n\n"]).join(lines) + chance.choice(["\n", ""])
        for _ in range(chance.choice([0, 0, 1, 2])):
            at = chance.randint(0, len(text))
            text = text[:at] + chance.choice(odd) + text[at + chance.randint(0, 1) :]
        yield text.encode(), parts(roles, separator, point, (*MISSING_WORDS, "-999"))


@pytest.mark.slow
def test_what_it_reads_is_what_arrow_reads():
    read = 0
    scanned_by_notation = defaultdict(list)
    for text, (dialect, columns, matrix) in mangled_tables(6000):
        scanned = scanner.PlainScanner(dialect, columns, matrix).scan(text)
        if not scanned:
            continue
        read += 1
        texts, numbers = scanned
        chunk = Chunk(InputFile("f", 0), 0, text, 0)
        cells = DelimitedParser(dialect, columns, matrix)._parse_carefully(text, chunk)
        assert (cells.rows, cells.broken, cells.blank) == (numbers.shape[1], [], 0), text
        assert texts == {name: own for name, own in cells.columns.items() if name[0] == "t"}, text
        for name, row in matrix.row_by_name.items():
            scanned_by_notation[dialect.notation].append((cells.columns[name], numbers[row]))
    assert read > 1500

    # Each call of Arrow has a cost, so all the cells of one notation are converted together.
    for notation, pairs in scanned_by_notation.items():
        written = pa.concat_arrays([cells for cells, _ in pairs])
        found = np.concatenate([numbers for _, numbers in pairs])
        trimmed = notation.trim(written)
        expected = notation.numbers(trimmed, np.float32)
        for cell, number, expected_number in zip(written.to_pylist(), found, expected, strict=True):
            assert repr(number) == repr(expected_number), cell
        assert np.isnan(found).tolist() == trimmed.is_null().to_pylist()


@pytest.mark.slow
def test_it_stays_within_its_buffers(tmp_path):
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    flags = [
        "-shared",
        "-fPIC",
        "-O1",
        "-Wall",
        "-Werror",
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
    ]
    source, include = (
        ROOT / "guagua_py/data/formats/delimited/scanner.c",
        f"-I{sysconfig.get_paths()['include']}",
    )
    subprocess.run(["gcc", *flags, include, source, "-o", tmp_path / "_scanner.so"], check=True)
    sanitizer = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    script = """if True:
        import sys, _scanner
        for text in sys.stdin.buffer.read().split(b"\\xff"):
            for slots in (b"\\0\\0\\0\\0" * 3, b"\\0\\0\\0\\0\\xfe\\xff\\xff\\xff\\xff\\xff\\xff\\xff"):
                room = _scanner.count_lines(text)
                results = bytearray(4 * room), bytearray(8 * room)
                print(_scanner.scan(text, b",", b".", b"\\nNA\\n", slots, room, *results))
    """
    scanned = subprocess.run(
        [sys.executable, "-c", script],
        input=b"\xff".join(text for text, _ in mangled_tables(4000)),
        env=os.environ
        | {"LD_PRELOAD": sanitizer, "ASAN_OPTIONS": "detect_leaks=0", "PYTHONMALLOC": "malloc"},
        cwd=tmp_path,
        capture_output=True,
    )
    assert scanned.returncode == 0, scanned.stderr.decode()
    assert {b"-1", b"1", b"4"} <= set(scanned.stdout.split())


def test_a_host_without_it_trains_the_same_model(tmp_path, monkeypatch):
    path = write_frame(
        tmp_path / "rows.csv", customers(3000).assign(noise=np.random.default_rng(0).normal(size=3000))
    )
    models = []
    for compiled in (True, False):
        monkeypatch.setattr(scanner, "COMPILED", compiled)
        models.append(train(path, input__label="churn", cache__enabled=False)[1].to_bytes())
    assert models[0] == models[1]
