"""Which column of the input plays which role. Only the master decides this."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from guagua_py.config.job import ColumnName, Input
from guagua_py.data.dialect import Dialect, Sample, sniff
from guagua_py.data.files import InputFile
from guagua_py.errors import ConfigError, DataError, listing, quoted, suggestion

Role = Literal["feature", "label", "ignored"]


@dataclass(frozen=True)
class Column:
    name: str
    position: int
    role: Role

    def __str__(self) -> str:
        return f"column {self.position}" + (
            "" if self.name == _unnamed(self.position) else f" ({quoted(self.name)})"
        )


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    columns: tuple[Column, ...]
    row_bytes: float
    notices: list[str] = field(default_factory=list)

    @property
    def features(self) -> list[Column]:
        return [column for column in self.columns if column.role == "feature"]

    @property
    def label(self) -> Column | None:
        return next((column for column in self.columns if column.role == "label"), None)


def training_layout(files: Sequence[InputFile], settings: Input) -> Layout:
    sample = sniff(files, settings, [settings.label] if isinstance(settings.label, str) else [])
    dialect = sample.dialect
    if dialect.width < 2:
        raise DataError(
            f"{sample.file.uri} seems to have one column, and a label and a feature are needed; "
            "if it has more, set input.separator"
        )
    names = column_names(dialect.header or [""] * dialect.width)
    label = _position(settings.label, "input.label", names, sample)
    ignored = {_position(column, "input.ignore", names, sample) for column in settings.ignore}
    if label in ignored:
        raise ConfigError(f"input.ignore names the label, {names[label]}")
    notices = list(sample.notices)
    if dialect.header and not dialect.header[0] and 0 not in {label, *ignored}:
        ignored.add(0)
        notices.append("column 0 has no name, so it is taken for row numbers and left out")
    columns = tuple(
        Column(
            name, position, "label" if position == label else "ignored" if position in ignored else "feature"
        )
        for position, name in enumerate(names)
    )
    layout = Layout(dialect, columns, sample.row_bytes, notices)
    _check_features(layout, sample)
    return layout


def scoring_layout(
    files: Sequence[InputFile], settings: Input, trained: Sequence[Column], named: bool
) -> Layout:
    """A model's features in its own order, found in other files."""
    sample = sniff(files, settings, [column.name for column in trained] if named else [])
    header = sample.dialect.header
    try:
        features = match_columns(
            trained, column_names(header) if header and named else None, sample.dialect.width
        )
    except ValueError as error:
        raise DataError(f"{sample.file.uri} {error}") from None
    return Layout(sample.dialect, tuple(features), sample.row_bytes, sample.notices)


def match_columns(trained: Sequence[Column], names: Sequence[str] | None, width: int) -> list[Column]:
    """The features' positions: by name where there are names, else by counting, with or without the label."""
    features = [column for column in trained if column.role == "feature"]
    if names is not None:
        positions = {name.lower(): position for position, name in enumerate(names)}
        if absent := [quoted(column.name) for column in features if column.name.lower() not in positions]:
            raise ValueError(f"lacks the column {listing(absent)}; it has {listing(map(quoted, names))}")
        return [replace(column, position=positions[column.name.lower()]) for column in features]
    unlabelled = [column for column in trained if column.role != "label"]
    for columns in (trained, unlabelled, features):
        if len(columns) == width:
            return [
                replace(column, position=n) for n, column in enumerate(columns) if column.role == "feature"
            ]
    raise ValueError(
        f"has {width} columns, but the model reads {len(unlabelled)}, or {len(trained)} with the label"
    )


def column_names(header: Sequence[str]) -> list[str]:
    """A name for every column, distinct in any letter case."""
    names: dict[str, str] = {}
    for position, cell in enumerate(header):
        name = cell or _unnamed(position)
        while name.lower() in names:
            name += f".{position}"
        names[name.lower()] = name
    return list(names.values())


def _unnamed(position: int) -> str:
    return f"column_{position}"


def _position(column: ColumnName, key: str, names: list[str], sample: Sample) -> int:
    if isinstance(column, int) and -len(names) <= column < len(names):
        return column % len(names)
    lowered = [name.lower() for name in names]
    if str(column).lower() in lowered:
        return lowered.index(str(column).lower())
    if isinstance(column, int):
        raise ConfigError(f"{key} is {column}, but {sample.file.uri} has columns 0 to {len(names) - 1}")
    if sample.dialect.header is None:
        raise ConfigError(
            f"{key} is {quoted(column)}, but no header was found in {sample.file.uri}; "
            "give the column's number from 0, or set input.header to true or to a header file"
        )
    advice = suggestion(column, names) or f"; it has {listing(map(quoted, names))}"
    raise ConfigError(f"{key}: {sample.file.uri} has no column {quoted(column)}{advice}")


def _check_features(layout: Layout, sample: Sample) -> None:
    if not layout.features:
        raise ConfigError("input.ignore leaves no feature to learn from")
    notation = layout.dialect.notation
    for column in layout.features:
        cells = [row[column.position] for row in sample.rows]
        if not notation.holds_numbers(cells[:100]) and not notation.holds_numbers(cells):
            word = next(filter(notation.is_word, cells))
            raise DataError(
                f"{sample.file.uri}: {column} holds text such as {quoted(word)}, "
                "and features must be numbers; leave it out with input.ignore, or name it in input.label"
            )
