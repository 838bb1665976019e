"""A finished scorecard points out the bins that a modeller should look at."""

from collections.abc import Iterator

import guagua_py as gg
from guagua_py.errors import quoted

_FEWEST_EXPECTED_ROWS = 20
"""A bin is suspect if it has no row of a label, though at the overall rate it would have this many."""


def one_sided_bins(model: gg.ScorecardModel) -> Iterator[str]:
    """Yield a notice for each column in which a large bin has only one label."""
    for column in model.card:
        rate = sum(each.positives for each in column.bins) / sum(each.weight for each in column.bins)
        for each in sorted(column.bins, key=lambda each: -each.rows):
            if 0 < each.positives < each.weight:
                continue
            negative, positive = model.schema.classes
            absent, share = (negative, 1 - rate) if each.positives else (positive, rate)
            if each.rows * share >= _FEWEST_EXPECTED_ROWS:
                yield (
                    f"{quoted(column.name)}: none of the {each.rows:,} training rows in the bin "
                    f"{quoted(each.label)} has the label {quoted(absent)}, so it gets {each.points:+} "
                    "points; is the column known before the outcome? If not, add it to input.ignore"
                )
                break
