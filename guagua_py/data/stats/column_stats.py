"""Measures the feature columns over the training rows, and decides from that how each is encoded."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from guagua_py.arrays import Array
from guagua_py.config.job import InputSettings
from guagua_py.data.cells.dates import spell_date
from guagua_py.data.columns.column import Column
from guagua_py.data.columns.layout import Layout
from guagua_py.data.columns.type_inference import unknown_gap_word
from guagua_py.data.formats.libsvm import sparse_parts
from guagua_py.data.rows.batch import Features
from guagua_py.data.stats import categories, moments
from guagua_py.errors import DataError, quoted

Measures: TypeAlias = dict[str, Any]

_TABLE_PER_VALUE = 16


def measure(features: Features, layout: Layout) -> Measures:
    measures = {
        "rows": features.rows,
        "numbers": moments.measure(features.numbers),
        "categories": [],
        "largest": None,
    }
    if layout.format == "libsvm":
        _, indices, values = sparse_parts(features.others[0])
        return measures | {"largest": _largest(indices, np.abs(values))}
    return measures | {"categories": [categories.count_values(column) for column in features.others]}


def merge(left: Measures | None, right: Measures, settings: InputSettings) -> Measures:
    if left is None:
        return right
    pairs = zip(left["categories"], right["categories"], strict=True)
    return {
        "rows": left["rows"] + right["rows"],
        "numbers": moments.merge(left["numbers"], right["numbers"]),
        "categories": [categories.merge_counts(a, b, settings.max_categories) for a, b in pairs],
        "largest": left["largest"]
        and _largest(*map(np.concatenate, zip(left["largest"], right["largest"], strict=True))),
    }


def _largest(indices: Array, magnitudes: Array) -> list[Array]:
    """Each index once, with its largest magnitude."""
    if (width := int(indices.max(initial=0)) + 1) <= _TABLE_PER_VALUE * len(indices):  # it saves a sort
        by_index = np.full(width, -1.0)
        np.maximum.at(by_index, indices, magnitudes)
        distinct = np.flatnonzero(by_index >= 0)
        return [distinct.astype(indices.dtype), by_index[distinct]]
    distinct, which = np.unique(indices, return_inverse=True)
    largest = np.zeros(len(distinct))
    np.maximum.at(largest, which, magnitudes)
    return [distinct, largest]


@dataclass(frozen=True)
class Findings:
    columns: list[Column]
    """The layout's, with the useless features now ignored."""
    encoding: dict[str, Any]
    """The schema's fields on the features."""
    descriptions: list[dict[str, Any]]
    """Per column, for people: name, role, kind, missing share and values."""


def conclude(measures: Measures, layout: Layout, settings: InputSettings) -> Findings:
    rows, numbers = measures["rows"], measures["numbers"]
    means, scales = moments.centre_and_scale(numbers)
    encoding: dict[str, Any] = {"mean": [], "scale": [], "categories": [], "sparse_scale": None}
    notes: dict[str, str] = {}
    seen: dict[str, tuple[int, str]] = {}
    for n, column in enumerate(layout.numeric_features):
        if not numbers["count"][n]:
            notes[column.name], seen[column.name] = "it has no values", (rows, "")
            continue
        encoding["mean"].append(float(means[n]))
        encoding["scale"].append(float(scales[n]))
        spell = spell_date if column.kind == "date" else "{:.6g}".format
        seen[column.name] = (
            rows - numbers["count"][n],
            f"{spell(numbers['low'][n])} to {spell(numbers['high'][n])}",
        )
    for column, counts in zip(layout.other_features, measures["categories"], strict=False):
        if column.name not in layout.declared_categories and (
            word := unknown_gap_word(counts, layout.notation)
        ):
            raise DataError(
                f"{column} starts with {quoted(word)} and goes on with numbers; list that word in "
                "input.missing, or name the column in input.categorical"
            )
        chosen = categories.choose_categories(counts, rows, settings.max_categories)
        top = ", ".join(
            f"{quoted(spellings[0], 24)} {count / rows:.0%}"
            for spellings, count in chosen[:4]
            if spellings[0]
        )
        seen[column.name] = (counts.get("", 0), f"{len(chosen)} and other: {top}" if chosen else "")
        if categories.is_id_like(counts, chosen, rows):
            notes[column.name] = (
                "it looks like an id or free text, as few of its values recur; see input.max_categories"
            )
        else:
            encoding["categories"].append([spellings for spellings, _ in chosen])
    if measures["largest"]:
        indices, largest = measures["largest"]
        encoding["sparse_scale"] = np.ones(int(indices.max(initial=0)) + 1, np.float32)
        encoding["sparse_scale"][indices] = np.where(largest > 1e-30, largest, 1)
        seen[layout.other_features[0].name] = (
            0,
            f"{len(indices):,} indices in use, up to {indices.max(initial=0):,}",
        )

    columns = [
        replace(each, role="ignored", note=notes[each.name]) if each.name in notes else each
        for each in layout.columns
    ]
    descriptions = [
        {
            "position": column.position,
            "name": column.name,
            "role": column.role,
            "kind": column.kind if column.name in seen else "",
            "missing": float(seen[column.name][0] / max(rows, 1)) if column.name in seen else None,
            "values": column.note or seen.get(column.name, (0, ""))[1],
        }
        for column in columns
    ]
    return Findings(columns, encoding, descriptions)
