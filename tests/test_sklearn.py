import pickle

import numpy as np
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    estimator_checks_generator,
)

import guagua_py as gg
from guagua_py.sklearn import GuaguaClassifier, GuaguaRegressor
from tests.support import customers

ESTIMATORS = [
    GuaguaClassifier(),
    GuaguaRegressor(),
    GuaguaClassifier(program="gbdt", iterations=5, rate=0.5),
    GuaguaRegressor(program="forest", iterations=3),
]
CHECKS = [
    pair
    for estimator in ESTIMATORS
    for pair in estimator_checks_generator(estimator)
    if "array_api" not in repr(pair[1])  # skips itself unless SciPy is in its array API mode
    and "sample_weight_equivalence" not in repr(pair[1])  # scaling, bins and leaf sizes count rows
]


@pytest.mark.parametrize(
    ("estimator", "check"),
    CHECKS,
    ids=lambda each: getattr(getattr(each, "func", each), "__name__", repr(each)),
)
def test_scikit_learns_own_check_passes(estimator, check):
    check(estimator)


def test_column_names_are_checked():
    check_dataframe_column_names_consistency("GuaguaClassifier", GuaguaClassifier())


def test_a_frame_with_text_dates_and_gaps_cross_validates():
    frame = customers(900)
    assert (
        cross_val_score(
            GuaguaClassifier(), frame.drop(columns="churn"), frame.churn, cv=3, scoring="roc_auc"
        ).mean()
        > 0.92
    )


def test_workers_fit_the_same_weights():
    inputs = np.random.default_rng(0).normal(size=(200, 3))
    fitted = [
        GuaguaRegressor(hidden=(4,), workers=workers).fit(inputs, inputs.sum(axis=1)) for workers in (None, 2)
    ]
    assert fitted[0].model_.to_bytes() == fitted[1].model_.to_bytes()


@pytest.mark.parametrize("columns", [["spend"], ["spend", "is_new"], ["plan", "spend", "joined"]])
def test_an_arrow_table_fits_and_predicts_as_a_frame_does(columns):
    frame = customers(200).assign(is_new=np.arange(200) % 3 == 0)
    table = pa.Table.from_pandas(frame)
    by_frame = GuaguaClassifier(iterations=3).fit(frame[columns], frame.churn)
    by_table = GuaguaClassifier(iterations=3).fit(table.select(columns), table["churn"])
    assert by_table.feature_names_in_.tolist() == columns
    for estimator in (by_table, by_frame):
        np.testing.assert_array_equal(
            estimator.predict_proba(table.select(columns)), by_frame.predict_proba(frame[columns])
        )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("columns", [["spend", " visits"], ["plan", "spend", " visits", "joined"]])
def test_dicts_and_single_rows_are_matched_by_name(columns):
    frame = customers(200).assign(**{" visits": np.arange(200) % 7})
    rows = frame[columns]
    estimator = GuaguaClassifier(iterations=3).fit(rows, frame.churn)
    expected = estimator.predict_proba(rows)
    backwards = rows[columns[::-1]]
    for table in (backwards.to_dict(), backwards.to_dict("list"), backwards.to_dict("records")):
        np.testing.assert_array_equal(estimator.predict_proba(table), expected)
    for row in (backwards.iloc[0], backwards.iloc[0].to_dict()):
        np.testing.assert_array_equal(estimator.predict_proba(row), expected[:1])
    with pytest.raises(ValueError, match="yet now missing"):
        estimator.predict_proba({"spend": 1.0})
    by_records = GuaguaClassifier(iterations=3).fit(rows.to_dict("records"), frame.churn)
    np.testing.assert_array_equal(by_records.predict_proba(rows.to_dict("list")), expected)


@pytest.mark.parametrize("program", ["nn", "linear", "gbdt", "forest"])
@pytest.mark.parametrize("as_table", [np.asarray, pa.table], ids=["array", "table"])
def test_sample_weights_move_the_prediction_to_the_weighted_mean(program, as_table):
    inputs = np.arange(400) // 2 % 2
    is_high = np.arange(400) % 2
    rows = as_table({"x": inputs} if as_table is pa.table else inputs[:, None])
    estimator = GuaguaRegressor(program=program, iterations=40).fit(rows, inputs + is_high, 1 + 8 * is_high)
    np.testing.assert_allclose(estimator.predict(rows), inputs + 0.9, atol=0.03)


def test_importances_stand_in_the_order_of_the_columns_and_only_trees_have_them():
    frame = customers(600)
    rows = frame.drop(columns="churn")
    estimator = GuaguaClassifier(program="gbdt", iterations=10).fit(rows, frame.churn, np.ones(600))
    found = dict(zip(rows, estimator.feature_importances_, strict=True))
    assert found == {"account": 0} | estimator.model_.gain_shares()
    assert found["spend"] > 5 * found["region"]
    assert not hasattr(GuaguaClassifier(program="gbdt"), "feature_importances_")
    assert not hasattr(GuaguaClassifier(iterations=1).fit(rows, frame.churn), "feature_importances_")


