import csv
import json

import numpy as np
import pyarrow as pa
import pytest
import safetensors
import safetensors.numpy

import guagua_py as gg
from guagua_py.scoring import commands
from tests.support import guagua, made_rows, make_job, train, write_rows

ROWS = [[{"0": "fine", "1": "risky"}.get(row[0], row[0]), *row[1:]] for row in made_rows(300, 3)]
INPUTS = np.array([row[1:] for row in ROWS[1:]], float)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    _, model = train(write_rows(folder / "rows.csv", ROWS), iterations=30, model__hidden=[5, 4], model__l2=0)
    (folder / "model.safetensors").write_bytes(model.to_bytes())
    return folder


def predicted(model, path):
    commands.predict(model, make_job(input__paths=path), str(path.with_name("_scores.csv")))
    return list(csv.reader(path.with_name("_scores.csv").read_text().splitlines()))


def test_the_documented_format_is_enough_to_score_without_us(saved):
    tensors = safetensors.numpy.load_file(saved / "model.safetensors")
    with safetensors.safe_open(saved / "model.safetensors", "numpy") as file:
        description = json.loads(file.metadata()["guagua"])
    assert (description["version"], description["activation"], description["head"]) == (
        4,
        "relu",
        "sigmoid_log",
    )
    values = (INPUTS - description["schema"]["mean"]) / description["schema"]["scale"]
    for n in range(3):
        values = (np.maximum(values, 0) if n else values) @ tensors[f"layer{n}.weight"].T + tensors[
            f"layer{n}.bias"
        ]
    np.testing.assert_allclose(
        gg.load_model(saved).predict_proba(INPUTS)[:, 1], 1 / (1 + np.exp(-values[:, 0])), atol=1e-5
    )


def test_the_command_writes_a_line_per_row_in_order(saved, tmp_path):
    guagua("predict", saved, "-i", saved / "rows.csv", "-o", tmp_path / "scores.csv")
    header, *lines = csv.reader((tmp_path / "scores.csv").read_text().splitlines())
    model = gg.load_model(saved / "model.safetensors")
    assert header == ["prediction", "score"]
    assert [line[0] for line in lines] == model.predict(INPUTS).tolist()
    np.testing.assert_allclose(
        [float(line[1]) for line in lines], model.predict_proba(INPUTS)[:, 1], rtol=1e-8
    )
    assert np.mean([line[0] == row[0] for line, row in zip(lines, ROWS[1:], strict=True)]) > 0.85
    assert guagua("predict", saved, "-i", saved / "rows.csv").stdout == (tmp_path / "scores.csv").read_text()


@pytest.mark.parametrize(
    "rows",
    [
        [row[1:] for row in ROWS],
        ROWS[1:],
        [row[1:] for row in ROWS[1:]],
        [["note", *row[::-1]] for row in ROWS],
        ROWS[:2],
        [ROWS[1][1:]],
    ],
    ids=["no label", "no header", "neither", "other order", "one row", "one bare row"],
)
def test_columns_are_found_by_name_or_by_count(saved, tmp_path, rows):
    model = gg.load_model(saved)
    found = predicted(model, write_rows(tmp_path / "new.csv", rows, ";"))
    assert found == predicted(model, saved / "rows.csv")[: 301 if len(rows) > 2 else 2]


def test_tables_in_memory_are_matched_by_name_and_gaps_take_the_mean(saved):
    model = gg.load_model(saved)
    table = pa.table({"x2": [1.0, None], "id": ["a", "b"], "X1": [2, 2], "x0": [3.0, 3.0]})
    expected = model.predict_proba(np.array([[3, 2, 1], [3, 2, model.schema.mean[2]]]))
    np.testing.assert_array_equal(model.predict_proba(table), expected)
    with pytest.raises(gg.DataError, match="lacks the column 'x2'"):
        model.predict(table.drop_columns("x2"))


def test_bad_input_leaves_the_earlier_predictions(saved, tmp_path):
    (tmp_path / "_scores.csv").write_text("earlier")
    with pytest.raises(gg.DataError, match=r"new\.csv:302: column 1"):
        predicted(gg.load_model(saved), write_rows(tmp_path / "new.csv", [*ROWS, ["fine", "x", 1, 1]]))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["_scores.csv", "new.csv"]
    assert (tmp_path / "_scores.csv").read_text() == "earlier"


def test_the_input_is_never_the_output(saved):
    with pytest.raises(gg.ConfigError, match="one of the input files"):
        commands.predict(
            gg.load_model(saved), make_job(input__paths=saved / "rows.csv"), str(saved / "rows.csv")
        )
    assert (
        "the model itself"
        in guagua(
            "predict", saved, "-i", saved / "rows.csv", "-o", saved / "model.safetensors", status=2
        ).stderr
    )


def test_a_label_that_looks_like_a_formula_stays_text(tmp_path):
    path = write_rows(tmp_path / "rows.csv", [["=1+1" if n % 2 else "-1", n % 2] for n in range(60)])
    assert [line[0] for line in predicted(train(path, iterations=20)[1], path)[1:3]] == ["-1", "'=1+1"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-9], "not a whole guagua model"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        (lambda content: content.replace(b"risky", b"rusty"), "checksum"),
        (lambda content: content.replace(b'version\\": 4', b'version\\": 9'), "upgrade guagua-py"),
        (lambda content: safetensors.numpy.save({"w": np.zeros(1)}), "not a whole guagua model"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(saved, tmp_path, damage, message):
    (tmp_path / "model.safetensors").write_bytes(damage((saved / "model.safetensors").read_bytes()))
    with pytest.raises(gg.DataError, match=message):
        gg.load_model(tmp_path)


def test_a_bare_file_that_lacks_the_id_instead_of_the_label_is_not_read_shifted(tmp_path):
    with_ids = [[n, *row[1:], row[0]] for n, row in enumerate(ROWS[1:])]
    _, model = train(write_rows(tmp_path / "rows.csv", with_ids), input__label=-1, input__ignore=0)
    assert len(predicted(model, write_rows(tmp_path / "a.csv", [row[:-1] for row in with_ids]))) == 301
    with pytest.raises(gg.DataError, match="seems to lack an ignored one rather than the label"):
        predicted(model, write_rows(tmp_path / "b.csv", [row[1:] for row in with_ids]))


def test_rows_of_separators_alone_are_reported(saved, tmp_path, caplog):
    assert (
        len(predicted(gg.load_model(saved), write_rows(tmp_path / "a.csv", [*ROWS[:3], [""] * 4, ROWS[3]])))
        == 4
    )
    assert "1 rows of separators alone got no prediction" in caplog.text
