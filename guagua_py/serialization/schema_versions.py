"""A model is written in the oldest format version that holds its schema, so more releases can read it."""

from collections.abc import Mapping
from typing import Any

from guagua_py.serialization.tensor_file import FileKind

_SECOND_ENTRIES = ("numbers", "one_hot_counts", "statistics")
_THIRD_ENTRIES = ("threshold", "reference")

LATER_ENCODINGS = (*_SECOND_ENTRIES, *_THIRD_ENTRIES)
"""A stored schema has these entries only where it uses them."""

_VERSIONS_BEFORE_SECOND = {"network": 2, "glm": 1, "trees": 1, "program": 2, "supervised": 1, "ensemble": 1}
_VERSIONS_BEFORE_THIRD = {"network": 3, "glm": 2, "trees": 2, "program": 3, "supervised": 2, "ensemble": 1}


def kind_for(newest: FileKind, columns: Mapping[str, Any]) -> FileKind:
    """Return the kind and version of a model that has this stored schema."""
    if any(name in columns for name in _THIRD_ENTRIES):
        return newest
    has_second = any(name in columns for name in _SECOND_ENTRIES)
    versions = _VERSIONS_BEFORE_THIRD if has_second else _VERSIONS_BEFORE_SECOND
    return newest._replace(version=versions.get(newest.name, newest.version))
