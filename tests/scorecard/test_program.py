import numpy as np
import pandas as pd
import pytest

import guagua_py as gg
from tests.scorecard.loans import SETTINGS, bins_of, loans, train_card
from tests.support import defined, dotted, guagua, run_here, sparse_rows, write_frame


def reasons_of(summary):
    return {each["column"]: each["reason"] for each in summary["scorecard"]["left_out"]}


def test_woe_and_iv_are_those_of_the_weighted_rows(trained):
    frame = trained.frame.assign(bads=trained.frame.bad * trained.frame.weight)
    for column in trained.model.card:
        sums = frame.groupby(bins_of(column, frame))[["weight", "bads"]].sum()
        assert sums.weight.tolist() == [column.bins[number].weight for number in sums.index]
        goods, bads = (
            (sums.weight - sums.bads) / (frame.weight - frame.bads).sum(),
            sums.bads / frame.bads.sum(),
        )
        large = [number for number in sums.index if column.bins[number].rows >= 20]
        woe = np.log(goods[large] / bads[large])
        assert [column.bins[number].woe for number in large] == pytest.approx(woe.tolist())
        assert column.iv == pytest.approx(((goods - bads)[large] * woe).sum())


@pytest.mark.slow
def test_coefficients_and_standard_errors_match_statsmodels(trained):
    glm = pytest.importorskip("statsmodels.genmod.generalized_linear_model")
    card, frame = trained.model.card, trained.frame
    woe = [np.array([each.woe for each in column.bins])[bins_of(column, frame)] for column in card]
    inputs = np.column_stack([np.ones(len(frame)), *woe])
    fit = glm.GLM(frame.bad, inputs, glm.families.Binomial(), freq_weights=frame.weight).fit(tol=1e-12)
    base = trained.model.base
    assert [base["coefficient"], *(each.coefficient for each in card)] == pytest.approx(list(fit.params))
    errors = [base["standard_error"], *(each.standard_error for each in card)]
    assert errors == pytest.approx(list(fit.bse), rel=1e-5)


def test_points_add_up_and_give_the_score(trained):
    model = train_card(trained.path, scorecard__points=500, scorecard__odds=10, scorecard__pdo=40).model
    rows = loans(300, seed=1)
    points = model.base_points
    for column in model.card:
        exact = [-column.coefficient * each.woe * 40 / np.log(2) for each in column.bins]
        assert [each.points for each in column.bins] == np.round(exact).tolist()
        points += np.round(exact)[bins_of(column, rows)]
    assert model.points(rows).tolist() == points.tolist()
    odds = 10 * 2 ** ((points - 500) / 40)
    assert model.predict_proba(rows)[:, 1] == pytest.approx(1 / (1 + odds))
    assert sum(model.contributions(rows).values()) == pytest.approx(-np.log(odds))
    rescaled = model.rescaled(0.8, 0.3)
    assert sum(rescaled.contributions(rows).values()) == pytest.approx(-0.8 * np.log(odds) + 0.3)
    assert rescaled.points(rows).tolist() == points.tolist()


def test_missing_and_special_values_have_their_own_bins_and_useless_columns_a_reason(trained):
    card = {column.name: column for column in trained.model.card}
    *intervals, code, unseen_code, missing = card["age"].bins
    assert [each.label for each in (code, unseen_code, missing)] == ["special -999", "special 0", "missing"]
    assert code.points < 0 == unseen_code.points == missing.points
    assert intervals[0].points < max(each.points for each in intervals) > intervals[-1].points
    assert card["=home"].bins[-1].label == "missing"
    reasons = reasons_of(trained.summary)
    assert reasons.pop("constant") == "its IV is below 0.02"
    ((name, reason),) = reasons.items()
    assert name.startswith("income")
    assert "correlates at 0.9" in reason


def test_a_constraint_and_a_count_of_columns_are_kept(trained):
    card = {each.name: each for each in train_card(trained.path, model__monotone={"AGE": 1}).model.card}
    assert (np.diff([each.woe for each in card["age"].bins if each.intervals]) < 0).all()
    result = train_card(trained.path, select__top=2)
    assert len(result.model.card) == 2
    assert "select.top=2" in reasons_of(result.summary)["stamp"]
    needed = trained.frame[[column.name for column in result.model.card]]
    assert result.model.points(needed).tolist() == result.model.points(trained.frame).tolist()


def test_a_column_that_would_get_the_wrong_sign_is_left_out(tmp_path):
    first, own, noise = np.random.default_rng(0).normal(size=(3, 3000))
    second = 0.7 * first + 0.7 * own
    frame = pd.DataFrame({"bad": 3 * first - second + noise > 0, "first": first, "second": second})
    result = run_here(write_frame(tmp_path / "rows.csv", frame), program="scorecard", input__label="bad")
    assert reasons_of(result.summary) == {"second": "its coefficient would have the wrong sign"}


