"""The master puts the survey's statistics and the counts by bin together into a profile."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from guagua_py.analysis.stats import bin_figures, binning, correlation, distinct, quantiles
from guagua_py.analysis.stats.counting import BinTotals, CountRequest, ShardCounts
from guagua_py.analysis.stats.figures import STATS_VERSION, ColumnFigures, Correlate, GroupFigures, Profile
from guagua_py.data.columns.column import Column
from guagua_py.data.columns.layout import Layout
from guagua_py.data.rows.read_counts import rows_read
from guagua_py.data.stats.column_stats import ColumnStats, stats_by_column
from guagua_py.data.stats.leaks import find_leaks
from guagua_py.data.stats.row_ids import find_row_ids
from guagua_py.data.stats.row_sample import joined
from guagua_py.scoring.groups import in_natural_order
from guagua_py.tabular.survey import MeasuredTable

_FEWEST_ROWS_OF_AN_ID = 50
_DISTINCT_SHARE_OF_AN_ID = 0.9
_LOOKS_LIKE_AN_ID = "id: it looks like an id; if so, add it to input.ignore"


class ProfileBuilder:
    def __init__(
        self, table: MeasuredTable, request: CountRequest, counts: ShardCounts, layout: Layout
    ) -> None:
        self._table = table
        self._request = request
        self._counts = counts
        self._layout = layout
        self._features = layout.numeric_features + layout.other_features
        self._stats = stats_by_column(table.measured["features"], layout)

    def build(self, columns: tuple[Column, ...], by: Column | None) -> Profile:
        """`columns` have the roles that the job gave them, under which `by` may be ignored."""
        figures = {column.name: _unmeasured(column) for column in columns}
        profiled = {column.name for column in columns if column.role == "feature"}
        first = 0
        for place, column in enumerate(self._features):
            if column.name in profiled:
                self._add_values(figures[column.name], place)
                self._add_bins(figures[column.name], place, first, by)
            first += binning.bin_count(self._request["bins"][place])
        for name, correlate in self._correlates(profiled).items():
            figures[name]["correlate"] = correlate["column"]
            figures[name]["correlation"] = correlate["correlation"]
            figures[name]["correlation_method"] = correlate["method"]
        for name, warning in self._warnings(figures):
            if name in profiled:
                figures[name]["warnings"].append(warning)
        return self._with_table_facts(figures, by)

    def _with_table_facts(self, figures: dict[str, ColumnFigures], by: Column | None) -> Profile:
        task = self._table.task
        read = self._table.counts["read"]
        label, weight = self._layout.with_role("label"), self._layout.with_role("weight")
        return Profile(
            version=STATS_VERSION,
            rows={"profiled": read["kept"], "skipped": read["skipped"], "filtered": read["filtered"]},
            label=label.name if label else None,
            task=task.name,
            classes=task.classes,
            positive=task.classes[1] if task.name == "binary" else None,
            weight=weight.name if weight else None,
            mean_label=self._mean_label(self._counts["sums"]),
            correlation_rows=sum(each.shape[1] for each in self._counts["sampled_numbers"]),
            by=by.name if by else None,
            groups=self._groups(self._counts["sums"]),
            columns=figures,
        )

    def _add_values(self, figures: ColumnFigures, place: int) -> None:
        column = self._features[place]
        stats = self._stats[column.name]
        figures["kind"] = column.kind
        figures["missing"] = stats.missing / stats.rows
        figures["distinct"], figures["distinct_is_exact"] = self._distinct(stats, place)
        if column.kind == "category" or math.isnan(stats.mean):
            return
        measured = self._table.measured["features"]
        assert measured["distributions"]
        low, high = float(measured["numbers"]["low"][place]), float(measured["numbers"]["high"][place])
        figures["quantiles"] = quantiles.quantiles(
            measured["distributions"]["histograms"][place], column, low, high
        )
        if column.kind == "number" and math.isfinite(stats.std):
            figures["mean"], figures["std"] = stats.mean, stats.std

    def _distinct(self, stats: ColumnStats, place: int) -> tuple[int, bool]:
        hashed = self._request["hashed"]
        if place in hashed:
            return distinct.distinct_values(
                self._counts["hashes"][hashed.index(place)], stats.rows - stats.missing
            )
        if stats.kind == "category":
            return len(stats.value_counts.keys() - {""}), True
        return len(stats.histogram()[0]), True

    def _add_bins(self, figures: ColumnFigures, place: int, first: int, by: Column | None) -> None:
        column = self._features[place]
        sums = self._counts["sums"]
        bounds = binning.bin_bounds(column, self._request["bins"][place])
        bin_figures.add_bins(figures, bounds, sums, first, self._request["rows"]["target_mean"])
        if by and by.name != column.name:
            bin_figures.add_stability(figures, sums, slice(first, first + len(bounds)))

    def _correlates(self, profiled: set[str]) -> dict[str, Correlate]:
        found = {}
        for columns, pieces, closest in (
            (self._layout.numeric_features, self._counts["sampled_numbers"], correlation.closest_numbers),
            (self._layout.other_features, self._counts["sampled_categories"], correlation.closest_categories),
        ):
            sample = np.concatenate(pieces, axis=1)
            places = [place for place in range(len(sample)) if columns[place].name in profiled]
            found.update(closest([columns[place].name for place in places], sample[places]))
        return found

    def _warnings(self, figures: Mapping[str, ColumnFigures]) -> Iterator[tuple[str, str]]:
        ids = {name for name, may_be in self._layout.id_candidates.items() if may_be}
        if pieces := self._table.measured["sample"]:
            sample = joined(pieces)
            for name in find_leaks(sample, self._layout, bool(self._table.task.classes)):
                question = "is it known before the outcome? If not, add it to input.ignore"
                yield name, f"leak: it alone all but gives the label away; {question}"
            ids.update(find_row_ids(sample, self._layout, rows_read(self._table.counts["read"])))
        for name, stats in self._stats.items():
            present = stats.rows - stats.missing
            values = figures[name]["distinct"] or 0
            is_mostly_distinct = (
                present >= _FEWEST_ROWS_OF_AN_ID and values >= _DISTINCT_SHARE_OF_AN_ID * present
            )
            if not present:
                yield name, "empty: it has no value"
            elif values == 1 and not stats.missing:
                yield name, "constant: it has one value"
            elif name in ids or (stats.kind == "category" and is_mostly_distinct):
                yield name, _LOOKS_LIKE_AN_ID

    def _mean_label(self, sums: BinTotals) -> float | None:
        span = slice(binning.bin_count(self._request["bins"][0]))
        by_class = sums["weights"][:, span].sum(axis=1)
        if self._table.task.name == "binary":
            return bin_figures.ratio(by_class[1], by_class.sum())
        if self._table.task.name == "regression":
            centred, exposure = sums["labels"][:, span].sum(axis=1)
            return bin_figures.ratio(centred + self._request["rows"]["target_mean"] * by_class[0], exposure)
        return None

    def _groups(self, sums: BinTotals) -> dict[str, GroupFigures]:
        has_mean = self._table.task.name in ("binary", "regression")
        groups = {}
        for name in in_natural_order(sums["groups"]):
            rows, exposure, labels = sums["groups"][name]["totals"]
            mean = bin_figures.ratio(labels, exposure) if has_mean else None
            groups[name] = GroupFigures(rows=int(rows), mean_label=mean)
        return groups


def _unmeasured(column: Column) -> ColumnFigures:
    figures: ColumnFigures = dict.fromkeys(ColumnFigures.__annotations__)  # type: ignore[assignment]
    figures["position"] = column.position
    figures["role"] = column.role
    figures["bins"] = []
    # Before the survey, a column is left out unasked only if it looks like an id.
    figures["warnings"] = [f"id: {column.note}"] if column.note else []
    return figures