def test_boosting_stops_early_only_without_iterations():
    random = np.random.default_rng(0)
    inputs, noise = random.normal(size=(300, 2)), random.normal(size=300)
    assert GuaguaRegressor(program="gbdt").fit(inputs, noise).summary_["stopped"] == "stop.patience"
    counted = GuaguaRegressor(program="gbdt", iterations=4).fit(inputs, noise)
    assert (counted.model_.iterations, counted.summary_["rows"]["train"]) == (4, 300)
    tiny = GuaguaRegressor(program="gbdt").fit(inputs, noise, np.arange(300) < 5)
    assert (tiny.model_.iterations, tiny.summary_["stopped"]) == (100, None)


class Mean(gg.SupervisedProgram):
    def start(self):
        return {"mean": 0.0}

    def compute(self, data, state, context):
        return sum(np.array([targets @ weights, weights.sum()]) for _, targets, weights in data.train)

    def update(self, state, total, context):
        return {"mean": float(total[0] / total[1])}

    def raw_scores(self, state, inputs):
        return np.full(len(inputs), state["mean"])


def test_a_program_of_your_own_fits_and_pickles():
    inputs = np.arange(4.0)[:, None]
    estimator = GuaguaRegressor(program=Mean, iterations=1).fit(inputs, [0, 0, 0, 7], [1, 1, 1, 4])
    assert pickle.loads(pickle.dumps(estimator)).predict(inputs) == pytest.approx([4] * 4)


@pytest.mark.parametrize(
    ("parameters", "weights", "message"),
    [
        ({"program": "kmeans"}, None, "kmeans learns no label"),
        ({"program": "kmeans", "settings": {"search.folds": 2}}, None, "kmeans learns no label"),
        ({"program": "gbt"}, None, "did you mean"),
        ({"program": "gbdt", "hidden": (3,)}, None, "gbdt has no use for it"),
        ({}, [1, -1, 1, 1], "Negative values"),
        ({}, [1, np.nan, 1, 1], "sample_weight contains NaN"),
        ({}, [1, 1], "each of the 4 rows"),
        ({"settings": {"input.weight": 0}}, [1] * 4, "not both"),
    ],
)
def test_bad_programs_and_weights_are_refused(parameters, weights, message):
    with pytest.raises(ValueError, match=message):
        GuaguaRegressor(**parameters).fit(np.eye(4), np.arange(4), weights)


def test_weights_give_the_regressions_of_repeated_rows_and_of_scikit_learn():
    random = np.random.default_rng(0)
    inputs, weights = random.normal(size=(200, 3)), random.integers(0, 4, 200)
    values = inputs @ [1, -1, 0.5] + weights + random.normal(size=200)
    exact = {"l2": 0, "settings": {"model.dtype": "float64"}}
    for ours, theirs, labels, method in [
        (GuaguaRegressor(program="linear", **exact), LinearRegression(), values, "predict"),
        (
            GuaguaClassifier(program="logistic", **exact),
            LogisticRegression(C=1e12),
            values > 2,
            "predict_proba",
        ),
    ]:
        weighted = getattr(ours.fit(inputs, labels, weights), method)(inputs)
        repeated = getattr(ours.fit(inputs.repeat(weights, 0), labels.repeat(weights)), method)(inputs)
        expected = getattr(theirs.fit(inputs, labels, weights), method)(inputs)
        np.testing.assert_allclose(weighted, repeated, atol=1e-3)
        np.testing.assert_allclose(weighted, expected, atol=1e-3)


def test_searches_and_ensembles_pass_through_settings():
    frame = customers(90)
    rows, weights = frame[["plan", "spend"]], np.arange(90) % 3
    space = {"search.space": {"tree.leaves": [2, 4]}}
    searched = GuaguaClassifier(program="gbdt", iterations=3, settings=space).fit(rows, frame.churn, weights)
    assert len(searched.summary_["trials"]) == 2
    bagged = GuaguaClassifier(iterations=3, settings={"ensemble.size": 2}).fit(rows, frame.churn, weights)
    assert len(bagged.model_.members) == 2
    assert bagged.predict_proba(rows).shape == (90, 2)


def test_a_program_of_your_own_predicts_after_cross_validation():
    inputs, values = np.arange(40.0)[:, None], np.arange(40.0)
    estimator = GuaguaRegressor(program=Mean, iterations=1, settings={"search.folds": 2}).fit(inputs, values)
    assert estimator.predict(inputs[:1]) == pytest.approx([19.5])
    by_name = gg.testing.run(
        {"y": values, "x": values},
        program=f"{__name__}:Mean",
        iterations=1,
        search={"folds": 2},
        input={"test_fraction": 0},
    )
    assert by_name.model.predict({"x": [0.0]}) == pytest.approx([19.5])
