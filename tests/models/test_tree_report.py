"""The report, the summary and `check` describe trees as they are."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import guagua_py as gg
from guagua_py.check import forecast
from guagua_py.models.report import charts
from guagua_py.programs.trees import dependence
from tests.models.test_report import ATTACK, as_a_browser_sees
from tests.support import customers, defined, guagua, make_job, run_here, sparse_rows, write_frame


def details_in(folder):
    return json.loads((folder / "details.json").read_text())


@pytest.mark.parametrize(("label", "program"), [("churn", "gbdt"), ("level", "forest"), ("cost", "gbdt")])
def test_partial_dependence_is_the_mean_of_predict_in_the_columns_own_units(tmp_path, label, program):
    rows = customers(250)
    rows["seconds"] = 1.7e9 + np.arange(250) * 7 % 250
    rows["cost"] = rows.spend.fillna(90) + 30 * (rows.plan == "Plus") + (rows.seconds - 1.7e9) / 5
    rows["level"] = np.array(list("abcdef"))[pd.qcut(rows.cost, 6, labels=False)]
    rows["w"] = np.arange(250) % 3
    keys = {"input__features": ["plan", "spend", "joined", "seconds"], "input__weight": "w"}
    path = write_frame(tmp_path / "rows.csv", rows)
    keys |= {"iterations": 8, "tree__min_rows": 3, "input__test_fraction": 0, "output": tmp_path / "out"}
    model = run_here(path, program=program, input__label=label, **keys).model
    details = details_in(tmp_path / "out")
    assert details["importance"] == model.gain_shares()
    assert [each["column"] for each in details["dependence"]] == list(details["importance"])
    for each in details["dependence"]:
        assert len(each["means"]) == (4 if label == "level" else 1)
        for number, value in enumerate(each["values"]):
            if each["kind"] == "date":
                value = pd.NaT if value is None else pd.Timestamp(value, unit="D")
            changed = rows.assign(**{each["column"]: np.nan if value is None else value})
            for name, means in each["means"].items():
                if label == "cost":
                    predicted = model.predict(changed)
                else:
                    predicted = model.predict_proba(changed)[:, model.classes.tolist().index(name)]
                assert means[number] == pytest.approx(np.average(predicted, weights=rows.w))


def test_the_sample_is_small_and_the_same_on_any_cluster(tmp_path, monkeypatch):
    path = write_frame(tmp_path / "rows.csv", customers(6000))
    keys = {"program": "gbdt", "input__label": "churn", "iterations": 3, "input__shard_bytes": 65536}
    guagua("run", "-i", path, "-o", tmp_path / "two", "--workers", 2, *defined(**keys))
    sizes = []
    original = dependence.partial_dependence
    monkeypatch.setattr(
        dependence, "partial_dependence", lambda *given: sizes.append(len(given[2])) or original(*given)
    )
    run_here(path, output=tmp_path / "here", **keys)
    assert details_in(tmp_path / "here")["dependence"] == details_in(tmp_path / "two")["dependence"] != []
    assert sizes == [pytest.approx(256, abs=60)]


def test_the_terminal_names_the_settings_the_loss_and_the_gains(tmp_path):
    path = write_frame(tmp_path / "rows.csv", customers(300).dropna())
    keys = defined(
        program="gbdt", input__label="spend", iterations=3, model__loss="quantile", model__quantile=0.9
    )
    keys += defined(tree__depth=2, tree__min_rows=5, tree__row_fraction=0.5, update__rate=0.2, model__l2=3)
    said = guagua("run", "-i", path, "-o", tmp_path / "out", *keys).stdout
    assert re.search(r"trees +3, with up to 4 leaves and 2 levels; a leaf needs 5 rows\n", said)
    assert re.search(
        r"loss +quantile \(0.9\), learning rate 0.2, L2 3\nsampling +50% of the rows per tree", said
    )
    name, share = next(iter(gg.load_model(tmp_path / "out").gain_shares().items()))
    assert re.search(f"most gain +'{name}' {share:.0%}", said)


@pytest.mark.slow
def test_the_page_shows_gain_and_dependence_and_keeps_names_as_text(tmp_path):
    frame = customers(1000).rename(columns={"spend": ATTACK}).replace({"Plus": "<img src=x>", "yes": "y<b>"})
    path = write_frame(tmp_path / "rows.csv", frame.drop(columns="region"))
    guagua(
        "run",
        "-i",
        path,
        "-o",
        tmp_path / "out",
        *defined(program="gbdt", input__label="churn", iterations=9),
    )
    page = as_a_browser_sees(tmp_path / "out/report.html", tmp_path / "profile")
    assert not re.search(r"<(script|img|b>)|Permutation", re.sub(r'aria-label="[^"]*"', "", page))
    section = re.search(r'<section id="dependence">.*?</section>', page, re.DOTALL)[0]
    assert section.count("<polyline") == 2
    assert section.count("Where it is missing") == 1
    for text in ("&lt;script&gt;", "&lt;img src=x&gt;", "&lt;b&gt;", ">2024-"):
        assert text in section
    assert "Loss: log" in page


def test_libsvm_input_has_gains_by_index_and_no_dependence(tmp_path):
    run_here(sparse_rows(tmp_path, 400), program="gbdt", iterations=2, output=tmp_path / "out")
    details = details_in(tmp_path / "out")
    assert sum(details["importance"].values()) == pytest.approx(1)
    assert "dependence" not in details


def test_ticks_tell_close_numbers_and_times_apart():
    seconds = charts.line_chart({"a": [(1.7e9, 0), (1.7e9 + 250, 120_000)]})
    assert [label for _, label in seconds.x_ticks] == ["1700000000", "1700000100", "1700000200"]
    assert max(float(point.split(",")[0]) for point in seconds.lines["a"].split()) < charts.WIDTH
    assert seconds.y_ticks[-1][1] == "150000"
    hours = charts.line_chart({"a": [(1, 0), (1.5, 1)]}, x_is_date=True)
    assert [label for _, label in hours.x_ticks][:2] == ["1970-01-02 00:00", "1970-01-02 04:48"]


def test_check_forecasts_the_memory_of_bins_and_not_of_one_hot_inputs(tmp_path):
    rows = customers(4000).assign(shop=[f"s{n % 300}" for n in range(4000)])
    path = write_frame(tmp_path / "rows.csv", rows)
    keys = {"program": "gbdt", "input__label": "churn", "iterations": 1}
    expected = forecast(make_job(input__paths=path, **keys)).table.row_memory_bytes
    guagua("run", "-i", path, "-o", tmp_path / "out", *defined(**keys))
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert expected == pytest.approx(summary["memory_bytes"], rel=0.2)
