"""A credit policy needs bounded points, and cut-offs that are written in points."""

import json

import numpy as np
import pandas as pd
import pytest

import guagua_py as gg
from tests.scorecard.loans import bins_of, train_card
from tests.support import guagua, run_here, write_frame


@pytest.fixture
def parked(tmp_path):
    """No row with parking is bad."""
    random = np.random.default_rng(0)
    x = random.normal(size=4000).round(2)
    parking = (random.random(4000) < 0.1).astype(int)
    bad = (x + random.logistic(size=4000) > 0.5) & (parking == 0)
    frame = pd.DataFrame({"bad": bad.astype(int), "x": x, "parking": parking})
    return frame, write_frame(tmp_path / "rows.csv", frame)


@pytest.mark.slow
def test_a_bin_with_one_label_is_fitted_with_one_added_row_and_named(parked, caplog):
    glm = pytest.importorskip("statsmodels.genmod.generalized_linear_model")
    frame, path = parked
    model = run_here(path, program="scorecard", input__label="bad", input__test_fraction=0).model
    card = model.card
    one_sided = next(each for column in card for each in column.bins if each.rows and not each.positives)
    woe = [np.array([each.woe for each in column.bins])[bins_of(column, frame)] for column in card]
    added = [1, *(one_sided.woe if column.name == "parking" else 0 for column in card)]
    inputs = np.vstack([np.column_stack([np.ones(len(frame)), *woe]), added])
    fit = glm.GLM([*frame.bad, frame.bad.mean()], inputs, glm.families.Binomial()).fit(tol=1e-12)

    assert [each.coefficient for each in card] == pytest.approx(list(fit.params[1:]), rel=1e-4)
    assert [each.standard_error for each in card] == pytest.approx(list(fit.bse[1:]), rel=1e-3)
    assert f"'parking': none of the {frame.parking.sum()} training rows in the bin" in caplog.text


def test_each_cut_off_has_the_fewest_points_that_it_approves(trained, tmp_path):
    points = trained.model.points(trained.frame)
    cutoffs = gg.evaluate(trained.model, trained.path).cutoffs.to_pylist()
    assert len(cutoffs) > 10
    for row in cutoffs:
        approved = np.average(points >= row["min_points"], weights=trained.frame.weight)
        assert approved == pytest.approx(row["approval_rate"])
    assert "or from points" in guagua("evaluate", trained.output, "-i", trained.path).stdout


@pytest.mark.parametrize("settings", [{}, {"search__folds": 2}])
def test_the_report_has_the_cut_offs_in_points(trained, tmp_path, settings):
    train_card(trained.path, input__test_fraction=0.3, output=tmp_path / "out", **settings)
    guagua("report", tmp_path / "out")
    first = json.loads((tmp_path / "out/details.json").read_text())["score_tables"]["cutoffs"][0]
    page = (tmp_path / "out/report.html").read_text()
    assert f'{first["cutoff"]:.15g}<td class="n">{first["min_points"]}<' in page


def test_a_calibrated_card_comes_with_its_file_its_scale_and_its_cut_off(trained, tmp_path):
    out = tmp_path / "new"
    newer = ("-i", trained.path, "-Dinput.where=age > 40", "-Dmodel.threshold=0.35")
    text = guagua("calibrate", trained.output, *newer, "-o", out).stdout
    model = gg.load_model(out)
    points = model.points(trained.frame)
    assert f"approve from {points[model.predict(trained.frame) == 0].min()} points" in text
    assert f"{model.scale.offset:.1f} points now stand for even odds" in text
    old, new = (pd.read_csv(folder / "scorecard.csv") for folder in (trained.output, out))
    assert new.points.tolist() == old.points.tolist()
    assert new.coefficient.tolist() != old.coefficient.tolist()


def test_calibrate_never_replaces_an_edited_card(trained, tmp_path):
    (tmp_path / "scorecard.csv").write_text("edited")
    with pytest.raises(gg.ConfigError, match="never replaces"):
        gg.calibrate(trained.model, trained.path, output=tmp_path)
    assert (tmp_path / "scorecard.csv").read_text() == "edited"


def test_by_takes_one_column(trained):
    with pytest.raises(gg.ConfigError, match="--by: 'age,opened' names several columns"):
        gg.evaluate(trained.model, trained.path, by="age,opened")
