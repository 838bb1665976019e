"""The label column: its values in each shard, and the task and classes that they imply."""

import logging
import shlex
import unicodedata
from dataclasses import asdict, dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow.compute as pc

from guagua_py.arrays import Array
from guagua_py.config.job import Job
from guagua_py.data.cells.text import Notation, fold, spell
from guagua_py.data.columns.column import Column
from guagua_py.data.files.lines import Place
from guagua_py.data.rows.batch import Batch
from guagua_py.errors import ConfigError, DataError, listing, quoted

MAX_CLASSES = 1000
_FEW_INTEGERS = 20

log = logging.getLogger(__name__)

Census: TypeAlias = dict[str, dict[str, Any]]
"""Under `words` and `numbers`, up to MAX_CLASSES + 1 labels each, with their rows and first place."""


def empty_census() -> Census:
    return {"words": {}, "numbers": {}}


class ShardLabels:
    """Reads one shard's labels into two arrays: the number (or NaN), and the word's code (or -1)."""

    def __init__(self, column: Column, notation: Notation) -> None:
        self._column, self._notation = column, notation
        self.census: Census = empty_census()
        self.codes: dict[str, int] = {}

    def read(self, batch: Batch) -> tuple[Array, Array]:
        encoded = pc.dictionary_encode(batch.labels)
        cells, which = encoded.dictionary, encoded.indices.to_numpy()
        numbers = self._notation.numbers(cells, np.float64) + 0.0
        # A dictionary numbers its values as they first come.
        counts, first_rows = (
            np.bincount(which),
            np.maximum.accumulate(which).searchsorted(np.arange(len(cells))),
        )
        codes = np.full(len(cells), -1, np.int32)
        is_word = np.isnan(numbers)
        for n in np.flatnonzero(is_word):
            word = unicodedata.normalize("NFKC", cells[n].as_py())
            codes[n] = self.codes.setdefault(word, len(self.codes))
            self._count("words", word, counts[n], batch, first_rows[n])
            if len(self.codes) > MAX_CLASSES:
                raise _too_many(self._column)
        for n in np.flatnonzero(~is_word):
            if len(self.census["numbers"]) > MAX_CLASSES:
                break
            self._count("numbers", spell(float(numbers[n])), counts[n], batch, first_rows[n])
        return numbers[which], codes[which]

    def class_numbers(self, numbers: Array, codes: Array, classes: list[str]) -> Array:
        """-1 for a label that is none of the classes."""
        index = {name: n for n, name in enumerate(classes)}
        distinct = np.unique(numbers)
        which = distinct.searchsorted(numbers)
        by_number = np.array([index.get(spell(number), -1) for number in distinct.tolist()])
        by_code = np.array([*(index.get(word, -1) for word in self.codes), -1])
        return np.where(codes < 0, by_number[which], by_code[codes])

    def _count(self, kind: str, name: str, rows: int, batch: Batch, first_row: int) -> None:
        if name not in self.census[kind]:
            self.census[kind][name] = {"rows": 0, "place": asdict(batch.place(first_row))}
        self.census[kind][name]["rows"] += int(rows)


def merge_census(left: Census, right: Census) -> Census:
    for kind, labels in right.items():
        for name, entry in labels.items():
            if name in left[kind]:
                left[kind][name]["rows"] += entry["rows"]
            elif len(left[kind]) <= MAX_CLASSES:
                left[kind][name] = entry
    return left


@dataclass(frozen=True)
class Task:
    name: str
    classes: list[str]
    """In the order of their numbers; with two, the positive one is last."""