@pytest.mark.parametrize(("values", "auc"), [([0, 1], 1.0), ([1, 1], 0.5)])
def test_a_column_that_says_all_or_nothing_still_gives_a_card(tmp_path, values, auc):
    path = write_frame(tmp_path / "rows.csv", pd.DataFrame({"bad": [0, 1] * 100, "x": values * 100}))
    result = run_here(path, program="scorecard", input__label="bad", output=tmp_path / "out")
    assert result.summary["test"]["auc"] == auc
    assert result.summary["stopped"] == "converged"


def test_other_labels_libsvm_and_ensembles_are_refused_by_name(trained, tmp_path):
    with pytest.raises(gg.ConfigError, match="scorecard needs a label of two classes"):
        run_here(trained.path, program="scorecard", input__label="weight")
    with pytest.raises(gg.ConfigError, match="numbers=woe needs a label of two classes"):
        run_here(trained.path, program="linear", input__label="stamp", input__numbers="woe")
    with pytest.raises(gg.ConfigError, match="LIBSVM input has none"):
        run_here(sparse_rows(tmp_path, 50), program="scorecard")
    with pytest.raises(gg.ConfigError, match="several scorecards"):
        train_card(trained.path, ensemble__size=3)


@pytest.mark.parametrize(
    "settings", [{"program": "scorecard"}, {"program": "logistic", "input__numbers": "woe"}]
)
def test_no_model_of_a_search_sees_its_own_fold(tmp_path, settings):
    """Bins that saw the labels of these 30 random columns would reach an AUC near 0.8."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(400, 30)).round(1)).add_prefix("x")
    path = write_frame(tmp_path / "rows.csv", frame.assign(bad=random.integers(0, 2, 400)))
    result = run_here(path, input__label="bad", input__test_fraction=0, search__folds=2, **settings)
    assert result.summary["cv"]["auc"]["mean"] < 0.58


@pytest.mark.slow
def test_the_card_depends_on_no_worker_count_or_crash(trained):
    settings = dotted(SETTINGS | {"input__paths": trained.path})
    gg.testing.check_program(settings.pop("program"), **settings)


@pytest.mark.slow
def test_a_resumed_job_shows_the_same_card_and_the_commands_agree(trained, tmp_path):
    test = write_frame(tmp_path / "test.csv", loans(300, seed=1))
    keys = defined(**SETTINGS | {"input__special": "{age: [-999, 0]}", "input__test_paths": test})
    guagua("check", "-i", trained.path, *keys)
    command = ["run", "-i", trained.path, "-o", tmp_path / "out", "--workers", 1, *keys]
    guagua(*command, "-Diterations=2")
    printed = guagua(*command, "--resume").stdout
    assert (tmp_path / "out" / "scorecard.csv").read_bytes() == trained.model.to_csv()
    assert "missing: -" in printed
    assert "left out 'constant'" in printed
    page = (tmp_path / "out" / "report.html").read_text()
    assert 'id="scorecard"' in page
    assert "its IV is below 0.02" in page
    assert "&lt;b&gt;" in page
    assert ", <b>" not in page
    (auc,) = [line.split()[-1] for line in printed.splitlines() if line.startswith("test AUC")]
    assert auc in guagua("evaluate", tmp_path / "out", "-i", test).stdout
    guagua("predict", tmp_path / "out", "-i", test, "-o", tmp_path / "scores.csv")
    points = gg.load_model(tmp_path / "out").points(pd.read_csv(test, dtype={"=home": str}))
    assert pd.read_csv(tmp_path / "scores.csv").points.tolist() == points.tolist()


@pytest.mark.slow
def test_the_estimator_makes_a_scorecard(trained):
    from guagua_py.sklearn import GuaguaClassifier

    rows = trained.frame[["income", "constant", "age"]].to_numpy()
    estimator = GuaguaClassifier(program="scorecard").fit(rows, trained.frame.bad, trained.frame.weight)
    assert len(estimator.model_.card) == 2
    assert estimator.score(rows, trained.frame.bad) > 0.6


def test_other_programs_get_the_same_woe_as_inputs(trained):
    model = train_card(trained.path, program="logistic", input__numbers="woe", iterations=2).model
    inputs = dict(zip(model.schema.input_names, model._rows_of(trained.frame).inputs_by_column, strict=True))
    for column in trained.model.card:
        if column.kind != "category":
            woe = np.array([each.woe for each in column.bins])[bins_of(column, trained.frame)]
            np.testing.assert_allclose(inputs[column.name], woe, atol=1e-6)
