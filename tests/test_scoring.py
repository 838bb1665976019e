import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as oracle

import guagua_py as gg
from guagua_py.learn import score_histogram
from guagua_py.scoring import commands
from tests.support import customers, guagua, make_job, train, write_frame

NEW = customers(3000, seed=1)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    _, model = train(write_frame(folder / "rows.csv", customers(900)), input__label="churn", iterations=30)
    (folder / "model.safetensors").write_bytes(model.to_bytes())
    write_frame(folder / "new.csv", NEW)
    return folder


@pytest.mark.slow
def test_workers_write_parts_that_hold_the_single_files_lines(saved, tmp_path):
    arguments = ("predict", saved, "-i", saved / "new.csv", "--id", "account", "--id", "2")
    guagua(*arguments, "-o", tmp_path / "one.csv")
    guagua(*arguments, "-o", f"{tmp_path}/parts/", "--workers", 2, "-Dinput.shard_bytes=30KB")
    guagua(*arguments, "-o", tmp_path / "joined.csv", "--workers", 2, "-Dinput.shard_bytes=30KB")
    one, (success, *parts) = pd.read_csv(tmp_path / "one.csv"), sorted((tmp_path / "parts").iterdir())
    assert (success.name, len(parts)) == ("_SUCCESS", 4)
    pd.testing.assert_frame_equal(pd.concat(map(pd.read_csv, parts), ignore_index=True), one)
    assert (tmp_path / "joined.csv").read_bytes() == (tmp_path / "one.csv").read_bytes()
    pd.testing.assert_frame_equal(one[["account", "spend"]], NEW[["account", "spend"]])
    np.testing.assert_allclose(one.score, gg.load_model(saved).predict_proba(NEW)[:, 1], rtol=1e-8)
    assert "not an empty folder" in guagua(*arguments, "-o", tmp_path / "parts", status=2).stderr


def test_carried_cells_and_names_that_look_like_formulas_stay_text(saved, tmp_path):
    path = write_frame(tmp_path / "a.csv", NEW[:4].assign(**{"@note": ["=1+1", "-5", 'a,"b"', "<script>"]}))
    commands.predict(gg.load_model(saved), make_job(input__paths=path), str(tmp_path / "out.csv"), ["@note"])
    assert pd.read_csv(tmp_path / "out.csv")["'@note"].tolist() == ["'=1+1", "-5", 'a,"b"', "<script>"]


@pytest.mark.slow
def test_evaluate_agrees_with_scikit_learn_on_workers(saved):
    arguments = ("evaluate", saved, "-i", saved / "new.csv")
    found = json.loads(guagua(*arguments, "--json", "--workers", 2, "-Dinput.shard_bytes=10KB").stdout)
    scores, actual = gg.load_model(saved).predict_proba(NEW)[:, 1], NEW.churn == "yes"
    assert found["rows"]["scored"] == 3000
    assert found["auc"] == pytest.approx(oracle.roc_auc_score(actual, scores), abs=1e-9)
    assert found["pr_auc"] == pytest.approx(oracle.average_precision_score(actual, scores), abs=1e-9)
    assert found["log_loss"] == pytest.approx(oracle.log_loss(actual, scores))
    assert found["confusion"] == oracle.confusion_matrix(actual, scores > 0.5).tolist()
    assert f"{found['auc']:.4f}" in guagua(*arguments).stdout


def test_evaluate_names_an_absent_label_column_and_an_unknown_label(saved, tmp_path):
    for frame, message in (
        (NEW.drop(columns="churn"), "lacks the column 'churn'"),
        (NEW.replace("yes", "y"), "'y' was never seen"),
    ):
        with pytest.raises(gg.DataError, match=message):
            commands.evaluate(
                gg.load_model(saved), make_job(input__paths=write_frame(tmp_path / "a.csv", frame))
            )


@pytest.mark.slow
def test_scores_that_crowd_near_zero_are_looked_into_in_more_rounds(tmp_path):
    random = np.random.default_rng(0)
    y = (random.random(400_000) < 0.3).astype(int)
    spread = random.choice([-1, 1], 400_000) * 10 ** random.uniform(-30, 1, 400_000)
    x = np.where(np.arange(400_000) % 2, spread, -12 + 1e-4 * (random.normal(size=400_000) + y)).astype("f")
    pd.DataFrame({"y": y, "x": x}).to_parquet(tmp_path / "a.parquet", row_group_size=50_000)
    model = train(tmp_path, model__hidden=[], iterations=0)[1]
    identity = gg.Model(replace(model.schema, standardized=False), model.network, np.float32([1, 0]))
    exact = oracle.roc_auc_score(y, x)
    assert abs(score_histogram.auc(score_histogram.rank(x, y == 1, np.ones(400_000))) - exact) > 0.01
    found = commands.evaluate(identity, make_job(input__paths=tmp_path, input__shard_bytes="300KB"))
    assert found["auc"] == pytest.approx(exact, abs=1e-6)


def test_an_emptied_or_recoded_column_is_pointed_out(saved, tmp_path, caplog):
    path = write_frame(tmp_path / "a.csv", NEW.assign(spend=np.nan, region=NEW.region.str[0]))
    commands.evaluate(gg.load_model(saved), make_job(input__paths=path, input__shard_bytes="20KB"))
    assert "missing values were filled in: 3,000 (100%) in 'spend'" in caplog.text
    assert "values are rare or new: 3,000 (100%) in 'region'" in caplog.text
