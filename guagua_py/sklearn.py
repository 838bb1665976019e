"""scikit-learn estimators. They need the `sklearn` extra."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from guagua_py.arrays import Array
from guagua_py.config.resolve import resolve
from guagua_py.config.sources import from_mapping
from guagua_py.data.rows.dataframes import naming_the_table, to_arrow, write_parquet
from guagua_py.errors import ConfigError, DataError
from guagua_py.launch.base import private_folder
from guagua_py.launch.start import run_anywhere
from guagua_py.models.loading import load_model
from guagua_py.models.network import Model
from guagua_py.registry import create_program
from guagua_py.runtime.master.lifecycle import plan_job

__all__ = ["GuaguaClassifier", "GuaguaRegressor"]


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """None leaves a key at its default. `settings` holds any other job keys, dotted."""

    model_: Model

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
        self.hidden, self.activation, self.l2 = hidden, activation, l2
        self.rule, self.rate, self.iterations = rule, rate, iterations
        self.random_state, self.workers, self.settings = random_state, workers, settings

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _checked(self, X: Any, reset: bool) -> Any:
        """A DataFrame with text or dates passes as it is; anything else becomes an array of numbers."""
        is_mixed = hasattr(X, "columns") and any(
            getattr(kind, "kind", "f") not in "biuf" for kind in X.dtypes
        )
        if is_mixed or not (reset or self._is_numeric):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
        if reset:
            self._is_numeric: bool = not is_mixed
        return X

    def _checked_pair(self, X: Any, y: Any) -> tuple[Any, Array]:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        y = validate_data(self, y=column_or_1d(y, warn=True), y_numeric=isinstance(self, RegressorMixin))
        X = self._checked(X, reset=True)
        check_consistent_length(X, y)
        if len(y) == 1:
            raise ValueError("1 sample is too few to learn from")
        return X, y

    def _train(self, X: Any, targets: Array, task: str) -> None:
        table = to_arrow(X)[0]
        if self._is_numeric and hasattr(self, "feature_names_in_"):
            table = table.rename_columns(list(self.feature_names_in_))
        seed = self.random_state
        keys = {
            "model.hidden": self.hidden,
            "model.activation": self.activation,
            "model.l2": self.l2,
            "update.rule": self.rule,
            "update.rate": self.rate,
            "iterations": self.iterations,
            "seed": seed if isinstance(seed, int) else check_random_state(seed).randint(1 << 31),
            "cluster.workers": self.workers,
        }
        keys = {key: value for key, value in keys.items() if value is not None}
        keys |= {"input.test_fraction": 0, **(self.settings or {}), "input.label": -1, "model.task": task}
        with private_folder() as folder:
            keys["input.paths"] = write_parquet(table.append_column("__target__", pa.array(targets)), folder)
            try:
                job = resolve(from_mapping(keys, type(self).__name__))
                program = create_program(job)
                with naming_the_table(folder):
                    finished = run_anywhere(program, plan_job(program, job), folder)
            except (ConfigError, DataError) as error:
                raise ValueError(str(error)) from None
            self.model_, self.summary_ = load_model(finished.output), finished.summary


class GuaguaClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._checked_pair(X, y)
        check_classification_targets(y)
        self.classes_, targets = np.unique(y, return_inverse=True)
        if len(self.classes_) == 1:
            raise ValueError("y holds one class, and two are needed")
        self._train(X, targets, "binary" if len(self.classes_) == 2 else "multiclass")
        return self

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self, "model_")
        return self.model_.predict_proba(self._checked(X, reset=False))

    def predict(self, X: Any) -> Array:
        chosen = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[chosen])


class GuaguaRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._checked_pair(X, y)
        self._train(X, y.astype(np.float64), "regression")
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self, "model_")
        return self.model_.predict(self._checked(X, reset=False))
