"""Damaged files train, or are refused in our own words. FUZZ_CASES raises the number of tries."""

import gzip
import io
import os
import random

import pytest

from guagua_py.errors import ConfigError, DataError
from guagua_py.scoring import commands
from tests.support import customers, make_job, train

FRAME = customers(40)[["churn", "spend", "plan", "joined"]]
PIECES = [
    *(bytes([byte]) for byte in b'",;\t|\n\r :.-\0\xff\x1f#e'),
    b"\xef\xbb\xbf",
    b"1e999",
    b"NA",
    b'""',
    b"\n\n",
    b"9" * 40,
    "é٣\u2028".encode(),
]


def parquet_bytes():
    buffer = io.BytesIO()
    FRAME.to_parquet(buffer, compression=None, row_group_size=15)
    return buffer.getvalue()


SEEDS = {
    "a.csv": FRAME.to_csv(index=False).encode(),
    "quoted.csv": FRAME.to_csv(index=False, sep=";", decimal=",", quoting=1, date_format="%d/%m/%Y").encode(),
    "short.txt": b"1 2 3\n0 4 5\n1 6 7\n",
    "a.gz": gzip.compress(FRAME.to_csv(index=False).encode(), mtime=0),
    "a.svm": b"".join(b"%d 1:0.5 %d:2\n" % (n % 2, n + 2) for n in range(30)),
    "a.parquet": parquet_bytes(),
}


def damaged(content, draw):
    content = bytearray(content)
    for _ in range(draw.choice([1, 1, 2, 8])):
        at = draw.randrange(min(len(content), draw.choice([60, 1 << 20])) + 1)
        piece = draw.choice([*PIECES, b"", draw.randbytes(1), content[max(0, at - 30) : at]])
        content[at : at + draw.choice([0, 1, len(piece), len(piece), 12])] = piece
    return bytes(content[: draw.randrange(len(content) + 1)] if draw.random() < 0.1 else content)


@pytest.mark.slow
@pytest.mark.parametrize("name", SEEDS)
def test_a_damaged_file_trains_or_is_refused_without_a_crash(tmp_path, name):
    draw, path, trained = random.Random(name), tmp_path / name, 0
    path.write_bytes(SEEDS[name])
    quick = {"iterations": 1, "model__hidden": []}
    model = train(path, **quick)[1]
    for _ in range(int(os.environ.get("FUZZ_CASES", 120))):
        path.write_bytes(damaged(SEEDS[name], draw))
        settings = {"input__bad_rows": draw.choice(["fail", "skip"]), "input__multiline": draw.random() < 0.3}
        settings["input__shard_bytes"] = draw.choice([None, None, 400])
        try:
            if draw.random() < 0.2:
                commands.evaluate(model, make_job(input__paths=path, **settings))
            else:
                counts = train(path, **quick, **settings)[0]["rows"]
                assert counts["read"] == counts["train"] + counts["test"] + counts["skipped"]
                trained += 1
        except (ConfigError, DataError):
            pass
    assert trained or name == "a.gz"
