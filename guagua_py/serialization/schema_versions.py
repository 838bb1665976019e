"""A model is written in the oldest format version that holds its encodings, so more releases can read it."""

from collections.abc import Mapping
from typing import Any

from guagua_py.serialization.tensor_file import FileKind

LATER_ENCODINGS = ("numbers", "one_hot_counts", "statistics", "threshold", "reference")
"""A stored schema has these entries only where it uses them."""

_VERSIONS_BEFORE_THEM = {"network": 2, "glm": 1, "trees": 1, "program": 2, "supervised": 1}


def kind_for(newest: FileKind, columns: Mapping[str, Any]) -> FileKind:
    """Return the kind and version of a model that has this stored schema."""
    if any(name in columns for name in LATER_ENCODINGS):
        return newest
    return newest._replace(version=_VERSIONS_BEFORE_THEM.get(newest.name, newest.version))
