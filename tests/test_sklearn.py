import numpy as np
import pyarrow as pa
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    estimator_checks_generator,
)

from guagua_py.sklearn import GuaguaClassifier, GuaguaRegressor
from tests.support import customers

CHECKS = [
    pair
    for estimator in (GuaguaClassifier(), GuaguaRegressor())
    for pair in estimator_checks_generator(estimator)
    if "array_api" not in repr(pair[1])  # skips itself unless SciPy is in its array API mode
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
