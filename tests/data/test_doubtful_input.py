"""Input that could be misread gives the right value, or a message that names the cause."""

import os

import pandas as pd
import pytest

from guagua_py.data.files.listing import FileListing
from guagua_py.errors import DataError
from tests.support import defined, guagua, train, write_rows

LABELS = [n % 2 for n in range(60)]


def checked(path, status=0, **settings):
    finished = guagua("check", "-i", path, *defined(**settings), status=status)
    return finished.stdout + finished.stderr


def categories_of(model):
    return sorted(model.schema.categories[0])


@pytest.mark.parametrize(
    ("cell", "settings"), [('"q"', {"input__quote": "none"}), (r'"\"q\""', {}), ('"""q"""', {})]
)
def test_quotes_within_a_value_make_it_another_category(tmp_path, cell, settings):
    path = write_rows(tmp_path / "a.csv", [["y", "c"], *([y, cell if y else "q"] for y in LABELS)])
    model = train(path, program="logistic", input__label="y", **settings)[1]
    assert categories_of(model) == [['"q"'], ["q"]]
    assert model.predict(pd.DataFrame({"c": ['"q"', "q"]})).tolist() == [1, 0]


@pytest.mark.parametrize(("cell", "version"), [(' "q"', 2), ('"""q"""', 1)])
def test_quotes_go_after_a_space_and_under_the_first_reading_version(tmp_path, cell, version):
    path = write_rows(tmp_path / "a.csv", [["y", "c"], *([y, cell if y else "q"] for y in LABELS)])
    model = train(path, input__label="y", input__reading_version=version)[1]
    assert categories_of(model) == [["q"]]


def test_hives_text_with_a_value_in_quotes_and_without_brings_a_notice(tmp_path):
    path = write_rows(tmp_path / "a.txt", [[y, '"q"' if y else "q"] for y in LABELS], "\x01")
    assert "a.txt:2: 'q' in column 1 is taken as the same value with quotes and without" in checked(path)
    assert "with quotes and without" not in checked(path, input__quote="none")


def test_close_libsvm_values_bring_a_notice(tmp_path, caplog):
    rows = [[n % 2, f"1:{n}", f"3:{1_700_000_000 + n}"] for n in range(60)]
    path = write_rows(tmp_path / "a.svm", rows, " ")
    train(path)
    notice = "the values of index 3, such as 1700000000 and 1700000059, are too close together"
    assert notice in caplog.text
    assert notice in checked(path)


def write_labels(folder, labels):
    rows = [[n % len(labels), labels[n % len(labels)]] for n in range(90)]
    return write_rows(folder / "a.csv", [["x", "y"], *rows])


@pytest.mark.parametrize(
    ("labels", "notice"),
    [
        (["1.1", "1.10", "1.2"], "'1.1' and '1.10' become the one class 1.1"),
        (["007", "1e3"], "'007' becomes 7"),
    ],
)
def test_classes_that_lose_their_spelling_bring_a_notice(tmp_path, caplog, labels, notice):
    path = write_labels(tmp_path, labels)
    train(path, input__label="y", model__task="multiclass")
    assert notice in caplog.text
    assert notice in checked(path, input__label="y", model__task="multiclass")


def test_labels_as_tools_print_them_bring_no_notice(tmp_path, caplog):
    train(write_labels(tmp_path, ["+1", "1.0", "0.000e+00"]), input__label="y")
    assert "input.classes" not in caplog.text


@pytest.mark.parametrize("labels", [["1.1", "1.10", "1.2"], ["01", "007", "1e3"], ["0.0", "1.0"]])
def test_listed_classes_keep_their_spelling(tmp_path, labels):
    path = write_labels(tmp_path, labels)
    summary, model = train(path, program="logistic", iterations=30, input__label="y", input__classes=labels)
    assert summary["test"]["accuracy"] == 1
    assert model.predict(pd.DataFrame({"x": range(len(labels))})).tolist() == labels


@pytest.mark.parametrize("sound_rows", [0, 5, 40])
@pytest.mark.parametrize("header", ["true", "auto"])
def test_rows_wider_than_their_header_are_bad_rows(tmp_path, sound_rows, header):
    rows = [["x", "y"], *([n, n % 2] for n in range(sound_rows)), *([n, n % 2, 7] for n in range(100))]
    path = write_rows(tmp_path / "a.csv", rows)
    told = checked(path, status=1, input__label="y", input__header=header)
    assert f"a.csv:{sound_rows + 2}: the row '0,0,7' has 3 columns instead of 2" in told
    assert "Columns, from a sample" in told


@pytest.mark.parametrize(("unit", "dtype"), [(1e-200, "float32"), (1e-200, "float64"), (1e200, "float64")])
def test_values_that_cannot_be_standardized_bring_a_notice(tmp_path, unit, dtype):
    path = write_rows(tmp_path / "a.csv", [[n % 2, n * unit] for n in range(60)])
    told = checked(path, model__dtype=dtype)
    assert "beyond what float64 can standardize" in told
    assert "set model.dtype=float64" not in told


def test_a_file_with_hard_links_is_read_once(tmp_path):
    first = write_rows(tmp_path / "a.csv", [[1, 2]])
    os.link(first, tmp_path / "b.csv")
    listing = FileListing("utf-8")
    assert [file.uri for file in listing.files([str(tmp_path)]).values()] == [str(first)]
    assert "is read once" in listing.notices[0]
    assert len(FileListing("utf-8", takes_every_file=True).files([str(tmp_path)])) == 2


def test_a_column_that_is_left_out_says_what_would_keep_it(tmp_path, caplog):
    rows = [[n % 2, n % 7, f"u{n}", f"c{n % 30}"] for n in range(300)]
    path = write_rows(tmp_path / "a.csv", [["label", "x", "note", "city"], *rows])
    train(path, input__max_categories=2)
    note, city = (message for message in caplog.messages if "is left out" in message)
    assert "no setting keeps such a column" in note
    assert "raise input.max_categories to keep it" in city
    assert "city" in train(path, input__max_categories=30)[1].schema.spans


def test_a_stray_fraction_among_classes_is_named_with_its_line(tmp_path):
    path = write_rows(tmp_path / "a.csv", [*([n % 2, n] for n in range(60)), [0.5, 29.5]])
    with pytest.raises(DataError, match=r"a\.csv:61: the label '0\.5' .* is a fraction among whole numbers"):
        train(path, program="logistic")


@pytest.mark.parametrize("text_name", ["a.csv", "z.csv"])
def test_text_among_parquet_files_is_refused_as_mixed(tmp_path, text_name):
    frame = pd.DataFrame({"y": LABELS, "x": range(60)})
    frame.to_parquet(tmp_path / "m.parquet")
    frame.to_csv(tmp_path / text_name, index=False)
    with pytest.raises(DataError, match="the input mixes formats"):
        train(tmp_path)


def test_a_label_that_float32_rounds_brings_a_notice(tmp_path):
    path = write_rows(tmp_path / "a.csv", [["y", "x"], *([1_700_000_000 + n, n % 9] for n in range(60))])
    notice = "float32 rounds the close values of 'y'"
    assert notice in checked(path, input__standardize="false")
    assert notice not in checked(path)
    assert notice not in checked(path, input__standardize="false", model__dtype="float64")


def test_check_names_a_summary_line(tmp_path):
    path = write_rows(tmp_path / "a.csv", [["y", "x"], *([n % 2, n % 9] for n in range(60)), ["(60 rows)"]])
    assert "skipped as a summary line under the table: '(60 rows)'" in checked(path)
