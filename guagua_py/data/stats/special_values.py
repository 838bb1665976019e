"""`input.special` names codes among a column's numbers, such as -999. They stay out of its statistics."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.columns.column import Column
from guagua_py.errors import ConfigError, listing, quoted, suggestion

SpecialValues: TypeAlias = Mapping[str, list[float]]
"""Each column that has codes is named as the table spells it. Its codes are distinct, and they rise."""

MAX_CODES = 32


def special_values(setting: Mapping[str, Sequence[float]], columns: Sequence[Column]) -> SpecialValues:
    """Find the columns that `input.special` names."""
    by_name = {column.name.lower(): column for column in columns}
    found: dict[str, list[float]] = {}
    for name, codes in setting.items():
        column = by_name.get(name.lower())
        if column is None:
            names = [each.name for each in columns if each.role == "feature"]
            advice = suggestion(name, names) or f"; the features are {listing(map(quoted, names))}"
            raise ConfigError(f"input.special: the input has no column {quoted(name)}{advice}")
        if column.role != "feature":
            raise ConfigError(f"input.special names {column}, which is no feature; leave it out")
        if column.kind == "category":
            raise ConfigError(
                f"input.special names {column}, whose values are categories already; "
                "leave it out, or name it in input.continuous too"
            )
        if not all(map(math.isfinite, codes)):
            raise ConfigError(f"input.special has a code for {column} that is not finite; leave that out")
        found[column.name] = sorted({*found.get(column.name, ()), *(code + 0.0 for code in codes)})
        if len(found[column.name]) > MAX_CODES:
            raise ConfigError(
                f"input.special has more than {MAX_CODES} codes for {column}; name it in input.categorical"
            )
    return {name: codes for name, codes in found.items() if codes}


@np.errstate(over="ignore")
def as_features(raw: float | Sequence[float], column: Column, dtype: Any) -> Array:
    """Return a column's raw values as `Features` holds them: less its offset, and rounded."""
    return np.asarray(np.subtract(raw, column.offset), dtype)


def find_special(numbers: Array, columns: Sequence[Column], special: SpecialValues) -> Array:
    """Return whether each of `Features.numbers` is a code."""
    is_special = np.zeros(numbers.shape, bool)
    for n, column in enumerate(columns):
        for code in as_features(special.get(column.name, ()), column, numbers.dtype):
            is_special[n] |= numbers[n] == code
    return is_special
