"""Under `--by`, rows are grouped by a column that is read as a feature: by month, by year or by value."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from guagua_py.analysis.stats import binning, quantiles
from guagua_py.arrays import Array
from guagua_py.config.job import ColumnName, Job
from guagua_py.data.cells.dates import format_date
from guagua_py.data.columns.column import Column
from guagua_py.data.columns.layout import Layout, training_layout
from guagua_py.data.columns.lookup import ColumnLookup
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.formats.sample import take_sample
from guagua_py.data.rows.batch import Features
from guagua_py.data.stats.column_stats import ColumnStats
from guagua_py.errors import ConfigError, DataError, quoted
from guagua_py.scoring.groups import MAX_GROUPS, MISSING_GROUP

MAX_MONTHS = 60


def with_group_column(
    by: ColumnName, layout: Layout, files: Sequence[InputFile], job: Job
) -> tuple[Layout, Column]:
    """Return a layout in which the column is a feature, even if the job ignores it, and that column."""
    known_names = [job.input.label] if isinstance(job.input.label, str) else []
    name = ColumnLookup(take_sample(files, job.input, known_names), layout.columns).one(by, "--by")
    place = [column.name for column in layout.columns].index(name)
    column = layout.columns[place]
    if column.role == "feature":
        return layout, column
    if column.role != "ignored":
        raise ConfigError(f"--by names {column}, which is the {column.role}; name another column")
    alone = replace(job, input=replace(job.input, features=(name,), ignore=()))
    column = training_layout(files, alone, labelled=job.input.label is not None).columns[place]
    columns = (*layout.columns[:place], column, *layout.columns[place + 1 :])
    return replace(layout, columns=columns), column


def spans_many_months(stats: ColumnStats) -> bool:
    if stats.kind != "date" or np.isnan(stats.minimum):
        return False
    first, last = (np.datetime64(format_date(day), "M") for day in (stats.minimum, stats.maximum))
    return bool((last - first).astype(int) >= MAX_MONTHS)


def group_codes(features: Features, layout: Layout, column: Column, by_year: bool) -> tuple[list[str], Array]:
    """Return the names of the groups of some rows, and each row's position among those."""
    if column.kind == "category":
        cells = features.others[layout.other_features.index(column)]
        encoded = pc.dictionary_encode(cells.fill_null(MISSING_GROUP))
        refuse_too_many(encoded.dictionary, column)
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    stored = features.numbers[layout.numeric_features.index(column)]
    if column.kind == "number":
        values, codes = np.unique(stored + 0, return_inverse=True)  # adding 0 turns -0 into 0
        refuse_too_many(values, column)
        return [_number_name(value, column) for value in values], codes
    days, day_of_row = np.unique(binning.whole_days(stored, column), return_inverse=True)
    length = len("2026" if by_year else "2026-01")
    periods = [MISSING_GROUP if np.isnan(day) else format_date(day)[:length] for day in days.tolist()]
    names, period_of_day = np.unique(periods, return_inverse=True)
    refuse_too_many(names, column)
    return names.tolist(), period_of_day[day_of_row]


def refuse_too_many(groups: Collection[object], column: Column) -> None:
    if len(groups) > MAX_GROUPS:
        found = "years" if column.kind == "date" else "different values"
        raise DataError(
            f"--by makes at most {MAX_GROUPS} groups, and {quoted(column.name)} has more {found}; "
            "name a coarser column, or select fewer rows with input.where"
        )


def _number_name(stored: np.floating, column: Column) -> str:
    return MISSING_GROUP if np.isnan(stored) else binning.value_text(quantiles.written(stored, column))
