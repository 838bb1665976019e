"""A job's files: those that its paths name, less the folders that `input.where` rules out."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from guagua_py.config.job import InputSettings
from guagua_py.data.cells.dates import to_days
from guagua_py.data.cells.text import Notation, fold_all
from guagua_py.data.files.input_files import InputFile, list_files
from guagua_py.data.rows.where_filter import Condition, Reading
from guagua_py.data.table.train_test_split import TEST, TRAIN, VALIDATION
from guagua_py.errors import ConfigError, DataError


def input_files(settings: InputSettings) -> list[InputFile]:
    """The training files come first."""
    if not settings.paths:
        raise ConfigError("there is no input: pass -i PATH, or set input.paths")
    files: list[InputFile] = []
    for subset, key, paths in (
        (TEST, "input.test_paths", settings.test_paths),
        (VALIDATION, "input.validation_paths", settings.validation_paths),
        (TRAIN, "input.paths", settings.paths),
    ):
        taken = {file.uri for file in files}
        own = [file for file in _wanted(paths, settings) if file.uri not in taken] if paths else []
        if paths and not own:
            other = "input.test_paths" if files[0].subset == TEST else "input.validation_paths"
            raise ConfigError(f"every file in {key} is also in {other}; keep some for each")
        files[:0] = [replace(file, subset=subset, multiline=settings.multiline) for file in own]
    return files


def _wanted(paths: tuple[str, ...], settings: InputSettings) -> list[InputFile]:
    files = list_files(paths, settings.encoding)
    if not files:
        raise DataError("the input has no rows: its files are empty")
    if settings.where:
        condition = Condition(settings.where)
        files = [file for file in files if _may_hold(condition.holds(partial(_folder_value, file, settings)))]
        if not files:
            raise ConfigError(f"input.where rules out every folder under {paths[0]}")
    return files


def _may_hold(truth: pa.Array | pa.Scalar) -> bool:
    return (truth[0] if isinstance(truth, pa.Array) else truth).as_py() is not False


def _folder_value(file: InputFile, settings: InputSettings, name: str, reading: Reading) -> pa.Array | None:
    folders = {key.lower(): value for key, value in file.partition.items()}
    if name not in folders:
        return None
    notation = Notation(".", settings.missing)
    cells = notation.trim(pa.array([folders[name]], pa.string()))
    if reading == "text":
        return fold_all(cells)
    values = to_days(cells, settings.date_order) if reading == "date" else notation.numbers(cells, np.float64)
    return pa.array(values, from_pandas=True)
