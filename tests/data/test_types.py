"""A column's kind comes from its file's schema, or from rows that have values, and parts may differ."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import guagua_py as gg
from guagua_py.errors import DataError
from tests.support import guagua, train, write_frame, write_rows

ROWS = 1500
BASE = pd.DataFrame({"y": np.resize([0, 1], ROWS), "x": np.random.default_rng(0).normal(size=ROWS).round(2)})


def kinds(model):
    return {column.name: column.kind for column in model.schema.columns if column.role == "feature"}


def save(path, frame):
    frame.to_parquet(path) if path.suffix == ".parquet" else write_frame(path, frame)
    return path


@pytest.mark.parametrize(
    "names", [["a.csv"], ["a.csv.gz"], ["a.parquet"], ["a.csv", "b.csv"], ["a.parquet", "b.parquet"]], ids=str
)
def test_columns_that_start_empty_or_constant_are_typed_by_later_rows(tmp_path, names):
    late = pd.DataFrame(
        {
            "text": np.resize(["web", "shop"], ROWS),
            "number": np.arange(ROWS) % 7 / 2,
            "date": np.resize(["2026-01-05", "2026-03-01"], ROWS),
        },
        dtype=object,
    )
    late[:1200] = None
    seconds = 1_700_000_000 + np.maximum(0, np.arange(ROWS) - 1200) // 3
    frame = BASE.join(late).assign(empty=None, seconds=seconds)
    for name, part in zip(names, [frame] if len(names) == 1 else [frame[:1100], frame[1100:]], strict=True):
        save(tmp_path / name, part.reset_index(drop=True))
    model = train(tmp_path, input__test_fraction=0)[1]
    assert kinds(model) == {
        "x": "number",
        "text": "category",
        "number": "number",
        "date": "date",
        "seconds": "number",
    }
    assert model.schema.scale[-1] == pytest.approx(seconds.std())


def test_the_look_further_reaches_the_end_of_a_file_that_it_cannot_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("guagua_py.data.columns.further_rows._BYTES_AT_A_PLACE", 100)
    frame = BASE.assign(text=[None] * 1300 + ["web"] * 200)
    assert kinds(train(save(tmp_path / "a.csv", frame))[1])["text"] == "category"


@pytest.mark.parametrize(
    ("name", "extension", "cells", "kind"),
    [
        ("c", "csv", ["250.8", "414", "V57", "428", "786", "E888", "V45", *map(str, range(40))], "category"),
        ("c", "csv", ["01067", "80331", "04109"], "category"),
        ("shop_id", "csv", [1, 5, 17], "category"),
        ("postcode", "csv", [1000] * 1200 + [1030, 9000] * 150, "category"),
        ("postcode", "parquet", [1000.0, 1030.0, 9000.0], "category"),
        ("c", "parquet", ["10115", "80331"], "category"),
        ("c", "parquet", ["1", "2", "3+"], "category"),
        ("c", "csv", ["10115", "80331"], "number"),
        ("paid", "csv", [1, 5, 17], "number"),
        ("c", "csv", ["001.50", "012.25", "100.00"], "number"),
        ("c", "csv", ["00001234", "00052000"], "number"),
        ("c", "parquet", ["1", "10", "?"], "number"),
        ("c", "parquet", [str(n / 4) for n in range(50)], "number"),
    ],
)
def test_codes_are_not_quantities(tmp_path, caplog, name, extension, cells, kind):
    path = save(tmp_path / f"a.{extension}", BASE.assign(**{name: np.resize(cells, ROWS)}))
    assert kinds(train(path, iterations=0)[1])[name] == kind
    assert (f"the numbers in '{name}' are taken as codes" in caplog.text) == (kind == "category")


def test_codes_stay_numbers_on_request_and_under_the_first_reading_version(tmp_path):
    path = save(tmp_path / "a.csv", BASE.assign(hour=np.resize(["08", "09", "17"], ROWS)))
    assert kinds(train(path, input__continuous="hour")[1])["hour"] == "number"
    assert kinds(train(path, input__reading_version=1)[1])["hour"] == "number"


def test_a_table_stored_as_all_text_is_typed_as_a_text_file_is(tmp_path):
    frame = BASE.assign(age=np.arange(ROWS) % 60).astype(str)
    assert kinds(train(save(tmp_path / "a.parquet", frame))[1]) == {"x": "number", "age": "number"}


def test_one_message_names_all_the_doubtful_columns(tmp_path):
    rows = [["y", "a", "b", "c"], *([n % 2, n % 5, n % 7, n % 9] for n in range(ROWS))]
    path = write_rows(tmp_path / "a.csv", [*rows, [1, "V1", 2, 3], [1, 1, 2, "E2"]])
    with pytest.raises(DataError, match=r"a\.csv:1502: .*'V1' in 'a', 'E2' in 'c'"):
        train(path)
    with pytest.raises(DataError, match=r"\('a'\) holds numbers written like '.5', column 2 \('b'\)"):
        train(write_rows(path, [["y", "a", "b"], [0, "$5", "5%"], [1, "$6", "7%"]]))


@pytest.mark.parametrize("extension", ["csv", "parquet"])
@pytest.mark.parametrize("lacking", [0, 1])
def test_a_column_that_a_part_lacks_is_missing_there(tmp_path, caplog, extension, lacking):
    frame = BASE.assign(n=np.arange(ROWS) % 7 / 2, t=np.resize(["a", "b"], ROWS), z=1.5)[
        ["x", "z", "n", "t", "y"]
    ]
    parts = [frame[:700].copy(), frame[700:].reset_index(drop=True)]
    paths = [tmp_path / f"{n}.{extension}" for n in range(2)]
    parts[lacking][["n", "t"]] = None
    expected = train(list(map(save, paths, parts)), input__label=-1)[1]
    save(paths[lacking], parts[lacking].drop(columns=["n", "t"]))
    summary, model = train(paths, input__label=-1)
    assert model.weights.tobytes() == expected.weights.tobytes()
    assert summary["missing"] == dict.fromkeys("nt", len(parts[lacking]))
    assert f"{paths[lacking]} lacks 'n', 't', whose values are missing" in caplog.text
    (tmp_path / "model").write_bytes(model.to_bytes())
    refusal = guagua("predict", tmp_path / "model", "-i", paths[0], "-i", paths[1], status=1)
    assert "lacks" in refusal.stderr


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_parts_that_cannot_be_joined_say_so(tmp_path, caplog, extension):
    frame = BASE[:50].assign(a=1.5, b=2.5)
    paths = [save(tmp_path / f"{n}.{extension}", frame) for n in range(7)]
    save(paths[1], frame.assign(rare=1))
    train(paths)
    assert f"{paths[1]} has 'rare', which the first and last files lack" in caplog.text
    save(paths[6], frame.rename(columns={"a": "c"}))
    with pytest.raises(DataError, match="lacks 'a', which other files have, and has 'c'"):
        train(paths)
    save(paths[6], frame.drop(columns="y"))
    with pytest.raises(DataError, match="lacks 'y'"):
        train(paths)


ODD_COLUMNS = {
    "bytes": pa.array([b"\xff\x00"] * ROWS),
    "late bytes": pa.array([b"a"] * (ROWS - 1) + [b"\xff"]),
    "uuid": pa.array([b"\xfe" * 16] * ROWS, pa.binary(16)),
    "map": pa.array([[("k", 1)]] * ROWS, pa.map_(pa.string(), pa.int8())),
    "zone": pa.array([0] * ROWS, pa.timestamp("s", "Mars/Olympus")),
    "interval": pa.array([(1, 2, 3)] * ROWS, pa.month_day_nano_interval()),
    "empty record": pa.array([{}] * ROWS, pa.struct([])),
}


@pytest.mark.parametrize("name", ODD_COLUMNS)
def test_a_column_of_any_type_stops_a_job_only_if_it_is_used(name):
    table = pa.table(BASE).append_column("odd", ODD_COLUMNS[name])
    model = gg.testing.run(data=table, iterations=1, input={"ignore": "odd"}).model
    assert len(model.predict(table)) == ROWS
    if name != "zone":
        with pytest.raises(DataError, match=r"^the table: column 2 \('odd'\) holds .*input\.ignore"):
            gg.testing.run(data=table, iterations=1)


def test_a_frames_unused_objects_do_not_stop_a_job():
    frame = BASE.assign(a=1j, b=[2**70] * ROWS, c=[object()] * ROWS, d=pd.interval_range(0, ROWS))
    model = gg.testing.run(data=frame, iterations=1, input={"features": "x"}).model
    assert len(model.predict(frame)) == ROWS


def test_sparks_timestamps_reach_the_year_9999(tmp_path, caplog):
    dates = [datetime.datetime(9999, 12, 31), datetime.datetime(2024, 5, 1), datetime.datetime(1, 1, 2)]
    table = pa.table(BASE).append_column("to", pa.array(dates * (ROWS // 3)))
    parquet.write_table(
        table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    schema = train(tmp_path / "a.parquet")[1].schema
    days = [(date - datetime.datetime(1970, 1, 1)).days for date in dates]
    assert (schema.minimum[1], schema.maximum[1]) == (days[2], days[0])
    assert "misread" not in caplog.text
    assert train(tmp_path / "a.parquet", input__reading_version=1)[1].schema.maximum[1] < days[0]
    assert "in 'to', years before 1678 and after 2261 are misread" in caplog.text
