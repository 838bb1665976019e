"""Finds the columns of training in other files: those for testing, predicting and evaluating."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from guagua_py.config.job import ColumnName, InputSettings
from guagua_py.data.cells.text import fold
from guagua_py.data.columns.column import Column, Role, match_columns
from guagua_py.data.columns.layout import Layout, completed_layout
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.formats.first_rows import Sample, take_sample
from guagua_py.errors import DataError


def matching_layout(
    files: Sequence[InputFile],
    settings: InputSettings,
    trained: Sequence[Column],
    named: bool,
    roles: Collection[Role],
    carried: Iterable[ColumnName] = (),
    classes: Collection[str] = (),
) -> Layout:
    """The columns that have these roles in training, found in other files."""
    names = [column.name for column in trained if column.position is not None]
    sample = take_sample(files, settings, names if named else [])
    if (sample.format == "libsvm") != any(column.kind == "sparse" for column in trained):
        raise DataError(f"{sample.file.uri}: either both the training files and these are LIBSVM, or neither")
    try:
        columns = match_columns(trained, roles, sample.columns, named and sample.named)
    except ValueError as error:
        raise DataError(f"{sample.file.uri} {error}") from None
    if not (named and sample.named):
        sample.notices.extend(_doubts_about_positions(trained, sample, classes))
    # The other columns stay within reach of input.where and --id, under their names of training if any.
    complete = not sample.named and sum(column.position is not None for column in sample.columns) == len(
        names
    )
    known = {_address(column): column.name for column in (*(trained if complete else ()), *columns)}
    matched, cells = {column.name for column in columns}, {}
    for column in sample.columns:
        name = known.get(_address(column), column.name)
        if name not in matched:
            columns.append(replace(column, name=name))
        if name not in matched or _address(column) in known:
            cells[name] = sample.cells[column.name]
    return completed_layout(replace(sample, cells=cells), columns, settings, carried)


def _address(column: Column) -> int | str:
    return column.name.lower() if column.position is None else column.position


def _doubts_about_positions(trained: Sequence[Column], sample: Sample, classes: Collection[str]) -> list[str]:
    """With one column fewer than in training, it may not be the label that is gone, but an ignored one."""
    stored = [column for column in trained if column.position is not None]
    used = [column for column in stored if column.role != "ignored"]
    found = [column for column in sample.columns if column.position is not None]
    if not len(found) == len(used) == len(stored) - 1 or all(column.role != "label" for column in used):
        return []
    cells = sample.cells[found[[column.role for column in used].index("label")].name]
    doubt = f"{sample.file.uri} has {len(found)} unnamed columns of the {len(stored)} in training"
    if len(cells) > 1 and set(map(fold, cells)) <= set(map(fold, classes)):
        raise DataError(
            f"{doubt}, and seems to lack an ignored one rather than the label; "
            f"give it all {len(stored)}, or a header"
        )
    return [] if classes else [f"{doubt}; the label is taken to be the one that is gone"]
