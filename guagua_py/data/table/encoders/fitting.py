"""The statistics of the training rows decide how each feature is encoded, and which are left out."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from guagua_py.arrays import Array
from guagua_py.config.job import InputSettings
from guagua_py.data.columns.column import Column
from guagua_py.data.columns.layout import Layout
from guagua_py.data.columns.type_inference import undeclared_missing_word
from guagua_py.data.rows.batch import PaddedCells
from guagua_py.data.stats.column_stats import ColumnStats
from guagua_py.data.stats.special_values import special_values
from guagua_py.data.table.encoders import max_abs, one_hot, piecewise, quantile, target, zscore
from guagua_py.data.table.encoders.number import NumberEncoding
from guagua_py.errors import DataError, listing, quoted

_NO_VALUES = "it has no values"
_ID_LIKE = "it looks like an id or free text, as few of its values recur"
_MOSTLY_RARE = f"{_ID_LIKE}; no setting keeps such a column, so merge its values into fewer groups first"
_TOO_MANY = f"{_ID_LIKE} often; raise input.max_categories to keep it"


@dataclass
class FittedEncoding:
    columns: list[Column] = field(default_factory=list)
    """The useless features among the layout's columns are now ignored, with a note that says why."""
    mean: list[float] = field(default_factory=list)
    scale: list[float] = field(default_factory=list)
    minimum: list[float] = field(default_factory=list)
    maximum: list[float] = field(default_factory=list)
    numbers: dict[str, NumberEncoding] = field(default_factory=dict)
    """It is empty for plain z-scores."""
    categories: dict[str, list[one_hot.Category]] = field(default_factory=dict)
    one_hot_counts: list[int] = field(default_factory=list)
    """It is empty unless the categories get target statistics."""
    rare_spellings: list[list[str]] = field(default_factory=list)
    sparse_scale: Array | None = None

    def padded_spellings(self, padded: PaddedCells) -> list[dict[str, str]]:
        """Return, for each category column, those of its padded cells that belong to a category."""
        kept = []
        for name, categories in self.categories.items():
            seen = {spelling for category in categories for spelling in category.spellings}
            pairs = sorted(padded.get(name, {}).items())
            kept.append({text: cell["trimmed"] for text, cell in pairs if cell["trimmed"] in seen})
        return kept

    @property
    def category_spellings(self) -> list[list[list[str]]]:
        return [[category.spellings for category in column] for column in self.categories.values()]

    @property
    def with_statistics(self) -> list[str]:
        """These category columns get a target statistic."""
        columns = zip(self.categories.items(), self.one_hot_counts, strict=False)
        return [name for (name, values), count in columns if target.has_statistic(len(values), count)]

    @property
    def input_count(self) -> int:
        """It leaves out any target statistics, which depend on the labels."""
        if self.sparse_scale is not None:
            return len(self.sparse_scale)
        numbers = sum(map(number_inputs, self.numbers.values())) or len(self.mean)
        one_hot_counts = self.one_hot_counts or [len(column) for column in self.categories.values()]
        return numbers + sum(count + 1 for count in one_hot_counts)


def counted_categories(settings: InputSettings) -> int:
    """Return how many values of a column the encoding can tell apart."""
    return target.MAX_VALUES if settings.categories == "target" else settings.max_categories


def number_inputs(encoding: NumberEncoding) -> int:
    if encoding["kind"] == "woe":
        return 1
    quantities = len(encoding["levels"]) if encoding["kind"] == "piecewise" else 1
    return quantities + len(encoding["special"]) + encoding["marks_missing"]


