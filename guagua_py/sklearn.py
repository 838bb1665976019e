"""These estimators follow scikit-learn's API. They need the `sklearn` extra."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from guagua_py.arrays import Array
from guagua_py.config.job import Job
from guagua_py.config.resolve import resolve
from guagua_py.config.sources import from_mapping
from guagua_py.data.rows.dataframes import to_arrow, write_parquet
from guagua_py.errors import ConfigError, DataError
from guagua_py.launch.base import private_folder
from guagua_py.launch.start import Workers, run_job
from guagua_py.learn.metrics import predicted_classes
from guagua_py.models.explanation.layered_predictor import LayeredPredictor
from guagua_py.models.loading import load_model
from guagua_py.models.predictor import SupervisedPredictor
from guagua_py.models.trees import TreeModel
from guagua_py.program import Program
from guagua_py.registry import create_program, create_scoring_program, name_of
from guagua_py.tabular.supervised_program import SupervisedProgram

__all__ = ["GuaguaClassifier", "GuaguaRegressor"]

_NUMERIC_DTYPE_KINDS = "biuf"
_FEWEST_ROWS_TO_STOP_EARLY = 100
"""Fewer rows may leave none for validation."""
_KEYS_THAT_HOLD_OUT_ROWS = ("stop", "input.validation", "search", "ensemble")


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """A parameter that is None leaves its key at the default. `settings` holds any other keys, dotted."""

    model_: SupervisedPredictor
    _is_numeric: bool
    program: str | type[SupervisedProgram] | None = None  # the first release pickled estimators without it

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
        program: str | type[SupervisedProgram] | None = None,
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
        self.program = program

    @property
    def feature_importances_(self) -> Array:
        """Each column of `X` has this share of the gain of the trees' splits."""
        check_is_fitted(self, "model_")
        if not isinstance(self.model_, TreeModel):
            raise AttributeError(f"{self.model_.description} has no feature_importances_; trees have")
        shares = self.model_.gain_shares()
        names = {column.position: column.name for column in self.model_.schema.columns}
        return np.array([shares.get(names[position], 0.0) for position in range(self.n_features_in_)])

    @property
    def coef_(self) -> Array:
        """A regression has a coefficient for each of `coef_names_`. A column that it leaves out has 0."""
        model = self._regression()
        positions = {name: position for position, name in enumerate(self.coef_names_)}
        if self.coef_names_ == model.coef_names_:
            return model.coef_
        coefficients = np.zeros((*model.coef_.shape[:-1], len(positions)))
        coefficients[..., [positions[name] for name in model.coef_names_]] = model.coef_
        return coefficients

    @property
    def coef_names_(self) -> list[str]:
        """These are the columns of `X` if each has one coefficient at most, and else the model's terms."""
        model = self._regression()
        if model.coef_names_ != model.features:
            return model.coef_names_
        return [column.name for column in model.schema.columns[: self.n_features_in_]]

    @property
    def intercept_(self) -> Array | float:
        return self._regression().intercept_

    def _regression(self) -> LayeredPredictor:
        check_is_fitted(self, "model_")
        if not isinstance(self.model_, LayeredPredictor):
            raise AttributeError(f"{self.model_.description} has no coefficients; logistic and linear have")
        return self.model_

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

    def _train(self, X: Any, targets: Array, sample_weight: Any, task: str) -> None:
        table = self._feature_table(X)
        settings = self._job_settings(task)
        weighted_rows = len(targets)
        if sample_weight is not None:
            if settings.get("input.weight") is not None:
                raise ValueError("settings has input.weight; pass that or sample_weight, not both")
            settings["input.weight"] = table.num_columns
            weights = _checked_weights(sample_weight, len(targets))
            table = table.append_column("__weight__", pa.array(weights))
            weighted_rows = int(np.count_nonzero(weights))
        holds_out = any(key.startswith(_KEYS_THAT_HOLD_OUT_ROWS) for key in settings)
        if self.program == "gbdt" and weighted_rows < _FEWEST_ROWS_TO_STOP_EARLY and not holds_out:
            settings["input.validation_fraction"] = 0
        table = table.append_column("__target__", pa.array(targets))
        code = {}
        if isinstance(self.program, type):
            settings["program"] = name_of(self.program)
            code[settings["program"]] = self.program
        with private_folder() as folder:
            settings["input.paths"] = write_parquet(table, folder)
            try:
                job = resolve(from_mapping(settings, type(self).__name__))
                program_class = _supervised_class(job, code)
                program = create_program(job, {job.program: program_class})
                finished = run_job(job, Workers.BY_INPUT_SIZE, program=program, private_dir=folder)
            except (ConfigError, DataError) as error:
                raise ValueError(str(error)) from None
            self.model_ = load_model(finished.output, program_class)
            self.summary_ = finished.summary

    def _feature_table(self, X: Any) -> pa.Table:
        table, _ = to_arrow(X)
        if self._is_numeric and hasattr(self, "feature_names_in_"):
            table = table.rename_columns(list(self.feature_names_in_))
        return table

    def _job_settings(self, task: str) -> dict[str, Any]:
        parameters = {
            "program": self.program,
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
    """This estimator trains a network, or another program, for two or more classes."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._validate_training_data(X, y)
        check_classification_targets(y)
        self.classes_, targets = np.unique(y, return_inverse=True)
        if len(self.classes_) == 1:
            raise ValueError("y holds one class, and two are needed")
        self._train(X, targets, sample_weight, "binary" if len(self.classes_) == 2 else "multiclass")
        return self

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self, "model_")
        return self.model_.predict_proba(self._validate_features(X, reset=False))

    def predict(self, X: Any) -> Array:
        shares = self.predict_proba(X).T
        return np.asarray(self.classes_[predicted_classes(shares, self.model_.schema.threshold)])


class GuaguaRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """This estimator trains a network, or another program, for a numeric target."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._validate_training_data(X, y)
        self._train(X, y.astype(np.float64), sample_weight, "regression")
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self, "model_")
        return self.model_.predict(self._validate_features(X, reset=False))


def _supervised_class(job: Job, code: Mapping[str, Any]) -> type[Program]:
    """The kind of program is checked before its keys, some of which the estimator has set by itself."""
    unchecked = create_scoring_program(job, code)
    if job.program != "auto" and not isinstance(unchecked, SupervisedProgram):
        raise ValueError(
            f"the program {job.program} learns no label; "
            "use nn, logistic, linear, gbdt, forest, scorecard, auto or a SupervisedProgram"
        )
    return type(unchecked)


def _checked_weights(sample_weight: Any, rows: int) -> Array:
    if isinstance(sample_weight, Real):
        sample_weight = np.full(rows, sample_weight)
    weights: Array = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise ValueError(
            f"sample_weight has the shape {weights.shape}; give a number for each of the {rows} rows"
        )
    if not weights.any():
        raise ValueError("every sample weight is zero; at least one must be above it")
    return weights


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
