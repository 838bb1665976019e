"""A layout says which column of the input plays which role. Only the master decides this."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from guagua_py.config.job import READING_VERSION, ColumnName, InputSettings, Job
from guagua_py.data.cells.numbers_and_missing import Notation
from guagua_py.data.columns import type_inference
from guagua_py.data.columns.cell_rules import first_version_notices, with_cell_rules, with_offset
from guagua_py.data.columns.column import Column, Kind, Role, without_partitions
from guagua_py.data.columns.lookup import ColumnLookup
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.formats.base import Format
from guagua_py.data.formats.sample import Sample, take_sample
from guagua_py.data.rows.where_filter import Condition
from guagua_py.errors import ConfigError, DataError, quoted


@dataclass(frozen=True, eq=False)
class Layout:
    """A layout holds all that a worker needs to know to read the input's rows."""

    columns: tuple[Column, ...]
    notation: Notation
    file_format: Format
    named: bool = True
    """It is False where the files name no columns."""
    row_bytes: float = 1
    passthrough: tuple[str, ...] = ()
    """These columns are passed through as they are written, as `--id` asks."""
    filter_columns: tuple[str, ...] = ()
    """`input.where` looks at these columns."""
    notices: list[str] = field(default_factory=list)
    declared_categories: frozenset[str] = frozenset()
    """`input.categorical` names these columns."""
    reading_version: int = READING_VERSION
    dtype: str = "float32"

    @property
    def is_sparse(self) -> bool:
        """The features are one column of index and value pairs, as in LIBSVM files."""
        return self.file_format.is_sparse

    @cached_property
    def numeric_features(self) -> list[Column]:
        return self._features_of_kind("number", "date")

    @cached_property
    def other_features(self) -> list[Column]:
        return self._features_of_kind("category", "sparse")

    @cached_property
    def stored_columns(self) -> list[Column]:
        """A reader needs these columns from the files."""
        return without_partitions(self._needed_columns)

    @cached_property
    def partition_columns(self) -> list[Column]:
        """A reader needs these columns from the names of the folders."""
        return [column for column in self._needed_columns if column.position is None]

    def rows_in(self, text_bytes: int) -> int:
        """Return about as many rows as that much text holds, as a power of two."""
        rows = int(text_bytes / self.row_bytes)
        return 1 << rows.bit_length()

    def with_role(self, role: str) -> Column | None:
        """Return the first column with a role, such as the label."""
        return next((column for column in self.columns if column.role == role), None)

    def _features_of_kind(self, *kinds: Kind) -> list[Column]:
        return [column for column in self.columns if column.role == "feature" and column.kind in kinds]

    @property
    def _needed_columns(self) -> list[Column]:
        also_needed = self.passthrough + self.filter_columns
        return [column for column in self.columns if column.role != "ignored" or column.name in also_needed]


def training_layout(files: Sequence[InputFile], job: Job, labelled: bool = True) -> Layout:
    """Decide each column's role and kind. Without `labelled`, the column in `input.label` is left out."""
    settings = job.input
    known_names = [settings.label] if isinstance(settings.label, str) else []
    sample = take_sample(files, settings, known_names)
    if labelled and len(sample.columns) < 2:
        raise DataError(
            f"{sample.file_name} seems to have one column, and a label and a feature are needed; "
            "if it has more, set input.separator"
        )
    assigner = _RoleAssigner(sample, job, labelled)
    columns = [assigner.assign(column) for column in sample.columns]
    feature_positions = [column.position for column in columns if column.role == "feature"]
    if not feature_positions:
        raise ConfigError("no column is left as a feature; check input.ignore and input.features")
    if sample.first_rows.format.is_sparse and feature_positions != [1]:
        raise ConfigError(
            "LIBSVM lines have a label and one list of features; leave input.label and input.features unset"
        )
    layout = build_layout(sample, columns, settings, passthrough=())
    if settings.reading_version > 1:
        columns = [_with_rules_of_training(column, sample, job) for column in layout.columns]
        layout = replace(layout, columns=tuple(columns))
    else:
        layout.notices.extend(first_version_notices(layout.columns, sample, settings))
    return replace(layout, declared_categories=frozenset(assigner.categorical), dtype=job.model.dtype)


def _with_rules_of_training(column: Column, sample: Sample, job: Job) -> Column:
    if column.role in ("ignored", "weight"):
        return column
    if not sample.first_rows.all_numeric:
        column = with_cell_rules(column, sample, job.input)
    if column.role == "feature" and column.kind in ("number", "date") and job.model.dtype == "float32":
        column = with_offset(column, sample)
    return column


