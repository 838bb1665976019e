"""Text is read as Spark, Hive and the writers of RFC 4180 quote it, wherever its first odd cell stands."""

import csv
import io
import random

import pytest

from guagua_py.data.columns.layout import training_layout
from guagua_py.data.files.job_files import input_files
from guagua_py.data.files.shard import FileShard
from guagua_py.data.files.splits import ShardPlan, Split
from guagua_py.data.table.blocks import BlockStorage
from guagua_py.errors import ConfigError, DataError
from tests.support import guagua, make_job, train

VALUES = ['pipe 3" wide', 'hose 5", blue', 'say "hi"', '3"', '"Big" deal', '"open', "dir\\", "a\\,b", "it's"]


def by_spark(row, separator=","):
    """Spark quotes only the cells that need it, and escapes only within those."""

    def written(cell):
        if not any(mark in cell for mark in (separator, '"', "\n")):
            return cell
        return '"' + cell.replace("\\", "\\\\").replace('"', '\\"') + '"'

    return separator.join(map(written, row)) + "\n"


def by_python(**dialect):
    def write(row):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n", **dialect).writerow(row)
        return text.getvalue()

    return write


def by_hive(separator):
    return lambda row: separator.join(row) + "\n"


def read_back(path, write, pairs, plain_rows, **settings):
    """Write pairs of text cells after some plain rows, and return what the parser makes of them."""
    pairs = [("a", "b")] * plain_rows + pairs
    rows = [[str(n % 2), left, right, "0.5"] for n, (left, right) in enumerate(pairs)]
    path.write_text("".join(map(write, [["y", "left", "right", "x"], *rows])))
    job = make_job(input__paths=path, input__categorical=["left", "right"], **settings)
    (file,) = input_files(job.input)
    layout = training_layout([file], job)
    split = Split(file, 0, file.size)
    shard = FileShard(ShardPlan(0, (split,)), BlockStorage(0))
    found = []
    for cells in layout.file_format.read_split(split, shard, layout, "float32").cells:
        assert not cells.broken
        found += zip(cells.columns["left"].to_pylist(), cells.columns["right"].to_pylist(), strict=True)
    return found[plain_rows:]


WRITERS = {
    "spark": (by_spark, {}),
    "spark with tabs": (lambda row: by_spark(row, "\t"), {}),
    "spark with ||": (lambda row: by_spark(row, "||"), {}),
    "spark with \\x01": (lambda row: by_spark(row, "\x01"), {}),
    "spark, as set": (by_spark, {"input__escape": "\\"}),
    "rfc": (by_python(), {}),
    "rfc with tabs": (by_python(delimiter="\t"), {}),
    "rfc with spaces": (by_python(delimiter=" "), {}),
    "rfc, all quoted": (by_python(quoting=csv.QUOTE_ALL), {}),
    "rfc, as set": (by_python(), {"input__quote": '"', "input__escape": "none"}),
    "hive": (by_hive("\x01"), {}),
    "hive with |, as set": (by_hive("|"), {"input__quote": "none"}),
    "single quotes": (by_python(quotechar="'"), {"input__quote": "'"}),
    "escapes alone": (
        by_python(quoting=csv.QUOTE_NONE, quotechar=None, escapechar="\\"),
        {"input__quote": "none", "input__escape": "\\"},
    ),
    "escapes and quotes": (by_python(doublequote=False, escapechar="^"), {"input__escape": "^"}),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_cells_come_back_as_they_were_written(tmp_path, writer):
    write, settings = WRITERS[writer]
    pairs = [(left, right) for left in VALUES for right in VALUES]
    assert read_back(tmp_path / "a", write, pairs, 60, **settings) == pairs


@pytest.mark.parametrize("writer", WRITERS)
def test_odd_cells_are_read_as_well_beyond_the_first_rows(tmp_path, writer):
    write, settings = WRITERS[writer]
    pairs = [(value, '5" bolt') for value in VALUES]
    assert read_back(tmp_path / "a", write, pairs, 1100, **settings) == pairs


@pytest.mark.parametrize("writer", ["spark", "rfc", "single quotes", "escapes alone", "escapes and quotes"])
def test_random_cells_come_back_as_they_were_written(tmp_path, writer):
    chance = random.Random(0)
    values = ["".join(chance.choices("a,\"'\\^ ", k=chance.randint(1, 5))) for _ in range(2000)]
    pairs = list(zip(values[::2], values[1::2], strict=True))
    write, settings = WRITERS[writer]
    assert read_back(tmp_path / "a", write, pairs, 60, **settings) == pairs


@pytest.mark.parametrize(("separator", "hint"), [("\t", "b"), (",", "\\N"), ("|", '"Big" deal')])
def test_unquoted_text_is_known_by_its_separator_its_nulls_or_its_quotes(tmp_path, separator, hint):
    pairs = [("a", hint), *[("a", "b")] * 1100, ('"open', "b"), ('"Big" deal', '3"')]
    assert read_back(tmp_path / "a", by_hive(separator), pairs, 0) == pairs


@pytest.mark.parametrize("writer", ["spark", "rfc", "single quotes", "escapes and quotes"])
def test_line_breaks_stand_in_any_quotes(tmp_path, monkeypatch, writer):
    monkeypatch.setattr("guagua_py.data.files.multiline._READ_BYTES", 7)
    write, settings = WRITERS[writer]
    pairs = [(f"{left}\nnext", right) for left in VALUES for right in [*VALUES, "x,\\"]]
    found = read_back(tmp_path / "a", write, pairs, 60, input__multiline=True, **settings)
    assert found == [(left.replace("\n", " "), right) for left, right in pairs]


@pytest.mark.parametrize(
    ("line", "settings"), [('1,"a,2', {}), ('1\t"a', {}), ("1,'a,2", {"input__quote": "'"})]
)
def test_an_unclosed_quote_is_named_with_the_keys(tmp_path, line, settings):
    rows = [line[1].join([str(n % 2), "a", str(n)]) for n in range(20)]
    (tmp_path / "a").write_text("\n".join([*rows, line, *rows]))
    with pytest.raises(DataError, match=r"a:21: a quote is not closed.*input\.quote"):
        train(tmp_path, **settings)


@pytest.mark.parametrize(
    "settings", [{"input__quote": "ab"}, {"input__escape": "|", "input__separator": "|"}]
)
def test_a_quote_or_escape_that_cannot_be_is_refused(tmp_path, settings):
    (tmp_path / "a").write_text("1|2\n0|3\n")
    with pytest.raises(ConfigError, match=r"input\.(quote|escape)"):
        train(tmp_path, **settings)


def test_sparks_categories_keep_their_quotes_but_for_the_first_reading_version(tmp_path, caplog):
    sizes = ['3"', '5"', '7" wide']
    path = tmp_path / "a.csv"
    path.write_text("y,size\n" + "".join(by_spark([str(n % 2), sizes[n % 3]]) for n in range(60)))
    assert sorted(train(path)[1].schema.categories[0]) == sorted([size] for size in sizes)
    assert "escape \\" in guagua("check", "-i", path).stdout
    assert "misread" not in caplog.text
    path.write_text(path.read_text().replace('\\""', 'in"'))
    assert ['7\\ wide"'] in train(path, input__reading_version=1)[1].schema.categories[0]
    assert "a.csv:4: a quote after a backslash is misread" in caplog.text
