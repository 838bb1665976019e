"""No digit that tells two values apart is lost on the way from the file to the model."""

import numpy as np
import pandas as pd
import pytest

import guagua_py as gg
from guagua_py.data.rows.dataframes import features_of
from guagua_py.errors import DataError
from tests.support import train, write_frame, write_rows

STEPS = np.random.default_rng(0).integers(0, 300, 400)
LABELS = (STEPS > 150).astype(int)
CLOSE_VALUES = {
    "epoch seconds": 1_700_000_000 + STEPS,
    "negative": -5e11 - STEPS,
    "latitude": 48.85 + STEPS * 1e-7,
    "timestamp": pd.Timestamp("2026-01-01 12:00") + pd.to_timedelta(STEPS, "s"),
    "tiny": STEPS * 1e-37,
}


def saved(folder, frame, extension):
    path = folder / f"rows.{extension}"
    frame.to_parquet(path) if extension == "parquet" else write_frame(path, frame)
    return path


@pytest.mark.parametrize("extension", ["csv", "parquet"])
@pytest.mark.parametrize("name", CLOSE_VALUES)
def test_close_values_become_their_exact_z_scores(tmp_path, name, extension):
    frame = pd.DataFrame({"y": LABELS, "x": CLOSE_VALUES[name], "z": STEPS % 7})
    frame.loc[5, "x"] = None
    path = saved(tmp_path, frame, extension)
    model = train(path, input__test_fraction=0, iterations=0)[1]
    rows = gg.FeatureRows(model.schema, features_of(frame, model.schema, "float32"))
    steps = pd.Series(STEPS).mask(frame.x.isna()) * (-1 if name == "negative" else 1)
    expected = ((steps - steps.mean()) / steps.std(ddof=0)).fillna(0)
    np.testing.assert_allclose(rows.inputs[:, 0], expected, atol=1e-5)
    if name == "epoch seconds":
        np.testing.assert_array_equal(rows.column("x"), frame.x)


def test_ordinary_columns_have_no_offset(tmp_path):
    columns = {
        "y": LABELS,
        "year": 2015 + STEPS % 2,
        "day": pd.Timestamp("2026-01-01") + pd.to_timedelta(STEPS % 2, "D"),
        "constant": 0.1,
        "mostly_a_code": np.where(STEPS > 30, 999_999_999, STEPS / 7),
    }
    schema = train(write_frame(tmp_path / "a.csv", pd.DataFrame(columns)))[1].schema
    assert [column.offset for column in schema.columns] == [0] * 5


@pytest.mark.parametrize(
    ("cell", "gaps", "value"), [("NA", "fill", np.nan), ("", "zero", 0), ("x", "zero", 0)]
)
def test_a_column_with_an_offset_treats_missing_values_like_any_other(tmp_path, cell, gaps, value):
    path = write_rows(tmp_path / "a.csv", [*zip(LABELS, 1_700_000_000 + STEPS, strict=True), [1, cell]])
    schema = train(path, input__gaps=gaps, input__test_fraction=0)[1].schema
    assert schema.mean == pytest.approx([np.nanmean([*(1_700_000_000 + STEPS), value])], abs=0.2)


@pytest.mark.parametrize("cell", ["1e39", "inf", "12x"])
def test_a_column_with_an_offset_has_bad_rows_like_any_other(tmp_path, cell):
    path = write_rows(tmp_path / "a.csv", [*zip(LABELS, 1_700_000_000 + STEPS, strict=True), [1, cell]])
    with pytest.raises(DataError, match=r"a\.csv:401: column 1 holds"):
        train(path)


def test_numbers_below_the_range_of_float32_bring_a_notice(tmp_path, caplog):
    path = write_frame(tmp_path / "a.csv", pd.DataFrame({"y": LABELS, "x": STEPS * 1e-60}))
    assert train(path, model__dtype="float64", iterations=10)[0]["test"]["auc"] == 1
    assert "too small" not in caplog.text
    train(path)
    assert "too small for float32; change their unit, or for a network set model.dtype=float64" in caplog.text


def test_the_first_reading_version_rounds_and_says_so(tmp_path, caplog):
    path = write_frame(tmp_path / "a.csv", pd.DataFrame({"y": LABELS, "x": 1_700_000_000 + STEPS}))
    schema = train(path, input__reading_version=1, input__test_fraction=0)[1].schema
    assert schema.scale == pytest.approx([np.float32(1_700_000_000 + STEPS).std(dtype=float)])
    assert "rounds close values together under input.reading_version=1" in caplog.text


KEY = 1234567890123456001


@pytest.mark.parametrize("extension", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("where", "offsets"),
    [
        (f"k = {KEY}", [0]),
        (f"k != {KEY}", [-2, -1, 1, 2]),
        (f"k > {KEY}", [1, 2]),
        (f"not k >= {KEY}", [-2, -1]),
        (f"k in ({KEY - 1}, {KEY + 2}, 5)", [-1, 2]),
        (f"k not in ({KEY - 1}, {KEY + 2})", [-2, 0, 1]),
        (f"k > -{KEY}", [-2, -1, 0, 1, 2]),
    ],
)
def test_a_filter_tells_long_integers_apart(tmp_path, extension, where, offsets):
    frame = pd.DataFrame({"y": LABELS, "x": STEPS, "k": KEY + STEPS % 5 - 2})
    summary, _ = train(saved(tmp_path, frame, extension), input__where=where, iterations=0)
    assert summary["rows"]["filtered"] == (~np.isin(STEPS % 5 - 2, offsets)).sum()


@pytest.mark.parametrize("extension", ["csv", "parquet"])
@pytest.mark.parametrize(
    "classes", [[KEY, KEY + 1], [-KEY, KEY, KEY + 1], ["18_25", "26_35"], [2**64 - 2, 2**64 - 1]], ids=str
)
def test_labels_come_back_as_they_were_written(tmp_path, extension, classes):
    which = STEPS % len(classes)
    frame = pd.DataFrame({"y": [classes[n] for n in which], "x": [f"v{n}" for n in which]})
    model = train(saved(tmp_path, frame, extension), model__task="multiclass", iterations=20)[1]
    assert model.predict(frame).tolist() == frame.y.tolist()


def test_many_long_integers_are_a_quantity(tmp_path):
    path = write_rows(tmp_path / "a.csv", [[KEY + n * 10**15, n % 9] for n in range(1500)])
    assert train(path)[1].task == "regression"


@pytest.mark.parametrize("step", [1, 10**9])
def test_integers_that_float64_merges_bring_a_notice(tmp_path, caplog, step):
    rows = [["y", "k"], *([n % 2, 1234567890123456000 + n % 50 * step] for n in range(100))]
    train(write_rows(tmp_path / "a.csv", rows))
    assert ("such as 1234567890123456000 and 1234567890123456001" in caplog.text) == (step == 1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_close_values_that_are_not_standardized_bring_a_notice(tmp_path, caplog, dtype):
    rows = [["y", "t"], *([n % 2, 1_700_000_000 + n % 50] for n in range(100))]
    train(write_rows(tmp_path / "a.csv", rows), input__standardize=False, model__dtype=dtype)
    assert ("rounds the close values of 't' together" in caplog.text) == (dtype == "float32")
