"""These estimators follow scikit-learn's API. They need the `sklearn` extra."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from guagua_py.arrays import Array
from guagua_py.config.resolve import resolve
from guagua_py.config.sources import from_mapping
from guagua_py.data.rows.dataframes import to_arrow, write_parquet
from guagua_py.errors import ConfigError, DataError
from guagua_py.launch.base import private_folder
from guagua_py.launch.start import Workers, run_job
from guagua_py.models.loading import load_model
from guagua_py.models.network import Model

__all__ = ["GuaguaClassifier", "GuaguaRegressor"]

_NUMERIC_DTYPE_KINDS = "biuf"


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """A parameter that is None leaves its key at the default. `settings` holds any other keys, dotted."""

    model_: Model
    _is_numeric: bool

    def __init__(
        self,
        hidden: tuple[int, ...] | None = None,
        activation: str | None = None,
        l2: float | None = None,
        rule: str | None = None,
        rate: float | None = None,
        iterations: int | None = None,
        random_state: Any = 42,
        workers: int | None = None,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.l2 = l2
        self.rule = rule
        self.rate = rate
        self.iterations = iterations
        self.random_state = random_state
        self.workers = workers
        self.settings = settings

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _validate_features(self, X: Any, reset: bool) -> Any:
        """Return a table with text or dates as it is, and anything else as an array of numbers."""
        if _is_keyed_by_name(X):
            X = to_arrow(X)[0]
            if not reset:
                X = self._in_fitted_order(X)
        elif hasattr(X, "__arrow_c_stream__") and not hasattr(X, "items"):  # pandas has `items`
            X = pa.table(X)
        is_numeric = not _has_other_than_numbers(X)
        if reset:
            self._is_numeric = is_numeric
        if is_numeric and self._is_numeric:
            return validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
        validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    def _in_fitted_order(self, table: pa.Table) -> pa.Table:
        """A dict's keys have no order that means anything, and scikit-learn would refuse another."""
        names = [name.strip() for name in getattr(self, "feature_names_in_", ())]
        if sorted(names) != sorted(table.column_names):
            return table
        return table.select(names).rename_columns(list(self.feature_names_in_))

    def _validate_training_data(self, X: Any, y: Any) -> tuple[Any, Array]:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        y = column_or_1d(y, warn=True)
        y = validate_data(self, y=y, y_numeric=isinstance(self, RegressorMixin))
        X = self._validate_features(X, reset=True)
        check_consistent_length(X, y)
        if len(y) == 1:
            raise ValueError("1 sample is too few to learn from")
        return X, y

    def _train(self, X: Any, targets: Array, task: str) -> None:
        table = self._training_table(X, targets)
        settings = self._job_settings(task)
        with private_folder() as folder:
            settings["input.paths"] = write_parquet(table, folder)
            try:
                job = resolve(from_mapping(settings, type(self).__name__))
                finished = run_job(job, Workers.BY_INPUT_SIZE, private_dir=folder)
            except (ConfigError, DataError) as error:
                raise ValueError(str(error)) from None
            self.model_ = load_model(finished.output)
            self.summary_ = finished.summary

    def _training_table(self, X: Any, targets: Array) -> pa.Table:
        """Return the features, with the targets as the last column."""
        table, _ = to_arrow(X)
        if self._is_numeric and hasattr(self, "feature_names_in_"):
            table = table.rename_columns(list(self.feature_names_in_))
        return table.append_column("__target__", pa.array(targets))

    def _job_settings(self, task: str) -> dict[str, Any]:
        parameters = {
            "model.hidden": self.hidden,
            "model.activation": self.activation,
            "model.l2": self.l2,
            "update.rule": self.rule,
            "update.rate": self.rate,
            "iterations": self.iterations,
            "seed": self._seed(),
            "cluster.workers": self.workers,
        }
        settings = {key: value for key, value in parameters.items() if value is not None}
        settings["input.test_fraction"] = 0
        settings |= self.settings or {}
        return settings | {"input.label": -1, "model.task": task}

    def _seed(self) -> Any:
        if isinstance(self.random_state, int):
            return self.random_state
        return check_random_state(self.random_state).randint(1 << 31)


class GuaguaClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """This estimator trains a network for two or more classes."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._validate_training_data(X, y)
        check_classification_targets(y)
        self.classes_, targets = np.unique(y, return_inverse=True)
        if len(self.classes_) == 1:
            raise ValueError("y holds one class, and two are needed")
        self._train(X, targets, "binary" if len(self.classes_) == 2 else "multiclass")
        return self

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self, "model_")
        return self.model_.predict_proba(self._validate_features(X, reset=False))

    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


class GuaguaRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """This estimator trains a network for a numeric target."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._validate_training_data(X, y)
        self._train(X, y.astype(np.float64), "regression")
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self, "model_")
        return self.model_.predict(self._validate_features(X, reset=False))


def _is_keyed_by_name(X: Any) -> bool:
    """Return whether `X` is a dict of columns, a list of dicts, or one row as a dict or a Series."""
    first = X[0] if isinstance(X, list | tuple) and X else X
    is_series = hasattr(X, "items") and getattr(X, "ndim", None) == 1
    if issparse(X) or not (isinstance(first, Mapping) or is_series):  # one sparse format is a dict
        return False
    return all(isinstance(key, str) for key, _ in first.items())


def _has_other_than_numbers(X: Any) -> bool:
    """Return whether `X` is a table with a column of text, dates or the like."""
    if isinstance(X, pa.Table):
        return not all(map(_is_numeric_type, X.schema.types))
    if not hasattr(X, "columns"):
        return False
    return any(getattr(dtype, "kind", "f") not in _NUMERIC_DTYPE_KINDS for dtype in X.dtypes)


def _is_numeric_type(arrow_type: pa.DataType) -> bool:
    tests = (pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating)
    return any(test(arrow_type) for test in tests)
