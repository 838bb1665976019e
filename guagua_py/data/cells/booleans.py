"""Tools write one truth value as True, TRUE, true or 1. This module reads them all as one."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

TRUE_SPELLINGS = ("true", "1", "1.0")
FALSE_SPELLINGS = ("false", "0", "0.0")

_FALSE_WORDS = {"1": "0", "true": "false", "True": "False", "TRUE": "FALSE"}
_TRUE_WORDS = {false: true for true, false in _FALSE_WORDS.items()}


def true_word_of(cells: Iterable[str]) -> str:
    """Return how a column of truth values writes true, or the empty text for any other column."""
    distinct = list(dict.fromkeys(cells))
    if not distinct or not all(cell.lower() in TRUE_SPELLINGS + FALSE_SPELLINGS for cell in distinct):
        return ""
    if not all(map(str.isalpha, distinct)):
        return "1"
    word = _TRUE_WORDS.get(distinct[0], distinct[0])
    return word if word in _FALSE_WORDS else "true"


def respellings(true_word: str) -> dict[str, str]:
    """Map each truth value, in lower case, to the way that a column with this word for true writes it."""
    if not true_word:
        return {}
    return dict.fromkeys(TRUE_SPELLINGS, true_word) | dict.fromkeys(FALSE_SPELLINGS, _FALSE_WORDS[true_word])


def respell(trimmed: pa.Array, true_word: str) -> pa.Array:
    """Write the truth values among some cells in one way, and leave all other cells as they are."""
    words = respellings(true_word)
    if not words:
        return trimmed
    positions = pc.index_in(pc.utf8_lower(trimmed), pa.array(list(words)))
    return pc.coalesce(pa.array(list(words.values())).take(positions), trimmed)