def fit_encoding(
    stats: Mapping[str, ColumnStats], layout: Layout, settings: InputSettings, keeps_rare: bool = False
) -> FittedEncoding:
    has_statistics = settings.categories == "target"
    max_categories = counted_categories(settings)
    special = special_values(settings.special, layout.columns)
    numeric_count = len(layout.numeric_features)
    _refuse_numbers_taken_for_text(stats, layout)
    rare_share = 0 if keeps_rare or has_statistics else one_hot.RARE_SHARE
    fitted = FittedEncoding()
    left_out: dict[str, str] = {}
    for column in layout.numeric_features:
        own = stats[column.name]
        if own.missing == own.rows:
            left_out[column.name] = _NO_VALUES
            continue
        if own.missing + own.special == own.rows:
            own = replace(own, mean=0.0, std=0.0, minimum=0.0, maximum=0.0)
        scale = zscore.scale_for(own.std, layout.dtype)
        fitted.mean.append(own.mean)
        fitted.scale.append(scale)
        fitted.minimum.append(own.minimum)
        fitted.maximum.append(own.maximum)
        if special or settings.numbers != "zscore" or has_statistics:
            codes = special.get(column.name, [])
            fitted.numbers[column.name] = _fit_number(own, settings.numbers, scale, codes, numeric_count)
    for column in layout.other_features:
        own = stats[column.name]
        if own.index_maxima:
            fitted.sparse_scale = max_abs.scales_for(own.index_maxima)
            continue
        categories = one_hot.common_categories(own, max_categories, layout.reading_version == 1, rare_share)
        if _is_id_like(own, categories):
            uncapped = one_hot.common_categories(own, own.rows, layout.reading_version == 1, rare_share)
            left_out[column.name] = (
                _MOSTLY_RARE if has_statistics or _is_id_like(own, uncapped) else _TOO_MANY
            )
        else:
            fitted.categories[column.name] = categories
            fitted.rare_spellings.append(_rare_lookalikes(own, categories, layout))
            if has_statistics:
                common = sum(category.rows >= own.rows * one_hot.RARE_SHARE for category in categories)
                fitted.one_hot_counts.append(min(common, settings.max_categories))
    for column in layout.columns:
        if column.name in left_out:
            column = replace(column, role="ignored", note=left_out[column.name])
        fitted.columns.append(column)
    return fitted


def _fit_number(
    stats: ColumnStats, kind: str, scale: float, special: list[float], numeric_count: int
) -> NumberEncoding:
    if kind == "zscore":
        return NumberEncoding(
            kind=kind, fill=stats.mean, knots=[], levels=[scale], marks_missing=False, special=special
        )
    if kind == "woe":  # its bins are fitted later, as they depend on the labels
        levels_of_slots = [0.0] * (2 + len(special))
        return NumberEncoding(
            kind=kind, fill=stats.mean, knots=[], levels=levels_of_slots, marks_missing=True, special=special
        )
    values, rows = _distinct_values(stats)
    if kind == "quantile":
        knots, levels = quantile.fit_quantiles(values, rows)
    else:
        knots, levels = piecewise.fit_bins(values, rows, piecewise.bin_count(stats.rows, numeric_count))
    median = values[np.searchsorted(np.cumsum(rows), rows.sum() / 2)]
    return NumberEncoding(
        kind=kind,
        fill=float(median),
        knots=knots.tolist(),
        levels=levels.tolist(),
        marks_missing=stats.missing > 0,
        special=special,
    )


def _distinct_values(stats: ColumnStats) -> tuple[Array, Array]:
    """Return two or more rising values, and the rows of each."""
    if stats.minimum == stats.maximum:  # a second value without rows gives the column its one bin
        value = stats.minimum
        return (
            (np.array([0, value]), np.array([0, 1]))
            if value > 0
            else (np.array([value, 1]), np.array([1, 0]))
        )
    lowest, rows_by_label = stats.histogram()
    values, which = np.unique(np.append(lowest[:-1], stats.maximum), return_inverse=True)
    return values, np.bincount(which, rows_by_label.sum(axis=0))


def _rare_lookalikes(stats: ColumnStats, categories: list[one_hot.Category], layout: Layout) -> list[str]:
    """Return the rare values that would pass for another spelling of a category, as 7.1 would for 007.1."""
    spellings = [category.spellings for category in categories]
    encoder = one_hot.OneHotEncoder(stats.name, 0, spellings, list(layout.notation.missing_words))
    rare = stats.value_counts.keys() - {spelling for each in spellings for spelling in each}
    return sorted(spelling for spelling in rare if encoder.number_of(spelling) < len(categories))


def _refuse_numbers_taken_for_text(stats: Mapping[str, ColumnStats], layout: Layout) -> None:
    faults = []
    for column in layout.other_features:
        word = undeclared_missing_word(stats[column.name].value_counts, layout.notation)
        if word and column.name not in layout.declared_categories:
            faults.append(f"{column} starts with {quoted(word)} and goes on with numbers")
    if faults:
        raise DataError(
            f"{listing(faults, len(faults))}; list that word in input.missing, "
            "or name the column in input.categorical"
        )


def _is_id_like(stats: ColumnStats, categories: list[one_hot.Category]) -> bool:
    """Tell whether most rows have a value of their own, or the common values cover next to nothing."""
    present = stats.rows - stats.missing
    covered = sum(category.rows for category in categories if category.spellings != [""])
    unique = sum(rows == 1 for rows in stats.value_counts.values())
    return covered * 10 < present or unique * 2 > present
