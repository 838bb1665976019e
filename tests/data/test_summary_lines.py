"""Totals, row counts and notes under a table are no rows, and rows that look like them stay rows."""

import gzip

import pytest

from guagua_py.errors import DataError
from tests.support import guagua, train

ROWS = [[["low", "mid", "high"][n % 3], n % 7 + 0.5, n * 3 % 11] for n in range(60)]
SUMS = f"{sum(row[1] for row in ROWS)},{sum(row[2] for row in ROWS)}"


def text_of(rows):
    return "y,a,b\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def written(path, text):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


@pytest.mark.parametrize(
    "ending",
    [
        f"Total,{SUMS}",
        '"Grand Total",1,2\r\n,,\r\n\r\n',
        "TOTAL:,7",
        f"All,{SUMS}\n",
        f",{SUMS}\n",
        "Average,3.4,4.9\n",
        "(60 rows)\n\n",
        "60 rows selected.\n",
        "Time taken: 0.3 seconds, Fetched: 60 row(s)\n",
        f"Total,{SUMS}\nMax,6.5,10\n\nSource: our own figures,,\n# End of file\n",
    ],
)
def test_summary_lines_are_skipped_and_counted(tmp_path, caplog, ending):
    clean = train(written(tmp_path / "a.csv", text_of(ROWS)))
    summary, model = train(written(tmp_path / "a.csv", text_of(ROWS) + ending))
    assert summary["rows"] == clean[0]["rows"]
    assert model.weights.tobytes() == clean[1].weights.tobytes()
    assert summary["summary_lines"] == sum(bool(line.strip(",")) for line in ending.splitlines())
    assert caplog.text.count("skipped as a summary line") == 1


@pytest.mark.parametrize(("name", "shard_bytes"), [("a.csv", 7), ("a.csv", 100), ("a.csv.gz", 100)])
def test_every_part_may_have_them_wherever_it_is_cut(tmp_path, name, shard_bytes):
    for part in "12":
        written(tmp_path / f"{part}{name}", text_of(ROWS) + f",{SUMS}\nTotal,1,2\n(60 rows)\n")
    summary, model = train(tmp_path, input__shard_bytes=shard_bytes, iterations=0)
    assert (summary["rows"]["read"], summary["summary_lines"]) == (120, 6)
    assert model.schema.classes == ["high", "low", "mid"]


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_the_end_of_a_large_file_is_found(tmp_path, monkeypatch, name):
    monkeypatch.setattr("guagua_py.data.formats.delimited.summary_lines._TAIL_BYTES", 1000)
    summary, _ = train(written(tmp_path / name, text_of(ROWS * 30) + "Total,1,2\n"))
    assert (summary["rows"]["read"], summary["summary_lines"]) == (1800, 1)


@pytest.mark.parametrize(
    "last_rows",
    [
        [["Total", 1, 2]] * 2,
        [["Total", 1, 2], ["low", 1, 2]],
        [["Total Wine", 1, 2]],
        [["Average", 1.5, 2]],
        [["low", 900, 900]],
        [["Created on site", 1, 2]],
    ],
    ids=str,
)
def test_rows_that_look_like_summary_lines_stay(tmp_path, last_rows):
    summary, _ = train(written(tmp_path / "a.csv", text_of(ROWS + last_rows)))
    assert (summary["rows"]["read"], summary["summary_lines"]) == (60 + len(last_rows), 0)


def test_a_last_row_that_was_cut_short_is_still_bad(tmp_path):
    with pytest.raises(DataError, match=r"a\.csv:62: the row 'lo' has 1 columns"):
        train(written(tmp_path / "a.csv", text_of(ROWS) + "lo"))


def test_the_first_reading_version_keeps_its_rows(tmp_path):
    path = written(tmp_path / "a.csv", text_of(ROWS) + f"Total,{SUMS}\n")
    assert train(path, input__reading_version=1)[0]["rows"]["read"] == 61


def test_a_few_rows_to_score_lose_only_a_total_that_adds_up(tmp_path):
    (tmp_path / "model").write_bytes(train(written(tmp_path / "a.csv", text_of(ROWS)))[1].to_bytes())
    for total, scored in (("4.5,7", 2), ("2.5,1", 3)):
        written(tmp_path / "b.csv", f"id,a,b\nx,1.5,3\ny,3,4\nTotal,{total}\n")
        finished = guagua("predict", tmp_path / "model", "-i", tmp_path / "b.csv")
        assert len(finished.stdout.splitlines()) == 1 + scored
        assert ("summary line" in finished.stderr) == (scored == 2)
