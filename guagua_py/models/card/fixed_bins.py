"""The bins of an edited scorecard.csv are checked against the table's columns."""

import logging
import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from guagua_py.data.cells.spreadsheets import without_formula
from guagua_py.data.cells.text import normalize_text
from guagua_py.data.stats.special_values import MAX_CODES
from guagua_py.data.table.encoders.one_hot import OneHotEncoder
from guagua_py.data.table.encoders.slots import MAX_CUTS
from guagua_py.data.table.schema import Schema
from guagua_py.errors import ConfigError, listing, quoted, suggestion
from guagua_py.learn.scorecard.evidence import Grouping
from guagua_py.models.card.csv_file import EditedBin, read_bins
from guagua_py.models.card.description import MISSING, OTHER

Key = TypeVar("Key", bound=Hashable)

log = logging.getLogger(__name__)


class FixedBins:
    """All that can be checked without the rows is checked at once."""

    def __init__(self, address: str, feature_kinds: Mapping[str, str]) -> None:
        self._bins: dict[str, list[EditedBin]] = {}
        for each in read_bins(address):
            self._bins.setdefault(_feature_named(each, feature_kinds), []).append(each)
        for name, bins in self._bins.items():
            _check_kind(name, feature_kinds[name], bins)
            if feature_kinds[name] != "category":
                _number_grouping(name, bins, [])

    def groupings(self, schema: Schema) -> list[Grouping]:
        encoders = {encoder.name: encoder for encoder in schema.category_encoders}
        notes = {column.name: column.note for column in schema.columns if column.role != "feature"}
        special = schema.special_values
        found = []
        for name, bins in self._bins.items():
            if name in notes:
                raise ConfigError(f"{bins[0].place}: the column {quoted(name)} is left out: {notes[name]}")
            if name in encoders:
                found.append(_category_grouping(encoders[name], bins))
            else:
                found.append(_number_grouping(name, bins, special.get(name, [])))
        return found


def _feature_named(edited: EditedBin, features: Collection[str]) -> str:
    """A spreadsheet may keep or drop the apostrophe before a name like =x, and turns 007 into 7."""
    if edited.column in features:
        return edited.column
    wanted = normalize_text(edited.column)
    for name in features:
        if wanted in (normalize_text(name), normalize_text(without_formula(name))):
            return name
    advice = suggestion(edited.column, features) or f"; they are {listing(map(quoted, features))}"
    raise ConfigError(f"{edited.place}: {quoted(edited.column)} is not among the features{advice}")


def _check_kind(name: str, kind: str, bins: list[EditedBin]) -> None:
    for each in bins:
        if kind == "category" and (each.intervals or each.special):
            raise ConfigError(
                f"{each.place}: {quoted(name)} holds categories; "
                "write them in double quotes, or name the column in input.continuous"
            )
        if kind != "category" and (each.categories or OTHER in each.words):
            raise ConfigError(
                f"{each.place}: {quoted(name)} holds {kind}s; "
                "write intervals like (25, 40], or name the column in input.categorical"
            )
    if len(bins) > MAX_CUTS:
        raise ConfigError(f"{bins[MAX_CUTS].place}: {quoted(name)} has more than {MAX_CUTS} bins; merge some")


def _number_grouping(name: str, bins: list[EditedBin], declared_codes: Sequence[float]) -> Grouping:
    """A missing value, and a code of `input.special`, get a bin of their own if the file gives them none."""
    intervals = sorted((bounds, number) for number, each in enumerate(bins) for bounds in each.intervals)
    reached = -math.inf
    place = bins[0].place
    for (low, high), number in intervals:
        place = bins[number].place
        if low != reached:
            fault = "are in no bin" if low > reached else "are in two bins"
            span = f"{min(low, reached):.15g} to {min(high, max(low, reached)):.15g}"
            raise ConfigError(
                f"{place}: the values of {quoted(name)} from {span} {fault}; "
                "start each bin where the one before it ends, and the first at -inf"
            )
        reached = high
    if reached < math.inf:
        raise ConfigError(
            f"{place}: the values of {quoted(name)} above {reached:.15g} are in no bin; end the last at inf"
        )
    bin_of_code = _bin_of_each(bins, [[(code, f"{code:.15g}") for code in each.special] for each in bins])
    special = sorted({*bin_of_code, *declared_codes})
    if len(intervals) > MAX_CUTS or len(special) > MAX_CODES or not all(map(math.isfinite, special)):
        raise ConfigError(
            f"{place}: {quoted(name)} may have {MAX_CUTS} intervals and {MAX_CODES} finite special values"
        )
    of_codes = [bin_of_code.get(code, len(bins) + n) for n, code in enumerate(special)]
    missing = _bins_of_words(bins).get(MISSING, len(bins) + len(special))
    bin_of_slot = [missing, *(number for _, number in intervals), *of_codes]
    cuts = [high for (_, high), _ in intervals[:-1]]
    return Grouping(name=name, cuts=cuts, special=special, bin_of_slot=_without_gaps(bin_of_slot))


def _category_grouping(encoder: OneHotEncoder, bins: list[EditedBin]) -> Grouping:
    """Any category that the file does not list belongs to `other`."""
    other_slot = len(encoder.categories)
    other_bin = _bins_of_words(bins).get(OTHER, len(bins))
    listed = []
    for number, each in enumerate(bins):
        slots = [(encoder.number_of(category.strip()), quoted(category)) for category in each.categories]
        if MISSING in each.words:
            slots.append((encoder.number_of(""), MISSING))
        unseen = [text for slot, text in slots if slot == other_slot]
        if unseen and number != other_bin:
            log.warning(
                f"{each.place}: training has next to no {listing(unseen)} in {quoted(encoder.name)}, "
                f"so that counts as {OTHER}"
            )
        listed.append([(slot, text) for slot, text in slots if slot != other_slot])
    bin_of_listed = _bin_of_each(bins, listed)
    bin_of_slot = [bin_of_listed.get(slot, other_bin) for slot in range(other_slot + 1)]
    return Grouping(name=encoder.name, cuts=[], special=[], bin_of_slot=_without_gaps(bin_of_slot))


def _bins_of_words(bins: list[EditedBin]) -> dict[str, int]:
    return _bin_of_each(bins, [[(word, word) for word in each.words] for each in bins])


def _bin_of_each(bins: list[EditedBin], members: Iterable[list[tuple[Key, str]]]) -> dict[Key, int]:
    """Each bin has its members, with their text. None may be in two bins."""
    found: dict[Key, int] = {}
    for number, own in enumerate(members):
        for key, text in own:
            if found.setdefault(key, number) != number:
                earlier = bins[found[key]].place
                raise ConfigError(f"{bins[number].place}: {text} is also in {earlier}; keep it in one bin")
    return found


def _without_gaps(bin_of_slot: list[int]) -> list[int]:
    renumbered = {number: position for position, number in enumerate(sorted(set(bin_of_slot)))}
    return [renumbered[number] for number in bin_of_slot]
