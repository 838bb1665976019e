"""Which spellings are one value: of numbers, of truth values and of missing values."""

import numpy as np
import pandas as pd
import pytest

import guagua_py as gg
from guagua_py.data.rows.dataframes import features_of
from guagua_py.errors import DataError
from tests.support import guagua, train, write_frame, write_rows


def inputs_for(model, cells, name="x"):
    """Return the name of the input that each cell sets."""
    rows = gg.FeatureRows(model.schema, features_of({name: cells}, model.schema, "float32"))
    return [model.schema.input_names[n].removeprefix(f"{name}=") for n in rows.inputs.argmax(axis=1)]


def frame_of(cells, rows=240):
    return pd.DataFrame({"y": np.resize([0, 1], rows), "x": (cells * rows)[:rows]})


def test_two_spellings_of_a_number_are_two_categories_only_where_training_has_both(tmp_path):
    frame = frame_of(["250.1", "250.10", "007.1", "9", "V30"])
    frame.loc[0, "x"] = "7.1"
    path = write_frame(tmp_path / "a.csv", frame)
    model = train(path, input__categorical="x", input__test_fraction=0)[1]
    cells = ["250.1", "250.10", "250.100", "007.1", "7.1", "9.0", "09", "v30"]
    assert inputs_for(model, cells) == ["250.1", "250.10", "(other)", "007.1", "(other)", "9", "9", "V30"]


def test_the_first_reading_version_merges_them_and_says_so(tmp_path, caplog):
    path = write_frame(tmp_path / "a.csv", frame_of(["250.1", "250.10", "250.1", "9"]))
    model = train(path, input__categorical="x", input__reading_version=1)[1]
    assert inputs_for(model, ["250.1", "250.10", "250.100"]) == ["250.1"] * 3
    assert "'250.1' and '250.10' are taken as one category" in caplog.text


def test_a_typed_files_text_is_missing_only_on_request(tmp_path):
    frame_of(["NA", "DE", None]).to_parquet(tmp_path / "a.parquet")
    summary, model = train(tmp_path / "a.parquet")
    assert summary["missing"] == {"x": 80}
    assert inputs_for(model, ["NA", None, "\\N", "DE"]) == ["NA", "", "", "DE"]
    assert train(tmp_path / "a.parquet", input__missing="NA")[0]["missing"] == {"x": 160}
    assert train(tmp_path / "a.parquet", input__where="x = 'NA'")[0]["rows"]["filtered"] == 160
    assert train(tmp_path / "a.parquet", input__reading_version=1)[0]["missing"] == {"x": 160}


@pytest.mark.parametrize("classes", [["None", "Mild", "Severe"], ["None", "1", "2"]])
def test_a_listed_label_is_not_missing_in_training_or_evaluation(tmp_path, classes):
    path = write_rows(tmp_path / "a.csv", [["y", "x"], *([classes[n % 3], n % 3] for n in range(90))])
    model = train(path, input__classes=classes, iterations=30)[1]
    assert model.predict([[0], [1], [2]]).tolist() == classes
    (tmp_path / "model").write_bytes(model.to_bytes())
    guagua("evaluate", tmp_path / "model", "-i", path)


TRUTH_VALUES = [["False", "True"], ["0", "1"], ["FALSE", "TRUE"], ["0.0", "1.0"]]


def flags(words):
    return [["y", "x"], *([words[n % 2], words[n % 4 in (1, 2, 3)]] for n in range(60))]


@pytest.mark.parametrize("first", TRUTH_VALUES[:2], ids=str)
@pytest.mark.parametrize("later", TRUTH_VALUES, ids=str)
def test_truth_values_are_one_column_in_any_spelling(tmp_path, first, later):
    paths = [write_rows(tmp_path / name, flags(first)) for name in ("a.csv", "b.csv")]
    clean = train(paths)[1]
    write_rows(paths[1], flags(later))
    mixed = train(paths)[1]
    assert mixed.schema.classes == first
    assert mixed.weights.tobytes() == clean.weights.tobytes()
    expected = clean.predict_proba({"x": first})
    assert expected[0, 0] != expected[1, 0]
    for cells in (later, [False, True], [0, 1]):
        np.testing.assert_array_equal(clean.predict_proba({"x": cells}), expected)


@pytest.mark.parametrize("words", TRUTH_VALUES[:2], ids=str)
def test_settings_may_spell_truth_values_either_way(tmp_path, words):
    path = write_rows(tmp_path / "a.csv", flags(words))
    for where in ("x = true", "x = 1", "x != false", "x in (true)"):
        assert train(path, input__where=where)[0]["rows"]["filtered"] == 15
    for positive in ("0", "false"):
        assert train(path, input__positive=positive)[1].schema.classes == words[::-1]
    (tmp_path / "model").write_bytes(
        train(write_rows(tmp_path / "b.csv", flags(TRUTH_VALUES[2])))[1].to_bytes()
    )
    assert train(path, model__init=tmp_path / "model")[1].schema.classes == ["FALSE", "TRUE"]


def test_the_model_keeps_the_padded_spellings_of_its_categories(tmp_path):
    rows = [[n % 2, [" 36 months", "60 months  ", "36 months"][n % 3]] for n in range(60)]
    schema = train(write_rows(tmp_path / "a.csv", [["y", "x"], *rows, [0, " rare"]]))[1].schema
    assert schema.padded_spellings == [{" 36 months": "36 months", "60 months  ": "60 months"}]


def test_a_label_that_is_a_word_for_missing_points_to_the_list_of_classes(tmp_path):
    path = write_rows(tmp_path / "a.csv", [["y", "x"], ["Mild", 1], ["None", 2], ["Severe", 3]])
    with pytest.raises(DataError, match=r"a\.csv:3: the label 'None' .* input\.classes"):
        train(path)
