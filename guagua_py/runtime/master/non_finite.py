"""A program that ends in NaN has probably diverged, but it may mean to, so the user gets a warning."""

import logging
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from guagua_py.errors import listing

log = logging.getLogger(__name__)


def warn_of_non_finite(state: Any, last_metrics: Mapping[str, Any], entries: Mapping[str, Any]) -> None:
    """Name the figures that are not finite, and each NaN in the state. There, infinity often is a bound."""
    figures = {**last_metrics, **entries}
    places = [
        name for name, value in figures.items() if isinstance(value, float) and not math.isfinite(value)
    ]
    places += _places_with_nan(state, "state")
    if places:
        log.warning(
            f"the job ended with NaN or infinity in {listing(places, 5)}, so its model may be useless; "
            "look for a division by zero or too high a learning rate"
        )


def _places_with_nan(value: Any, place: str) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _places_with_nan(item, f"{place}[{key!r}]")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _places_with_nan(item, f"{place}[{index}]")
    elif _has_nan(value):
        yield place


def _has_nan(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "fc" and bool(np.isnan(value).any())
    return isinstance(value, float) and math.isnan(value)
