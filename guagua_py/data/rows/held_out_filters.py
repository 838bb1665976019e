"""`input.test_where` and `input.validation_where` hold out the rows of `input.paths` that they match."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from guagua_py.config.job import DEFAULTS, InputSettings
from guagua_py.data.rows.where_filter import Condition
from guagua_py.data.table.train_test_split import NAMES, TEST, TRAIN, VALIDATION
from guagua_py.errors import ConfigError, DataError, quoted


class HeldOutFilter(NamedTuple):
    """The rows for which `text` is true go to `subset`."""

    subset: int
    text: str

    @property
    def key(self) -> str:
        return f"input.{NAMES[self.subset]}_where"

    def condition(self, reading_version: int) -> Condition:
        return Condition(self.text, reading_version, self.key)


def held_out_filters(settings: InputSettings) -> tuple[HeldOutFilter, ...]:
    """Return the filters that are set. A row goes by the first that it matches."""
    texts = {TEST: settings.test_where, VALIDATION: settings.validation_where}
    return tuple(HeldOutFilter(subset, text) for subset, text in texts.items() if text)


def refuse_clashes(settings: InputSettings) -> None:
    """Refuse a filter beside another key that chooses the same subset."""
    for held_out in held_out_filters(settings):
        name = NAMES[held_out.subset]
        for other in (f"{name}_paths", f"{name}_fraction"):
            value = getattr(settings, other)
            # A stored job.yaml has every key, so a default cannot be told from a key that was not set.
            if value and value != getattr(DEFAULTS.input, other):
                raise ConfigError(
                    f"{held_out.key} and input.{other} both choose the {name} rows; leave one of them out"
                )


def subset_faults(rows_by_subset: Sequence[int], settings: InputSettings) -> Iterator[str]:
    """Say where the filters have left their own subset, or the training set, without a row."""
    filters = held_out_filters(settings)
    among = " that passes input.where" if settings.where else ""
    for held_out in filters:
        if not rows_by_subset[held_out.subset]:
            beside = " beside the test rows" if held_out.subset != filters[0].subset else ""
            yield f"{held_out.key} is {quoted(held_out.text)}, which matches no row{among}{beside}"
    if filters and not rows_by_subset[TRAIN]:
        keys = " and ".join(held_out.key for held_out in filters)
        verb = "holds" if len(filters) == 1 else "hold"
        yield f"{keys} {verb} out so many rows that none is left for training"


def refuse_empty_subsets(rows_by_subset: Sequence[int], settings: InputSettings) -> None:
    faults = list(subset_faults(rows_by_subset, settings))
    if faults:
        raise DataError(f"{faults[-1]}; change the filter (guagua check shows each column's values)")
