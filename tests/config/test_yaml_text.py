from dataclasses import asdict
from datetime import date

import pytest

from guagua_py.config.job import DEFAULTS
from guagua_py.config.yaml_text import dump_with_library, to_yaml
from guagua_py.errors import ConfigError

WORDS = [
    "relu",
    "a.b_2",
    "utf-8",
    "a-",
    "null",
    "true",
    "no",
    "y",
    "nan",
    "e5",
    "True",
    "1",
    "1.5",
    "",
    " ",
    "a: b",
    "a\nb\n",
]
NUMBERS = [0, -3, 1 << 70, 0.0, -0.0, 0.1, 1e-7, 1e22, float("inf"), float("nan")]
OTHERS = [None, True, (), [], {}, (1, 2), [[1], {"a": 2}], {"a": {"b": ()}}, date(2026, 1, 1), "a " * 3000]


def test_settings_are_written_exactly_as_the_library_writes_them():
    entries = {f"key{n}": value for n, value in enumerate(WORDS + NUMBERS + OTHERS)}
    entries |= dict.fromkeys([*WORDS, "k" * 200, 3], 1)
    for values in (asdict(DEFAULTS), entries, {"params": entries}):
        assert to_yaml(values) == dump_with_library(values)


def test_a_value_that_yaml_cannot_hold_is_refused():
    with pytest.raises(ConfigError, match="params may hold text, numbers, lists and dicts"):
        to_yaml({"params": {"model": object()}})
