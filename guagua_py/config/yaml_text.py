"""This module holds the YAML dialect of job files, and writes settings in it."""

import io
import math
import re
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from guagua_py.errors import ConfigError

_PLAIN_WORD = re.compile(r"[a-z][a-z0-9_.-]{0,60}")
_RESERVED_WORDS = ("null", "true", "false")


def new_yaml() -> YAML:
    """Return a reader and writer of YAML 1.2, in which 1e-3 is a number and no is text."""
    return YAML(typ="safe", pure=True)


def to_yaml(values: Mapping[str, Any]) -> str:
    """Write settings in block style, in their own order and without aliases.

    Every job writes all of its keys, and the library takes longer over that than a small job takes to train.
    So the plainest entries, which are nearly all, are written here just as the library would write them.
    """
    entries = []
    for key, value in values.items():
        is_section = _is_plain_word(key) and type(value) is dict and len(value) > 0
        if is_section:
            entries.append(f"{key}:\n")
            entries.extend(_entry(name, item, section=key) for name, item in value.items())
        else:
            entries.append(_entry(key, value))
    return "".join(entries)


def dump_with_library(values: Mapping[str, Any]) -> str:
    """Write any settings that YAML can hold."""
    yaml = new_yaml()
    yaml.default_flow_style = False
    yaml.width = 4096
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    text = io.StringIO()
    try:
        yaml.dump(dict(values), text)
    except YAMLError as error:
        raise ConfigError(f"params may hold text, numbers, lists and dicts: {error}") from None
    return text.getvalue()


def _entry(key: str, value: Any, section: str | None = None) -> str:
    scalar = _plain_scalar(value)
    if _is_plain_word(key) and scalar:
        indent = "  " if section else ""
        return f"{indent}{key}: {scalar}\n"
    if section:
        _section_line, _, entry = dump_with_library({section: {key: value}}).partition("\n")
        return entry
    return dump_with_library({key: value})


def _plain_scalar(value: Any) -> str | None:
    """Return a value's text if it needs no quotes, tag or further lines."""
    if value is None:
        return "null"
    if type(value) is bool:
        return str(value).lower()
    if type(value) is int or _is_plain_word(value):
        return str(value)
    if type(value) is float and math.isfinite(value) and "e" not in repr(value):
        return repr(value)
    if type(value) is tuple and not value:
        return "[]"
    if type(value) is dict and not value:
        return "{}"
    return None


def _is_plain_word(value: Any) -> bool:
    return type(value) is str and bool(_PLAIN_WORD.fullmatch(value)) and value not in _RESERVED_WORDS
