import io
import json

import numpy as np
import pandas as pd
import pytest

import guagua_py as gg
from guagua_py.data.rows.dataframes import features_of
from guagua_py.models.exports.encog import java_number, to_encog
from guagua_py.scoring import commands
from tests.support import guagua, made_rows, make_job, train, write_rows


def outputs(model, inputs):
    return model.outputs(
        gg.FeatureRows(model.schema, features_of(np.array(inputs), model.schema, model.dtype))
    ).T


def reread(folder, content):
    (folder / "model.eg").write_bytes(content)
    return gg.load_model(folder / "model.eg")


@pytest.mark.parametrize("name", ["model_4_3_1", "model_3_4_2"])
def test_encogs_files_score_as_in_encog_and_are_written_back_as_they_were(shared, tmp_path, name):
    file, golden = (
        shared / f"guagua/golden/{name}.eg",
        json.loads((shared / f"guagua/golden/{name}.json").read_text()),
    )
    for model in (
        gg.load_model(file),
        reread(tmp_path, b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n")),
    ):
        np.testing.assert_allclose(outputs(model, golden["inputs"]), golden["outputs"], rtol=0, atol=1e-12)
        assert to_encog(model).splitlines()[1:] == file.read_bytes().splitlines()[1:]


def test_the_commands_take_and_make_them(shared, tmp_path):
    golden = json.loads((shared / "guagua/golden/model_4_3_1.json").read_text())
    guagua("export", shared / "guagua/golden/model_4_3_1.eg", "--format", "encog", "-o", tmp_path / "copy.eg")
    printed = guagua(
        "predict", tmp_path / "copy.eg", "-i", write_rows(tmp_path / "rows", golden["inputs"])
    ).stdout
    np.testing.assert_allclose(
        pd.read_csv(io.StringIO(printed))[["score"]], golden["outputs"], rtol=0, atol=1e-8
    )


def test_predict_gives_every_output_and_finds_the_label_where_it_is_told(shared, tmp_path):
    golden = json.loads((shared / "guagua/golden/model_3_4_2.json").read_text())
    path = write_rows(tmp_path / "rows", [[*row, 1] for row in golden["inputs"]])
    model = gg.load_model(shared / "guagua/golden/model_3_4_2.eg")
    commands.predict(model, make_job(input__paths=path, input__label=-1), str(tmp_path / "out.csv"))
    found = pd.read_csv(tmp_path / "out.csv")[["score_0", "score_1"]]
    np.testing.assert_allclose(found, golden["outputs"], rtol=0, atol=1e-8)
    with pytest.raises(gg.ConfigError, match="the model's label is column 0"):
        commands.evaluate(model, make_job(input__paths=path, input__label="outcome"))


@pytest.mark.parametrize(
    "settings",
    [
        {"model__activation": "sigmoid"},
        {"input__label": "x0", "model__hidden": [4, 3], "model__activation": "tanh"},
        {"model__task": "multiclass"},
        {"program": "linear", "input__label": "x1"},
    ],
)
def test_an_export_has_the_standardising_inside(tmp_path, settings):
    header, *rows = made_rows(200, 3)
    frame = pd.DataFrame(rows, columns=header, dtype=float) * [1, 100, 0.01, 7] + [0, 5000, -3, 0]
    frame.to_csv(tmp_path / "rows.csv", index=False)
    model = train(tmp_path / "rows.csv", model__dtype="float64", **settings)[1]
    inputs = frame[model.features].to_numpy()
    np.testing.assert_allclose(
        outputs(reread(tmp_path, to_encog(model)), inputs), outputs(model, inputs), rtol=1e-9
    )


def test_the_form_of_encog_3_4_and_broken_files(tmp_path, table):
    model = train(table, model__hidden=[200], model__activation="sigmoid")[1]
    text = to_encog(model).decode()
    (flat,) = (line.removeprefix("weights=") for line in text.splitlines() if line.startswith("weights="))
    values = flat.split(",")
    spread = f"##0\n##double#{len(values)}\n{','.join(values[:2048])}\n{','.join(values[2048:])}\n##end"
    newer = text.replace(flat, spread).replace('"Act', '"org.encog.engine.network.activation.Act')
    assert to_encog(reread(tmp_path, newer.encode())).decode() == text
    for old, new, said in [
        (flat, ",".join(values[1:]), "need 2,801 finite weights, and it has 2,800"),
        ("hasContext=f", "hasContext=t", "no plain feed-forward"),
        ("layerFeedCounts", "other", "lacks 'layerFeedCounts'"),
        ("Sigmoid", "Elliott", "'ActivationElliott'"),
        ('"ActivationLinear"', "", "is it complete"),
    ]:
        with pytest.raises(gg.DataError, match=said):
            reread(tmp_path, text.replace(old, new).encode())


def test_numbers_are_spelled_as_java_does():
    values = [0, 0.001, -1.5e-5, 1e7, 1.5e16, 123456.75, 5e-324]
    assert list(map(java_number, values)) == [
        "0.0",
        "0.001",
        "-1.5E-5",
        "1.0E7",
        "1.5E16",
        "123456.75",
        "5.0E-324",
    ]


def test_the_notice_of_the_inputs_escapes_their_names(tmp_path, caplog):
    (tmp_path / "rows.csv").write_text("y,a\x1b[2Jb\n" + "0,red\n1,blue\x1b[31m\n" * 20)
    train(tmp_path / "rows.csv")[1].export("encog")
    assert "a\\x1b[2Jb=red" in caplog.text
    assert "\x1b" not in "".join(caplog.messages)
