"""This module finds the columns of training in other files: those for testing, predicting and evaluating."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from guagua_py.config.job import ColumnName, InputSettings
from guagua_py.data.cells.text import normalize_text
from guagua_py.data.columns.cell_rules import first_version_notices
from guagua_py.data.columns.column import Column, Role, match_columns, without_partitions
from guagua_py.data.columns.layout import Layout, build_layout
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.lines import first_lines
from guagua_py.data.formats.libsvm import LibsvmFormat
from guagua_py.data.formats.registry import find_format
from guagua_py.data.formats.sample import Sample, take_sample
from guagua_py.errors import DataError

_UNLIKELY_SEPARATOR = "\x01"


def matching_layout(
    files: Sequence[InputFile],
    settings: InputSettings,
    trained: Sequence[Column],
    named: bool,
    roles: Collection[Role],
    passthrough: Iterable[ColumnName] = (),
    classes: Collection[str] = (),
) -> Layout:
    """Return the layout of other files, with the columns that have these roles in training.

    `named` says whether the training files named their columns.
    """
    known_names = [column.name for column in without_partitions(trained)] if named else []
    was_sparse = any(column.kind == "sparse" for column in trained)
    if was_sparse and settings.format == "auto" and _has_only_pairs(files[0]):
        settings = replace(settings, format="libsvm")
    sample = take_sample(files, settings, known_names)
    if settings.separator == "auto" and _is_one_column_cut_up(sample, known_names):
        settings = replace(settings, separator=_UNLIKELY_SEPARATOR)
        sample = take_sample(files, settings, known_names)
    if sample.first_rows.format.is_sparse != was_sparse:
        raise DataError(
            f"{sample.file_name}: either both the training files and these are LIBSVM, or neither"
        )
    by_name = named and sample.first_rows.named
    matched = match_columns(trained, roles, sample.columns, by_name, sample.file_name)
    if not by_name:
        sample.first_rows.notices.extend(_doubts_about_positions(trained, sample, classes))
    columns, cells = _with_other_columns(matched, trained, sample)
    sample = replace(sample, cells=cells)
    layout = build_layout(sample, columns, settings, passthrough)
    if settings.reading_version == 1:
        layout.notices.extend(first_version_notices(layout.columns, sample, settings))
    return layout


def _has_only_pairs(file: InputFile) -> bool:
    """Tell LIBSVM lines that lack their labels, which alone would be taken for delimited text."""
    return find_format("auto", [file]).name == "delimited" and LibsvmFormat.has_pairs(file)


def _is_one_column_cut_up(sample: Sample, known_names: Collection[str]) -> bool:
    """Tell a header of one name above cells such as 0,5, which alone would be taken for a title."""
    first_rows = sample.first_rows
    if first_rows.named or first_rows.format.name != "delimited":
        return False
    first_line = next(first_lines(first_rows.file)).text.decode()
    return first_line.strip().strip('"').lower() in map(str.lower, known_names)


def _with_other_columns(
    matched: Sequence[Column], trained: Sequence[Column], sample: Sample
) -> tuple[list[Column], dict[str, Sequence[str]]]:
    """Add the columns that the model does not read, so that `input.where` and `--id` can reach them.

    Return all the columns, and their first cells by name. A column gets its name from training if it has one.
    """
    trained_names = {}
    has_all_columns = len(without_partitions(sample.columns)) == len(without_partitions(trained))
    if has_all_columns and not sample.first_rows.named:
        trained_names = {_identity(column): column.name for column in trained}
    trained_names |= {_identity(column): column.name for column in matched}

    matched_names = {column.name for column in matched}
    columns = list(matched)
    cells = {}
    for column in sample.columns:
        name = trained_names.get(_identity(column), column.name)
        if name not in matched_names:
            columns.append(replace(column, name=name))
        if name not in matched_names or _identity(column) in trained_names:
            cells[name] = sample.cells[column.name]
    return columns, cells


def _identity(column: Column) -> int | str:
    return column.name.lower() if column.position is None else column.position


def _doubts_about_positions(trained: Sequence[Column], sample: Sample, classes: Collection[str]) -> list[str]:
    """Warn or refuse where one column is gone, and it may be an ignored one rather than the label."""
    stored = without_partitions(trained)
    used_roles = [column.role for column in stored if column.role != "ignored"]
    found = without_partitions(sample.columns)
    is_ambiguous = len(found) == len(used_roles) == len(stored) - 1
    if not is_ambiguous or "label" not in used_roles:
        return []
    possible_label = found[used_roles.index("label")]
    cells = sample.cells[possible_label.name]
    holds_only_classes = set(map(normalize_text, cells)) <= set(map(normalize_text, classes))
    doubt = f"{sample.file_name} has {len(found)} unnamed columns of the {len(stored)} in training"
    if len(cells) > 1 and holds_only_classes:
        raise DataError(
            f"{doubt}, and seems to lack an ignored one rather than the label; "
            f"give it all {len(stored)}, or a header"
        )
    if classes:
        return []
    return [f"{doubt}; the label is taken to be the one that is gone"]