def build_layout(
    sample: Sample, columns: Sequence[Column], settings: InputSettings, passthrough: Iterable[ColumnName]
) -> Layout:
    """Complete columns that have their roles: find those that a filter or `--id` needs, and date orders."""
    lookup = ColumnLookup(sample, columns)
    names_in_filter = Condition(settings.where).columns if settings.where else []
    filter_columns = {lookup.one(name, "input.where") for name in names_in_filter}
    completed = []
    for column in columns:
        if column.kind == "date" or column.name in filter_columns:
            cells = sample.cells[column.name]
            column = type_inference.with_date_order(column, cells, settings.date_order, sample.file_name)
        if column.role == "ignored" and column.name in filter_columns and settings.reading_version > 1:
            column = with_cell_rules(column, sample, settings)
        completed.append(column)
    first_rows = sample.first_rows
    return Layout(
        tuple(completed),
        replace(first_rows.notation, rounds_integers=settings.reading_version == 1),
        first_rows.format,
        named=first_rows.named,
        row_bytes=first_rows.row_bytes,
        passthrough=tuple(lookup.one(name, "--id") for name in passthrough),
        filter_columns=tuple(sorted(filter_columns)),
        notices=first_rows.notices,
        reading_version=settings.reading_version,
    )


class _RoleAssigner:
    """It gives each column of a sample its role and kind, from the settings and the column's first cells."""

    def __init__(self, sample: Sample, job: Job, labelled: bool) -> None:
        self._sample = sample
        self._first_rows = sample.first_rows
        self._job = job
        self._labelled = labelled
        lookup = ColumnLookup(sample, sample.columns)
        self._special_roles = _special_roles(lookup, job.input, labelled)
        self._ignored = lookup.many(job.input.ignore, "input.ignore")
        self._chosen = lookup.many(job.input.features, "input.features")
        self.categorical = lookup.many(job.input.categorical, "input.categorical")

    def assign(self, column: Column) -> Column:
        if role := self._special_roles.get(column.name):
            is_numeric = role == "weight" or (role == "label" and self._has_numeric_labels(column))
            return replace(column, role=role, kind="number" if is_numeric else "category")
        if self._is_left_out(column):
            return column
        if kind := self._declared_kind(column):
            return replace(column, role="feature", kind=kind)
        if self._looks_like_an_id(column):
            return replace(column, note="it looks like an id; name it in input.features to keep it")
        feature = replace(column, role="feature")
        cells = self._sample.cells[column.name]
        return type_inference.with_kind(feature, cells, self._first_rows.notation, self._sample.file_name)

    def _has_numeric_labels(self, column: Column) -> bool:
        """Return whether a word among the labels would be a bad row, rather than a class."""
        if self._first_rows.all_numeric:
            return True
        if self._job.model.task == "multiclass" or self._job.input.label_map:
            return False
        cells = self._sample.cells[column.name]
        notation = self._first_rows.notation
        if self._job.input.reading_version > 1 and not all(map(notation.is_number, self._job.input.classes)):
            return False
        distinct_numbers = {cell for cell in cells if notation.is_number(cell)}
        return len(distinct_numbers) >= 2 and notation.holds_numbers(cells)

    def _is_left_out(self, column: Column) -> bool:
        if column.name in self._ignored:
            return True
        is_sparse_label = self._first_rows.format.is_sparse and column.position == 0
        if is_sparse_label and not self._labelled:
            return True
        if self._chosen:
            return column.name not in self._chosen
        return column.position is None  # a partition column is a feature only on request

    def _declared_kind(self, column: Column) -> Kind | None:
        """Return the kind that the format or a setting fixes, if any does."""
        if self._first_rows.format.is_sparse:
            return "sparse"
        if column.name in self.categorical:
            return "category"
        if self._first_rows.all_numeric:
            return "number"
        return None

    def _looks_like_an_id(self, column: Column) -> bool:
        if column.name in self._chosen or len(self._sample.columns) <= 2:
            return False
        if column.position == 0 and self._first_rows.starts_with_index:
            return True
        if column.name.startswith("__index_level_"):  # pandas gives its index this name in Parquet
            return True
        return type_inference.is_row_id(column.name, self._sample.cells[column.name])


def _special_roles(lookup: ColumnLookup, settings: InputSettings, labelled: bool) -> dict[str, Role]:
    """Return the roles of the label, the weight and the key, by the names of their columns."""
    requests: list[tuple[Role, str, ColumnName | None]] = []
    if labelled:
        requests.append(("label", "input.label", settings.label or 0))
    else:
        requests.append(("ignored", "input.label", settings.label))
    requests.append(("weight", "input.weight", settings.weight))
    requests.append(("key", "input.split_by", settings.split_by))

    roles: dict[str, Role] = {}
    for role, key, requested in requests:
        if requested is None:
            continue
        name = lookup.one(requested, key)
        if name in roles:
            raise ConfigError(f"{key} names {quoted(name)}, which is already the {roles[name]}")
        roles[name] = role
    return roles
