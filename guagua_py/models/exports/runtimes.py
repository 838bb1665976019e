"""A runtime of an export's own format scores raw columns, so that the export can be checked."""

import importlib.util
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from guagua_py.arrays import Array
from guagua_py.errors import ConfigError, GuaguaError, JobError, import_extra
from guagua_py.learn.metrics import predicted_classes, probabilities
from guagua_py.models.exports.pmml_document import category_key
from guagua_py.models.exports.sql.columns import folded_in_sql

_LONGEST_REASON = 400


class RuntimeScores(NamedTuple):
    predictions: Array
    shares: Array
    """It has a row for each row: empty for a quantity, the score of two classes, or each class's share."""


class Runtime(ABC):
    name: str
    text_limit: str
    """It says which spellings of a category the format cannot match."""
    takes_timestamps = False
    """If this is true, a date comes as datetime64, and not as days."""

    @abstractmethod
    def score(self, columns: Mapping[str, Array]) -> RuntimeScores:
        """Score float64 numbers with NaN, text with None, or one matrix for a sparse column."""

    @abstractmethod
    def knows(self, cell: str, spellings: Collection[str]) -> bool:
        """Tell whether the format finds a raw cell among an encoder's spellings."""


def open_runtime(format: str, *files: bytes) -> Runtime:
    """The files are the export, and any mapping of the columns that goes with it."""
    runtime: type[Runtime]
    if format == "onnx":
        runtime = _Onnxruntime
    elif format == "pmml":
        runtime = _Jpmml if importlib.util.find_spec("jpmml_evaluator") else _Pypmml
    elif format == "lightgbm":
        runtime = _Lightgbm
    elif format == "sql":
        runtime = _Duckdb
    else:
        raise ConfigError(f"--verify has no runtime for {format}; it takes onnx, pmml, sql and lightgbm")
    with failures_of(runtime.name, "load"):
        return runtime(*files)


@contextmanager
def failures_of(runtime: str, step: str) -> Iterator[None]:
    """Each library has exceptions of its own, and Java's are among them."""
    try:
        yield
    except GuaguaError:
        raise
    except Exception as error:
        reason = repr(str(error)[:_LONGEST_REASON])
        raise JobError(f"{runtime} could not {step} the export: {type(error).__name__}: {reason}") from None


class _Onnxruntime(Runtime):
    name = "onnxruntime"
    text_limit = "ONNX has no trim, and compares text exactly"

    def __init__(self, content: bytes) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        library = import_extra("onnxruntime", "onnx", "--verify of ONNX")
        self._session = library.InferenceSession(content, providers=["CPUExecutionProvider"])

    def score(self, columns: Mapping[str, Array]) -> RuntimeScores:
        feed = {}
        for wanted in self._session.get_inputs():
            column = columns[wanted.name]
            if wanted.type == "tensor(string)":
                column = np.array([cell or "" for cell in column], object)
            elif wanted.type == "tensor(float)":
                column = column.astype(np.float32)
            feed[wanted.name] = column.reshape(len(column), -1)
        predictions, *shares = self._session.run(None, feed)
        return RuntimeScores(predictions[:, 0], shares[0] if shares else predictions[:, :0])

    def knows(self, cell: str, spellings: Collection[str]) -> bool:
        return cell in spellings


class _Lightgbm(Runtime):
    name = "LightGBM"
    text_limit = "the mapping of the columns compares text exactly"

    def __init__(self, content: bytes, column_mapping: bytes) -> None:
        library = import_extra("lightgbm", "lightgbm", "--verify of LightGBM's format")
        self._booster = library.Booster(model_str=content.decode())
        self._mapping = json.loads(column_mapping)

    def score(self, columns: Mapping[str, Array]) -> RuntimeScores:
        inputs = []
        for feature in self._mapping["features"]:
            column = columns[feature["column"]]
            if feature["kind"] == "category":
                column = np.array([feature["codes"].get(cell or "", feature["other"]) for cell in column])
            inputs.append(column)
        matrix = np.column_stack(inputs).astype(np.float64)
        outputs = self._booster.predict(matrix).reshape(len(matrix), -1)
        if self._mapping["per_unit_of"]:
            outputs *= columns[self._mapping["per_unit_of"]][:, None]
        classes = np.array(self._mapping["classes"], object)
        if not len(classes):
            return RuntimeScores(outputs[:, 0], outputs[:, :0])
        if outputs.shape[1] > 1:
            outputs /= outputs.sum(axis=1, keepdims=True)  # a forest's shares do not add up to 1
        return RuntimeScores(classes[predicted_classes(outputs.T, self._mapping.get("threshold"))], outputs)

    def knows(self, cell: str, spellings: Collection[str]) -> bool:
        return cell in spellings


