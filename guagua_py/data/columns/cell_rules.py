"""Beyond its kind, a column has rules for its cells: an offset, a word for true, and words that are values.

Training decides them from the first rows, and the model keeps them. `input.reading_version=1` has none.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from guagua_py.config.job import MISSING_WORDS, InputSettings
from guagua_py.data.cells.booleans import true_word_of
from guagua_py.data.cells.text import fold_text, normalize_text
from guagua_py.data.columns import precision
from guagua_py.data.columns.column import Column
from guagua_py.data.formats.sample import Sample
from guagua_py.errors import listing, quoted


def with_cell_rules(column: Column, sample: Sample, settings: InputSettings) -> Column:
    """Return the column with its word for true, and with the words for a missing value that it keeps."""
    cells = sample.cells[column.name]
    kept_words = _kept_words(column, sample, settings)
    if column.role == "label":
        cells = settings.classes or [settings.label_map.get(cell, cell) for cell in cells]
    notation = sample.first_rows.notation
    present = [cell for cell in dict.fromkeys(cells) if not notation.is_missing(cell)]
    return replace(column, true_word=true_word_of(present), kept_words=kept_words)


def with_offset(column: Column, sample: Sample) -> Column:
    """Return a numeric feature with the offset that float32 needs, or say that no offset is enough."""
    values = precision.typical_values(column, sample.cells[column.name], sample.first_rows.notation)
    if precision.are_too_small(values):
        sample.first_rows.notices.append(
            f"{column} holds numbers such as {values[-1]:.3g}, which are too small for float32; "
            "set model.dtype=float64, or change their unit"
        )
        return column
    return replace(column, offset=precision.offset_for(values))


def digit_notices(columns: Sequence[Column], sample: Sample, settings: InputSettings) -> Iterator[str]:
    """Name the features that lose telling digits, although they have an offset where that can help."""
    unscaled = [quoted(column.name) for column in columns if column.offset and not settings.standardize]
    if unscaled:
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
