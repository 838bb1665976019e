"""A column may have another role than the user expects. These notices say so, and change nothing."""

import re
from collections.abc import Iterator, Sequence

from guagua_py.config.job import InputSettings
from guagua_py.data.columns.column import Column
from guagua_py.data.columns.lookup import ColumnLookup
from guagua_py.data.formats.sample import Sample
from guagua_py.data.rows.held_out_filters import held_out_filters
from guagua_py.errors import listing, quoted

_ID_WORDS = {"account", "acct", "code", "id", "key", "nbr", "no", "nr", "number", "phone", "ref", "serial"}
_TIME_WORDS = {"at", "date", "epoch", "ms", "seconds", "time", "timestamp", "ts"}
_WEIGHT_WORDS = {"w", "weight", "weights", "wgt", "wt"}
_KEYS_BY_ROLE = {"weight": "input.weight", "exposure": "input.exposure", "key": "input.split_by"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_DIGITS = re.compile(r"[0-9]+")
_ROWS_TO_TELL_AN_ID = 50
_DIGITS_OF_AN_ID = 7


def role_notices(columns: Sequence[Column], sample: Sample, settings: InputSettings) -> Iterator[str]:
    lookup = ColumnLookup(sample, sample.columns)
    chosen = lookup.many(settings.features, "input.features")
    ignored = lookup.many(settings.ignore, "input.ignore")
    for column in columns:
        if column.name in ignored or column.role not in _KEYS_BY_ROLE:
            continue
        may_be_meant = column.role == "weight" and not chosen and _WEIGHT_WORDS.isdisjoint(_words(column))
        if column.name in chosen or may_be_meant:
            key = _KEYS_BY_ROLE[column.role]
            yield f"{column} is {key}, so it is not a feature; to have it as both, add a copy of the column"
    ids = [name for name, may_be in id_candidates(columns, sample, settings).items() if may_be]
    if ids:
        yield (
            f"a whole number that differs in each of the first rows may be an id, but is taken as a feature: "
            f"{listing(map(quoted, ids), 4)}; input.ignore leaves it out"
        )


def id_candidates(columns: Sequence[Column], sample: Sample, settings: InputSettings) -> dict[str, bool]:
    """Return, for each numeric feature that no setting names, whether the first rows look like an id's."""
    if settings.features:
        return {}
    numbers = [column for column in columns if column.role == "feature" and column.kind == "number"]
    declared = ColumnLookup(sample, sample.columns).many(settings.continuous, "input.continuous")
    undeclared = [column for column in numbers if column.name not in declared]
    return {column.name: _may_be_an_id(column, sample.cells[column.name]) for column in undeclared}


def torn_group_notices(group: Column | None, settings: InputSettings) -> Iterator[str]:
    """A held-out filter keeps the groups of `input.split_by` whole only if it looks at nothing else."""
    if group is None:
        return
    for held_out in held_out_filters(settings):
        if set(held_out.condition(settings.reading_version).columns) != {group.name.lower()}:
            yield (
                f"{held_out.key} goes row by row, so one {quoted(group.name)} may have rows both in training "
                "and held out; input.split_by keeps groups together only in a random split"
            )


def _may_be_an_id(column: Column, cells: Sequence[str]) -> bool:
    """Amounts and times may all differ too, so an id must also be named like one or have a fixed length."""
    if len(cells) < _ROWS_TO_TELL_AN_ID or not all(map(_DIGITS.fullmatch, cells)):
        return False
    if len(set(cells)) < len(cells):
        return False
    if is_named_like_an_id(column):
        return True
    lengths = set(map(len, cells))
    return len(lengths) == 1 and min(lengths) >= _DIGITS_OF_AN_ID and not is_named_like_a_time(column)


def is_named_like_an_id(column: Column) -> bool:
    return not _ID_WORDS.isdisjoint(_words(column)[-1:])


def is_named_like_a_time(column: Column) -> bool:
    return not _TIME_WORDS.isdisjoint(_words(column))


def _words(column: Column) -> list[str]:
    return [word.lower() for word in _WORD.findall(column.name)]
