"""A job reads the files that its paths name, less the partitions that `input.where` rules out."""

import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from guagua_py.config.job import InputSettings
from guagua_py.data.cells.dates import to_days
from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.cells.text import normalize_column
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.listing import FileListing
from guagua_py.data.rows.where_filter import Condition, ValueType
from guagua_py.data.table.train_test_split import TEST, TRAIN, VALIDATION
from guagua_py.errors import ConfigError, DataError

log = logging.getLogger(__name__)


def input_files(settings: InputSettings) -> list[InputFile]:
    """Return the training files, then the validation files, then the test files."""
    return _files_by_subset(settings, FileListing(settings.encoding))


def files_to_plan(settings: InputSettings, stored_uris: Collection[str] = ()) -> list[InputFile]:
    """Return `input_files`, and tell the user what was left out.

    A job that resumes with reading version 1 passes the files of its checkpoint, and goes on with those.
    """
    if stored_uris:
        every_file = _files_by_subset(settings, FileListing(settings.encoding, takes_every_file=True))
        if {file.uri for file in every_file} == set(stored_uris):
            _warn_unless_current(every_file, settings)
            return every_file
    listing = FileListing(settings.encoding)
    files = _files_by_subset(settings, listing)
    for notice in dict.fromkeys(listing.notices):
        log.warning(notice)
    return files


def _warn_unless_current(files: list[InputFile], settings: InputSettings) -> None:
    with suppress(ConfigError, DataError):
        if input_files(settings) == files:
            return
    log.warning(
        "the job goes on with the files that it began with, but some hold deleted, unfinished or repeated "
        "rows; guagua check says which"
    )


def _files_by_subset(settings: InputSettings, listing: FileListing) -> list[InputFile]:
    if not settings.paths:
        raise ConfigError("there is no input: pass -i PATH, or set input.paths")
    files: list[InputFile] = []
    taken: set[str] = set()
    # A file that several keys name belongs to the first of these.
    for subset, key, paths in (
        (TEST, "input.test_paths", settings.test_paths),
        (VALIDATION, "input.validation_paths", settings.validation_paths),
        (TRAIN, "input.paths", settings.paths),
    ):
        if not paths:
            continue
        found = _list_and_prune(paths, settings, listing)
        new_files = [file for target, file in found.items() if target not in taken]
        taken.update(found)
        if not new_files:
            other_key = "input.test_paths" if files[0].subset == TEST else "input.validation_paths"
            raise ConfigError(f"every file in {key} is also in {other_key}; keep some for each")
        files = [_with_row_ends(replace(file, subset=subset), settings) for file in new_files] + files
    return files


def _with_row_ends(file: InputFile, settings: InputSettings) -> InputFile:
    if not settings.multiline or settings.quote == "none":
        return file
    quote = '"' if settings.quote == "auto" else settings.quote
    usual_escape = "\\" if settings.reading_version > 1 else ""
    escape = {"auto": usual_escape, "none": "", quote: ""}.get(settings.escape, settings.escape)
    return replace(file, multiline=True, quote=quote, escape=escape)


def _list_and_prune(
    paths: tuple[str, ...], settings: InputSettings, listing: FileListing
) -> dict[str, InputFile]:
    files = listing.files(paths)
    if not files:
        raise DataError("the input has no rows: its files are empty")
    if settings.where:
        condition = Condition(settings.where, settings.reading_version)
        files = {target: file for target, file in files.items() if _may_match(condition, file, settings)}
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
    keeps_quotes = value_type == "text" and settings.reading_version > 1
    cells = notation.trim(pa.array([partition[name]], pa.string()), keeps_quotes)
    if value_type == "text":
        return normalize_column(cells)
    if value_type == "date":
        return pa.array(to_days(cells, settings.date_order), from_pandas=True)
    return pa.array(notation.numbers(cells, np.float64), from_pandas=True)