class _Duckdb(Runtime):
    """It runs the standard form over the table `input`, with `all_scores` and without ids."""

    name = "DuckDB"
    text_limit = "SQL ignores spaces and letter case, and compares the rest exactly"
    takes_timestamps = True

    def __init__(self, content: bytes) -> None:
        library = import_extra("duckdb", "sql", "--verify of SQL")
        self._connection = library.connect(config={"enable_external_access": False, "threads": 1})
        (self._statement,) = self._connection.extract_statements(content.decode())

    def score(self, columns: Mapping[str, Array]) -> RuntimeScores:
        arrays = {
            name: pa.array(column, pa.string() if column.dtype == object else None)
            for name, column in columns.items()
        }
        self._connection.register("input", pa.table(arrays))
        outputs = self._connection.execute(self._statement).fetchnumpy()
        outputs.pop("points", None)  # a scorecard's score follows from them
        predictions, *shares = (np.ma.filled(column, np.nan) for column in outputs.values())
        by_class = np.array(shares, float).reshape(len(shares), len(predictions))
        if len(by_class) > 1:
            by_class = probabilities(by_class)  # under the squared loss, the scores do not add up to 1
        return RuntimeScores(predictions, by_class.T)

    def knows(self, cell: str, spellings: Collection[str]) -> bool:
        return folded_in_sql(cell) in map(folded_in_sql, spellings)


class _PmmlEngine(Runtime):
    """Both engines run in a JVM within this process, so neither opens a port."""

    text_limit = "PMML ignores spaces and letter case, and compares the rest exactly"

    def __init__(self, content: bytes) -> None:
        self._is_scorecard = b"<Scorecard " in content

    def score(self, columns: Mapping[str, Array]) -> RuntimeScores:
        fields: dict[str, list[Any]] = {}
        for name, column in columns.items():
            if column.ndim == 2:
                fields |= {f"feature_{index}": values for index, values in enumerate(column.T.tolist())}
            elif column.dtype.kind == "f":
                fields[name] = np.where(np.isnan(column), np.array(None), column).tolist()
            else:
                fields[name] = column.tolist()
        outputs = self._outputs(fields)
        if self._is_scorecard:
            _points, scores, labels, *_reasons = outputs
            outputs = [labels, scores]
        predictions, *shares = outputs
        by_row = np.array(shares, float).reshape(len(shares), len(predictions)).T
        return RuntimeScores(np.array(predictions, object), by_row)

    @abstractmethod
    def _outputs(self, fields: dict[str, list[Any]]) -> list[list[Any]]:
        """Return the column of each output field."""

    def knows(self, cell: str, spellings: Collection[str]) -> bool:
        return category_key(cell) in map(category_key, spellings)


class _Jpmml(_PmmlEngine):
    name = "JPMML"

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        library = importlib.import_module("jpmml_evaluator")
        # Without lax, it refuses more than 1,000 fields.
        self._evaluator = library.make_evaluator(content, backend="jpype", lax=True)

    def _outputs(self, fields: dict[str, list[Any]]) -> list[list[Any]]:
        frame = importlib.import_module("pandas").DataFrame(fields, dtype=object)
        found, errors = self._evaluator.evaluateAll(frame, nan_as_missing=False, error_col=None)
        if errors is not None:
            raise ValueError(errors.dropna().iloc[0])
        final = [field for field in self._evaluator.getOutputFields() if field.javaModelField.isFinalResult()]
        return [found[field.name].tolist() for field in final]


class _Pypmml(_PmmlEngine):
    name = "pypmml"

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        library = import_extra("pypmml", "pmml", "--verify of PMML")
        library.PMMLContext.getOrCreate(gateway="jpype")
        self._model = library.Model.fromString(content.decode())

    def _outputs(self, fields: dict[str, list[Any]]) -> list[list[Any]]:
        # Its way for DataFrames rounds numbers to ten decimals.
        table = {"columns": list(fields), "data": list(zip(*fields.values(), strict=True))}
        found = json.loads(self._model.predict(json.dumps(table)))
        return [list(column) for column in zip(*found["data"], strict=True)]
