"""The same table, saved as people save it, trains the same weights."""

import gzip

import numpy as np
import pytest

from tests.support import made_rows, train, write_rows

ROWS = made_rows(120, 5)
ROWS[7][2] = ROWS[90][4] = "NA"
HEADER, BODY = ROWS[0], ROWS[1:]


def text_of(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def each_cell(change, rows=ROWS):
    return [[change(cell) for cell in row] for row in rows]


FORMS = {
    **{
        f"separator {mark!r}": text_of(ROWS, mark)
        for mark in ("\t", ";", "|", "\x01", "||", "::", " ", "   ", ", ", " | ")
    },
    "CRLF": text_of(ROWS, end="\r\n"),
    "CR": text_of(ROWS, end="\r"),
    "byte order mark": "\ufeff" + text_of(ROWS),
    "no header": text_of(BODY),
    "byte order mark, no header": "\ufeff" + text_of(BODY),
    "no final newline": text_of(ROWS)[:-1],
    "blank lines": "\n \n" + text_of(ROWS, end="\n\n") + "  \n",
    "rows of separators": text_of([[""] * 6, *ROWS[:50], [""] * 6, *ROWS[50:], [""] * 6]),
    "title": "Risk export\nCreated 2026-01-31, by batch 7\n\n" + text_of(ROWS),
    "padded title": "Risk export,,,,,\nYear,2026,,,,\n,,,,,\n" + text_of(ROWS),
    "title, no header": "Risk export\n" + text_of(BODY),
    "quoted": text_of(each_cell(lambda cell: f'"{cell}"')),
    "quoted with spaces between": text_of(each_cell(lambda cell: f'"{cell}"'), " "),
    "aligned": text_of(each_cell(lambda cell: cell.rjust(9)), ""),
    "decimal comma": text_of(each_cell(lambda cell: cell.replace(".", ",")), ";"),
    "quoted decimal comma": text_of(each_cell(lambda cell: f'"{cell}"'.replace(".", ","))),
    "exponents": text_of(
        [HEADER, *each_cell(lambda cell: cell if cell == "NA" else f"{float(cell):+.4E}", BODY)]
    ),
    "upper case": text_of(ROWS).upper(),
    **{
        f"missing as {word!r}": text_of(ROWS).replace("NA", word)
        for word in ("", "?", "\\N", "Null", " nan ")
    },
    "joined parts": text_of(ROWS[:60]) + "\ufeff" + text_of([HEADER, *ROWS[60:]]),
    "numbered columns": text_of([["label", *"01234"], *BODY]),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return train(write_rows(tmp_path_factory.mktemp("clean") / "rows.csv", ROWS))


def assert_same(found, clean):
    assert found[0]["rows"] == clean[0]["rows"]
    assert found[1].schema.classes == ["0", "1"]
    assert found[1].weights.tobytes() == clean[1].weights.tobytes()


def test_the_clean_form_is_read_whole_and_its_missing_values_are_counted(clean):
    assert clean[0]["rows"]["read"] == 120
    assert clean[0]["missing"] == {"x1": 1, "x3": 1}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_trains_the_same_weights(tmp_path, clean, form):
    (tmp_path / "rows.csv").write_bytes(FORMS[form].encode())
    assert_same(train(tmp_path / "rows.csv"), clean)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_trains_the_same_weights(tmp_path, clean, encoding):
    (tmp_path / "rows.csv").write_bytes(text_of(ROWS).replace("label", "größe").encode(encoding))
    assert_same(train(tmp_path / "rows.csv", input__encoding=encoding, input__label="größe"), clean)


def test_part_files_may_have_headers_in_any_order_or_none(tmp_path, clean):
    write_rows(tmp_path / "part-0", [HEADER])
    write_rows(tmp_path / "part-1", ROWS[:41])
    (tmp_path / "part-2.gz").write_bytes(
        gzip.compress(text_of(row[::-1] for row in [HEADER, *BODY[40:80]]).encode())
    )
    (tmp_path / "part-3").touch()
    write_rows(tmp_path / "part-4", BODY[80:])
    assert_same(train(tmp_path), clean)


@pytest.mark.parametrize("name", [".pig_header", "_names"])
def test_a_header_file_names_the_columns(tmp_path, clean, name):
    write_rows(tmp_path / "part-0", [[*row[1:], row[0]] for row in BODY], "|")
    write_rows(tmp_path / name, [[*HEADER[1:], HEADER[0]]], "|")
    header = "auto" if name == ".pig_header" else tmp_path / name
    assert_same(train(tmp_path, input__label="LABEL", input__header=header), clean)


def test_ignored_columns_and_a_data_frames_index_are_left_out(tmp_path, clean):
    rows = [["", "note", *HEADER], *([n, '"a, ""b"""', *row] for n, row in enumerate(BODY))]
    assert_same(
        train(write_rows(tmp_path / "rows.csv", rows), input__label="label", input__ignore="note"), clean
    )


def test_titles_are_counted_and_named(tmp_path, caplog):
    (tmp_path / "rows.csv").write_text(FORMS["title"])
    assert train(tmp_path / "rows.csv")[0]["title_lines"] == 2
    assert "rows.csv:1: skipped as a title: 'Risk export'" in caplog.text


def test_a_first_row_with_missing_values_is_not_taken_for_a_header(tmp_path):
    summary, model = train(write_rows(tmp_path / "rows.csv", [["1", "NA", "", "?", "NA", "NA"], *BODY]))
    assert summary["rows"]["read"] == 121
    assert np.isfinite(model.weights).all()
