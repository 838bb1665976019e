"""Beyond its kind, a column has rules for its cells: an offset, a word for true, and words that are values.

Training decides them from the first rows, and the model keeps them. `input.reading_version=1` has none.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from guagua_py.config.job import MISSING_WORDS, InputSettings, Job
from guagua_py.data.cells.booleans import true_word_of
from guagua_py.data.cells.numbers_and_missing import format_number, is_usual_spelling
from guagua_py.data.cells.text import fold_text, normalize_text
from guagua_py.data.columns import precision
from guagua_py.data.columns.column import Column
from guagua_py.data.formats.sample import Sample
from guagua_py.errors import listing, quoted

_FEWEST_SPARSE_VALUES = 8  # among thousands of indices, a few values are close by chance


def with_cell_rules(column: Column, sample: Sample, settings: InputSettings) -> Column:
    """Return the column with its word for true, and with the words for a missing value that it keeps."""
    cells = sample.cells[column.name]
    kept_words = _kept_words(column, sample, settings)
    notation = sample.first_rows.notation
    if column.role == "label":
        cells = settings.classes or [settings.label_map.get(cell, cell) for cell in cells]
        spelled = [
            name for name in settings.classes if notation.is_number(name) and not is_usual_spelling(name)
        ]
        if spelled:
            return replace(column, kept_words=(*kept_words, *spelled))
    present = [cell for cell in dict.fromkeys(cells) if not notation.is_missing(cell)]
    return replace(column, true_word=true_word_of(present), kept_words=kept_words)


def with_offset(column: Column, sample: Sample, dtype: str) -> Column:
    """Return a numeric feature with the offset that float32 needs, or say that no offset is enough."""
    values = precision.typical_values(column, sample.cells[column.name], sample.first_rows.notation)
    if precision.have_no_variance(values):
        fault = "beyond what float64 can standardize, so it counts as constant; change their unit"
    elif dtype != "float32":
        return column
    elif precision.are_too_small(values):
        fault = "too small for float32; change their unit, or for a network set model.dtype=float64"
    else:
        return replace(column, offset=precision.offset_for(values))
    sample.first_rows.notices.append(f"{column} holds numbers such as {values[-1]:.3g}, which are {fault}")
    return column


def digit_notices(columns: Sequence[Column], sample: Sample, job: Job) -> Iterator[str]:
    """Name the columns that lose telling digits, although features have an offset where that can help."""
    yield from _sparse_digit_notices(sample)
    needs_centring = [column for column in columns if column.offset or _is_rounded_label(column, sample, job)]
    unscaled = [quoted(column.name) for column in needs_centring]
    if unscaled and not job.input.standardize:
        yield (
            f"under input.standardize=false, float32 rounds the close values of {listing(unscaled)} "
            "together; leave that key out, or set model.dtype=float64"
        )
    for column in columns:
        is_quantity = column.role == "feature" and column.kind == "number"
        if is_quantity and (pair := precision.merged_integers(sample.cells[column.name])):
            yield (
                f"{column} holds integers such as {pair[0]} and {pair[1]}, which are too long to be told "
                "apart as quantities; subtract a constant from them, or name the column in input.categorical"
            )


def _is_rounded_label(column: Column, sample: Sample, job: Job) -> bool:
    """Return whether this is the label of a regression, and float32 merges its values as they are."""
    if column.role != "label" or column.kind != "number" or job.model.dtype != "float32":
        return False
    if job.input.classes or job.model.implied_task not in ("auto", "regression"):
        return False
    values = precision.typical_values(column, sample.cells[column.name], sample.first_rows.notation)
    return len(values) > 2 and bool(precision.offset_for(values))


def _sparse_digit_notices(sample: Sample) -> Iterator[str]:
    by_index = sample.first_rows.values_by_index
    telling = {index: sorted(own) for index, own in by_index.items() if len(own) >= _FEWEST_SPARSE_VALUES}
    close = [index for index in sorted(telling) if precision.offset_for(telling[index])]
    if close:
        values = telling[close[0]]
        yield (
            f"the values of index {listing(map(str, close))}, such as {format_number(values[0])} and "
            f"{format_number(values[-1])}, are too close together for a model to tell apart, as LIBSVM "
            "values are never centred; subtract a constant from them, or save the rows as CSV or Parquet"
        )
    if tiny := [str(index) for index in sorted(telling) if precision.are_too_small(telling[index])]:
        yield f"the values of index {listing(tiny)} are too small for float32; change their unit"


def first_version_notices(
    columns: Sequence[Column], sample: Sample, settings: InputSettings
) -> Iterator[str]:
    """Say where `input.reading_version=1` misreads these rows."""
    for column in columns:
        if column.role == "feature" and (fault := _first_version_fault(column, sample, settings)):
            yield f"in {column}, {fault} under input.reading_version=1; train afresh to mend that"


def _first_version_fault(column: Column, sample: Sample, settings: InputSettings) -> str | None:
    cells = sample.cells[column.name]
    if column.kind != "category":
        values = precision.typical_values(column, cells, sample.first_rows.notation)
        return "a float32 model rounds close values together" if precision.offset_for(values) else None
    kept_words = {word.lower() for word in _kept_words(column, sample, settings)}
    first_spellings: dict[str, str] = {}
    for cell in dict.fromkeys(cells):
        if cell.lower() in kept_words:
            return f"the text {quoted(cell)} is taken as missing"
        first = first_spellings.setdefault(normalize_text(cell), cell)
        if fold_text(first) != fold_text(cell):
            return f"{quoted(first)} and {quoted(cell)} are taken as one category"
    return None


def _kept_words(column: Column, sample: Sample, settings: InputSettings) -> tuple[str, ...]:
    """A typed file has nulls of its own, so its text means what it says, unless the user lists words."""
    is_text = column.kind == "category" and sample.is_stored_as_text(column.name)
    if is_text and settings.missing == MISSING_WORDS:
        return MISSING_WORDS
    if column.role != "label":
        return ()
    classes = {name.lower() for name in settings.classes}
    return tuple(word for word in settings.missing if word.lower() in classes)
