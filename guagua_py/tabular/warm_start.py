"""A model's weights mean something only with its own encoding, so a warm start takes that over."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from guagua_py.config.job import Job
from guagua_py.data.columns.column import Column
from guagua_py.data.columns.layout import Layout
from guagua_py.data.table.label_counts import (
    LabelCounts,
)
from guagua_py.data.table.schema import Schema
from guagua_py.data.table.task import Task, class_named, refuse_unseen
from guagua_py.errors import ConfigError, DataError, listing, quoted
from guagua_py.tabular.selection.dropping import DROPPED


def check_inherited_keys(earlier: Schema, job: Job) -> None:
    """A key for the encoding may be left out, or repeat what the earlier model has."""
    numbers = earlier.numbers[0]["kind"] if earlier.numbers else "zscore"
    is_same = {
        "input.numbers": job.input.numbers == numbers or not earlier.mean,
        "input.categories": bool(earlier.one_hot_counts) or not earlier.categories,
        "input.special": _codes(job.input.special, earlier) == _codes(earlier.special_values, earlier),
    }
    for key in job.changed_by_hand(*is_same):
        if not is_same[key]:
            raise ConfigError(f"{key} is not as in model.init, whose encoding this job keeps; leave it out")


def _codes(special: Mapping[str, Sequence[float]], earlier: Schema) -> set[tuple[str, float]]:
    left_out = {column.name.lower() for column in earlier.columns if column.note}
    pairs = {(name.lower(), code) for name, codes in special.items() for code in codes}
    return {(name, code) for name, code in pairs if name not in left_out}


def inherited_layout(earlier: Schema, layout: Layout) -> Layout:
    """Return the layout with codes, truth values and missing words read as the earlier model read them."""
    _check_exposure(earlier, layout)
    by_name = {column.name.lower(): column for column in earlier.columns}
    columns = []
    codes = set(layout.declared_categories)
    for column in layout.columns:
        before = by_name.get(column.name.lower())
        if before and before.note == DROPPED and column.role == "feature":
            column = replace(column, role="ignored", note=DROPPED)
        elif before and before.role == column.role:
            if before.true_word and column.true_word:
                column = replace(column, kind=before.kind, true_word=before.true_word)
            if before.kind == "category" and column.kind == "number" and column.role == "feature":
                column = replace(column, kind="category", offset=0.0)  # these rows may not show it is codes
                codes.add(column.name)
            column = replace(column, kept_words=before.kept_words)
        columns.append(column)
    return replace(layout, columns=tuple(columns), declared_categories=frozenset(codes))


def inherited_task(earlier: Schema, label_counts: LabelCounts, job: Job) -> Task:
    task = Task(earlier.task, earlier.classes)
    if job.model.task not in ("auto", task.name):
        raise ConfigError(f"model.task is {job.model.task}, but model.init is a {task.name} model")
    positive = job.input.positive
    if positive and class_named(positive, "input.positive", task.classes) != 1:
        raise ConfigError(
            f"input.positive is {quoted(positive)}, but model.init scores {quoted(task.classes[1])}"
        )
    try:
        refuse_unseen(label_counts, task)
    except DataError as error:
        raise DataError(f"{error} (training is that of model.init)") from None
    return task


def inherited_schema(earlier: Schema, layout: Layout, surveyed: Sequence[Column], job: Job) -> Schema:
    """Return the earlier encoding, on this input's columns."""
    wanted = _features_by_name(earlier.columns)
    found = _features_by_name(layout.columns)
    if not (earlier.named and layout.named) and len(wanted) == len(found):  # without names, go by order
        wanted = dict(zip(found, wanted.values(), strict=True))
    _check_features(wanted, found, _features_by_name(surveyed))
    # The earlier model's features stay, even where these rows alone would leave one out.
    kept = {name: found[name] for name in wanted}
    return replace(
        earlier,
        columns=[kept.get(column.name.lower(), column) for column in surveyed],
        named=layout.named,
        missing_words=list(job.input.missing),
        label_map=job.input.label_map,
        gaps=job.input.gaps,
        text_encoding=job.input.encoding,
        reference={},
    )


def _check_exposure(earlier: Schema, layout: Layout) -> None:
    has_exposure = layout.with_role("exposure") is not None
    if earlier.exposure and not has_exposure:
        raise ConfigError(f"model.init has the exposure {quoted(earlier.exposure.name)}; set input.exposure")
    if has_exposure and not earlier.exposure:
        raise ConfigError("model.init was trained without an exposure; leave input.exposure out")


def _features_by_name(columns: Sequence[Column]) -> dict[str, Column]:
    return {column.name.lower(): column for column in columns if column.role == "feature"}


def _check_features(wanted: dict[str, Column], found: dict[str, Column], useful: dict[str, Column]) -> None:
    absent = [quoted(column.name) for name, column in wanted.items() if name not in found]
    if absent:
        raise ConfigError(
            f"model.init has the features {listing(absent)}, which this input lacks or leaves out"
        )
    new = [quoted(column.name) for name, column in useful.items() if name not in wanted]
    if new:
        raise ConfigError(f"model.init has no weights for {listing(new)}; leave them out with input.ignore")
    for name, column in wanted.items():
        if found[name].kind != column.kind:
            raise ConfigError(
                f"{found[name]} is read as a {found[name].kind}, but model.init has it as a {column.kind}; "
                "see input.categorical"
            )
    if [name for name in found if name in wanted] != list(wanted):
        order = listing(quoted(column.name) for column in wanted.values())
        raise ConfigError(f"model.init has its features in another order than this input: {order}")
