"""Which column of the input plays which role. Only the master decides this."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from guagua_py.config.job import ColumnName, InputSettings, Job
from guagua_py.data.cells.text import Notation
from guagua_py.data.columns import type_inference
from guagua_py.data.columns.column import Column, Role
from guagua_py.data.columns.lookup import ColumnLookup
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.formats.delimited.dialect import Dialect
from guagua_py.data.formats.first_rows import Sample, take_sample
from guagua_py.data.rows.where_filter import Condition
from guagua_py.errors import ConfigError, DataError, quoted


@dataclass(frozen=True, eq=False)
class Layout:
    columns: tuple[Column, ...]
    notation: Notation
    format: str = "memory"
    named: bool = True
    dialect: Dialect | None = None
    row_bytes: float = 1
    carried: tuple[str, ...] = ()
    """Columns to pass through as they are written."""
    tested: tuple[str, ...] = ()
    """Columns that `input.where` looks at."""
    notices: list[str] = field(default_factory=list)
    declared_categories: frozenset[str] = frozenset()

    @property
    def is_sparse(self) -> bool:
        """The features are one column of index and value pairs, as in LIBSVM files."""
        return self.format == "libsvm"

    @cached_property
    def numeric_features(self) -> list[Column]:
        return [each for each in self.columns if each.role == "feature" and each.kind in ("number", "date")]

    @cached_property
    def other_features(self) -> list[Column]:
        return [
            each for each in self.columns if each.role == "feature" and each.kind in ("category", "sparse")
        ]

    @cached_property
    def needed(self) -> list[Column]:
        return [
            each for each in self.columns if each.role != "ignored" or each.name in self.carried + self.tested
        ]

    @cached_property
    def stored(self) -> list[Column]:
        """The needed columns that are in the files, and not in the folders' names."""
        return [column for column in self.needed if column.position is not None]

    def rows_in(self, text_bytes: int) -> int:
        """About as many as that much text holds, as a power of two."""
        return 1 << int(text_bytes / self.row_bytes).bit_length()

    def with_role(self, role: str) -> Column | None:
        return next((column for column in self.columns if column.role == role), None)


def training_layout(files: Sequence[InputFile], job: Job, labelled: bool = True) -> Layout:
    """Without `labelled`, a column that `input.label` names is left out."""
    settings = job.input
    sample = take_sample(files, settings, [settings.label] if isinstance(settings.label, str) else [])
    if labelled and len(sample.columns) < 2:
        raise DataError(
            f"{sample.file.uri} seems to have one column, and a label and a feature are needed; "
            "if it has more, set input.separator"
        )
    finder = ColumnLookup(sample, sample.columns)
    roles: dict[str, Role] = {}
    special: list[tuple[Role, str, ColumnName | None]] = [
        ("label", "input.label", settings.label or 0)
        if labelled
        else ("ignored", "input.label", settings.label),
        ("weight", "input.weight", settings.weight),
        ("key", "input.split_by", settings.split_by),
    ]
    for role, key, name in special:
        if name is not None and roles.setdefault(taken := finder.one(name, key), role) != role:
            raise ConfigError(f"{key} names {quoted(taken)}, which is already the {roles[taken]}")
    ignored = finder.many(settings.ignore, "input.ignore")
    chosen = finder.many(settings.features, "input.features")
    categorical = finder.many(settings.categorical, "input.categorical")

    columns, is_fixed = [], bool(sample.dialect and sample.dialect.is_fixed)
    for column in sample.columns:
        cells = sample.cells[column.name]
        if column.name in roles:
            column = replace(
                column,
                role=roles[column.name],
                kind="number" if roles[column.name] == "weight" else "category",
            )
            if column.role == "label" and (is_fixed or _has_numeric_labels(cells, sample.notation, job)):
                column = replace(column, kind="number")
        elif (
            column.name in ignored
            or (column.name not in chosen if chosen else column.position is None)
            or (sample.format == "libsvm" and column.position == 0 and not labelled)
        ):
            pass
        elif sample.format == "libsvm" or column.name in categorical:
            column = replace(
                column, role="feature", kind="sparse" if sample.format == "libsvm" else "category"
            )
        elif is_fixed:
            column = replace(column, role="feature", kind="number")
        elif column.name not in chosen and len(sample.columns) > 2 and _is_row_number(column, sample):
            column = replace(column, note="it looks like an id; name it in input.features to keep it")
        else:
            column = type_inference.with_kind(
                replace(column, role="feature"), cells, sample.notation, sample.file.uri
            )
        columns.append(column)
    features = [column for column in columns if column.role == "feature"]
    if not features:
        raise ConfigError("no column is left as a feature; check input.ignore and input.features")
    if sample.format == "libsvm" and [column.position for column in features] != [1]:
        raise ConfigError(
            "LIBSVM lines have a label and one list of features; leave input.label and input.features unset"
        )
    return replace(
        completed_layout(sample, columns, settings, ()), declared_categories=frozenset(categorical)
    )


def completed_layout(
    sample: Sample, columns: list[Column], settings: InputSettings, carried: Iterable[ColumnName]
) -> Layout:
    finder = ColumnLookup(sample, columns)
    tested = (
        {finder.one(name, "input.where") for name in Condition(settings.where).columns}
        if settings.where
        else set()
    )
    for n, column in enumerate(columns):
        if column.kind == "date" or column.name in tested:
            columns[n] = type_inference.with_date_order(
                column, sample.cells[column.name], settings.date_order, sample.file.uri
            )
    kept = tuple(finder.one(name, "--id") for name in carried)
    facts = (sample.notation, sample.format, sample.named, sample.dialect, sample.row_bytes)
    return Layout(tuple(columns), *facts, kept, tuple(sorted(tested)), sample.notices)


def _has_numeric_labels(cells: Sequence[str], notation: Notation, job: Job) -> bool:
    """Then a word among them is a bad row, rather than a class."""
    if job.model.task == "multiclass" or job.input.label_map:
        return False
    numbers = {cell for cell in cells if notation.is_number(cell)}
    return len(numbers) >= 2 and notation.holds_numbers(cells)


def _is_row_number(column: Column, sample: Sample) -> bool:
    header = sample.dialect.header if sample.dialect else None
    is_frame_index = bool(column.position == 0 and header and not header[0]) or column.name.startswith(
        "__index_level_"
    )
    return is_frame_index or type_inference.numbers_rows(column.name, sample.cells[column.name])
