"""A job reads the files that its paths name, less the partitions that `input.where` rules out."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from guagua_py.config.job import InputSettings
from guagua_py.data.cells.dates import to_days
from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.cells.text import normalize_column
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.listing import list_files
from guagua_py.data.rows.where_filter import Condition, ValueType
from guagua_py.data.table.train_test_split import TEST, TRAIN, VALIDATION
from guagua_py.errors import ConfigError, DataError


def input_files(settings: InputSettings) -> list[InputFile]:
    """Return the training files, then the validation files, then the test files."""
    if not settings.paths:
        raise ConfigError("there is no input: pass -i PATH, or set input.paths")
    files: list[InputFile] = []
    # A file that several keys name belongs to the first of these.
    for subset, key, paths in (
        (TEST, "input.test_paths", settings.test_paths),
        (VALIDATION, "input.validation_paths", settings.validation_paths),
        (TRAIN, "input.paths", settings.paths),
    ):
        if not paths:
            continue
        taken = {file.uri for file in files}
        new_files = [file for file in _list_and_prune(paths, settings) if file.uri not in taken]
        if not new_files:
            other_key = "input.test_paths" if files[0].subset == TEST else "input.validation_paths"
            raise ConfigError(f"every file in {key} is also in {other_key}; keep some for each")
        files = [replace(file, subset=subset, multiline=settings.multiline) for file in new_files] + files
    return files


def _list_and_prune(paths: tuple[str, ...], settings: InputSettings) -> list[InputFile]:
    files = list_files(paths, settings.encoding)
    if not files:
        raise DataError("the input has no rows: its files are empty")
    if settings.where:
        condition = Condition(settings.where)
        files = [file for file in files if _may_match(condition, file, settings)]
        if not files:
            raise ConfigError(f"input.where rules out every folder under {paths[0]}")
    return files


def _may_match(condition: Condition, file: InputFile, settings: InputSettings) -> bool:
    """Return False only where the file's partition alone rules out all of its rows."""
    result = condition.evaluate(partial(_partition_value, file, settings))
    if isinstance(result, pa.Array):
        result = result[0]
    return result.as_py() is not False


def _partition_value(
    file: InputFile, settings: InputSettings, name: str, value_type: ValueType
) -> pa.Array | None:
    partition = {key.lower(): value for key, value in file.partition.items()}
    if name not in partition:
        return None
    notation = Notation(".", settings.missing)
    cells = notation.trim(pa.array([partition[name]], pa.string()))
    if value_type == "text":
        return normalize_column(cells)
    if value_type == "date":
        return pa.array(to_days(cells, settings.date_order), from_pandas=True)
    return pa.array(notation.numbers(cells, np.float64), from_pandas=True)
