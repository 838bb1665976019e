"""These options say which engine the SQL is for, and what it reads and returns."""

from collections.abc import Sequence
from dataclasses import dataclass

DIALECT_NAMES = ("standard", "spark", "hive")


@dataclass(frozen=True)
class SqlOptions:
    table: str = "input"
    """Dots separate a catalogue and a schema from the table's own name."""
    dialect: str = "standard"
    ids: Sequence[str] = ()
    """These columns are carried through."""
    all_scores: bool = False
    """If this is true, each of more than two labels has a `score_LABEL`, under any loss."""
