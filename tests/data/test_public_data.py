"""The public data sets train as they lie, and alike when they are saved another way."""

import pytest

from guagua_py.errors import DataError
from tests.support import train

pytestmark = pytest.mark.slow

SETS = {
    "adult/adult-train.csv": (",", -1, 32_561),
    "breast-cancer-wisconsin/breast-cancer-wisconsin.data": (",", -1, 699),
    "german-credit/german.csv": (",", -1, 1000),
    "higgs-sample/regression.train": ("\t", 0, 7000),
    "letter-recognition/letter-recognition.data": (",", 0, 20_000),
    "shifu-wdbc/Full_data/data.dat": ("|", 0, 140),
    "spambase/spambase.data": (",", -1, 4601),
    "wine-quality/winequality-red.csv": (";", -1, 1599),
}


@pytest.mark.parametrize("name", SETS)
def test_a_set_gives_the_same_weights_when_saved_again(tmp_path, shared, name):
    separator, label, rows = SETS[name]
    summary, model = train(shared / "data" / name, input__label=label)
    assert summary["rows"]["read"] == rows
    text = (shared / "data" / name).read_text()
    for resaved in (
        "Export of 1 May\r\n\r\n" + text.replace(separator, ";").replace(".", ",").replace("\n", "\r\n"),
        "\ufeff" + text.replace(separator, "\x01").upper(),
    ):
        (tmp_path / "rows").write_bytes(resaved.encode())
        again = train(tmp_path / "rows", input__label=label, input__shard_bytes="64MiB")
        assert again[0]["rows"] == summary["rows"]
        assert again[1].weights.tobytes() == model.weights.tobytes()


def test_adults_test_labels_are_explained_and_mended(shared):
    settings = {
        "input__label": -1,
        "input__test_paths": shared / "data/adult/adult-test.csv",
        "iterations": 30,
    }
    with pytest.raises(DataError, match=r"final dot; set 'input\.label_map=<=50K\.:<=50K,>50K\.:>50K'"):
        train(shared / "data/adult/adult-train.csv", **settings)
    summary, _ = train(
        shared / "data/adult/adult-train.csv",
        **settings,
        input__label_map={"<=50K.": "<=50K", ">50K.": ">50K"},
    )
    assert summary["rows"]["test"] == 16_281
    assert summary["test"]["auc"] > 0.9


@pytest.mark.parametrize(
    ("folder", "label", "rows", "codes"),
    [
        (
            "diabetes-readmission",
            "readmitted",
            101_766,
            ["admission_type_id", "diag_1", "diag_3", "A1Cresult"],
        ),
        ("hotel-bookings", "is_canceled", 119_390, []),
        ("motor-claims", "nclaims", 163_212, ["postcode"]),
    ],
)
def test_a_large_table_trains_given_its_label(shared, folder, label, rows, codes):
    summary, model = train(shared / "data" / folder, input__label=label, iterations=0)
    assert summary["rows"]["read"] == rows
    assert {column.name for column in model.schema.features("category")} >= set(codes)


def test_agaricus_is_read_as_libsvm(shared):
    folder = shared / "data/agaricus"
    summary, _ = train(
        folder / "agaricus.txt.train", input__test_paths=folder / "agaricus.txt.test", iterations=30
    )
    assert (summary["rows"]["train"], summary["rows"]["test"]) == (6541, 1583)
    assert summary["test"]["auc"] > 0.999