def decide_task(census: Census, column: Column, job: Job, only_classes: bool = False) -> Task:
    words, numbers = census["words"], census["numbers"]
    classes = sorted(numbers, key=float) + sorted(words, key=lambda word: (word.lower(), word))
    task = job.model.task
    if declared := list(job.input.classes):
        for name, entry in (words | numbers).items():
            if name not in declared:
                raise DataError(
                    f"{_place(entry)}: the label {quoted(name)} in {column} is not among "
                    f"{listing(declared)}; correct it, or rename it with input.label_map"
                )
        if task == "regression" or len(declared) < 2 or (task == "binary" and len(declared) > 2):
            raise ConfigError(
                f"input.classes has {len(declared)} labels, which does not fit model.task={task}"
            )
        task = task if task != "auto" else "binary" if len(declared) == 2 else "multiclass"
        return Task(
            task, _with_positive_last(declared, job.input.positive, task) if job.input.positive else declared
        )
    if len(classes) == 1 and task != "regression":
        raise DataError(f"every row has the label {quoted(classes[0])} in {column}; check input.label")
    if task != "multiclass":
        _refuse_respellings(words, column)
    if task == "auto":
        task = "binary" if len(classes) == 2 else "multiclass" if words else "regression"
        if task == "multiclass" and numbers:
            raise _stray(
                min(words, numbers, key=lambda labels: sum(each["rows"] for each in labels.values())), column
            )
        if task == "regression" and only_classes:
            if not all(float(name).is_integer() for name in classes):
                raise DataError(
                    f"{column} holds fractions, not classes; use program=linear, or check input.label"
                )
            task = "multiclass"
        if (
            task == "regression"
            and len(classes) <= _FEW_INTEGERS
            and all(float(n).is_integer() for n in classes)
        ):
            log.warning(
                f"{column} holds {len(classes)} whole numbers ({listing(classes)}), and is taken as a "
                "quantity; for classes, set model.task=multiclass"
            )
    if task == "regression" and words:
        raise _stray(words, column)
    if task != "regression" and len(classes) > MAX_CLASSES:
        raise _too_many(column)
    if task == "binary" and len(classes) > 2:
        rarest, entry = min((words | numbers).items(), key=lambda item: item[1]["rows"])
        raise DataError(
            f"{_place(entry)}: model.task is binary, but {column} holds {listing(map(quoted, classes))}; "
            f"the rarest, {quoted(rarest)}, is first seen here; merge labels with input.label_map"
        )
    if job.input.positive is not None:
        classes = _with_positive_last(classes, job.input.positive, task)
    if task == "multiclass":
        _mention_lone_labels(words | numbers)
    return Task(task, [] if task == "regression" else classes)


def refuse_unseen(census: Census, task: Task) -> None:
    """Test rows can be judged only on labels that the model knows."""
    known = {_loosely(name): name for name in task.classes}
    for name, entry in (census["words"] | (census["numbers"] if task.classes else {})).items():
        if name not in task.classes:
            near = known.get(_loosely(name))
            if near is None:
                had = listing(map(quoted, task.classes)) or "numbers"
                advice = f"training had {had}; use input.label_map or input.where"
            else:
                how = "a final dot" if name.rstrip(".") == near.rstrip(".") else "its letter case"
                mapping = ",".join(
                    f"{word}:{known[_loosely(word)]}"
                    for word in census["words"]
                    if known.get(_loosely(word), word) != word
                )
                setting = shlex.quote(f"input.label_map={mapping}")
                advice = f"it differs from {quoted(near)} in {how}; set {setting}"
            raise DataError(f"{_place(entry)}: the label {quoted(name)} was never seen in training: {advice}")


def class_named(name: str, key: str, classes: list[str]) -> int:
    """The number of the class that a setting names."""
    for matches in ([each == name for each in classes], [fold(each) == fold(name) for each in classes]):
        if any(matches):
            return matches.index(True)
    raise ConfigError(f"{key} names {quoted(name)}, but the labels are {listing(map(quoted, classes))}")


def describe(census: Census) -> str:
    labels = census["words"] | census["numbers"]
    if len(census["numbers"]) > _FEW_INTEGERS:
        return "many numbers"
    rows = sum(entry["rows"] for entry in labels.values())
    common = sorted(labels, key=lambda name: -labels[name]["rows"])
    return listing((f"{quoted(name, 24)} {labels[name]['rows'] / rows:.0%}" for name in common), 4)


def _loosely(label: str) -> str:
    return label.lower().rstrip(".")


def _with_positive_last(classes: list[str], positive: str, task: str) -> list[str]:
    if task != "binary":
        raise ConfigError(
            f"input.positive is for two labels, but the task is {task}, with {listing(classes)}"
        )
    at = class_named(positive, "input.positive", classes)
    return [classes[1 - at], classes[at]]


def _refuse_respellings(words: dict[str, Any], column: Column) -> None:
    seen: dict[str, str] = {}
    for word in sorted(words, key=lambda word: -words[word]["rows"]):
        if (usual := seen.setdefault(_loosely(word), word)) != word:
            raise DataError(
                f"{_place(words[word])}: {column} has both {quoted(word)} and {quoted(usual)}; "
                "merge them with input.label_map, or keep them apart with model.task=multiclass"
            )


def _mention_lone_labels(labels: dict[str, Any]) -> None:
    for name, entry in [(name, entry) for name, entry in labels.items() if entry["rows"] == 1][:3]:
        log.warning(
            f"{_place(entry)}: no other row has the label {quoted(name)}; "
            "if it is a slip, use input.label_map, and if a header, input.header=true"
        )


def _stray(labels: dict[str, Any], column: Column) -> DataError:
    name, entry = next(iter(labels.items()))
    return DataError(
        f"{_place(entry)}: the label {quoted(name)} in {column} is of another kind than the task or "
        "the other labels; correct it, rename it with input.label_map, or set model.task=multiclass"
    )


def _too_many(column: Column) -> DataError:
    return DataError(f"the label, {column}, has more than {MAX_CLASSES:,} classes; check input.label")


def _place(entry: dict[str, Any]) -> Place:
    return Place.from_value(entry["place"])
