"""This module holds the YAML dialect of job files, and writes settings in it."""

import io
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from guagua_py.errors import ConfigError


def new_yaml() -> YAML:
    """Return a reader and writer of YAML 1.2, in which 1e-3 is a number and no is text."""
    return YAML(typ="safe", pure=True)


def from_flow_yaml(text: str) -> Any:
    """Parse a list or a mapping on one line, or raise a `ValueError`."""
    try:
        return new_yaml().load(text)
    except (YAMLError, RecursionError):
        raise ValueError("write a list as [1, 2], and a mapping as {name: [1, 2]}") from None


def to_yaml(values: Mapping[str, Any]) -> str:
    """Write settings in block style, in their own order and without aliases."""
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
