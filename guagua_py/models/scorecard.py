"""`ScorecardModel` gives each bin of a few columns whole points, and the score follows from their sum."""

import copy
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.table.encoders.slots import Slots
from guagua_py.data.table.feature_rows import FeatureRows
from guagua_py.data.table.schema import Schema
from guagua_py.errors import ConfigError, DataError
from guagua_py.filenames import SCORECARD_FILE
from guagua_py.learn.evaluation.bands import ScoreTables
from guagua_py.learn.losses import BinaryLogLoss
from guagua_py.learn.metrics import predicted_classes
from guagua_py.learn.scorecard.evidence import Grouping
from guagua_py.learn.scorecard.points import Scale
from guagua_py.models.card.csv_file import card_csv
from guagua_py.models.card.description import Base, CardColumn, ScoredBins, describe
from guagua_py.models.card.fixed_bins import FixedBins
from guagua_py.models.card.table import CardTable, LeftOut, column_rows
from guagua_py.models.predictor import SupervisedPredictor, name_contributions
from guagua_py.serialization.tensor_file import FileKind, TensorFile
from guagua_py.serialization.values import plain


class ScorecardModel(SupervisedPredictor):
    """The program `scorecard` saves this kind of model.

    A row's points are `base_points` plus those of its bin in each column of `card`. Its margin, the log-odds
    of the positive label, is `(scale.offset - points) / scale.factor`.
    """

    kind = FileKind("scorecard", 1)
    takes_raw_values = True
    loss = BinaryLogLoss()

    def __init__(self, schema: Schema, bins: list[ScoredBins], base: Base, scale: Scale, dtype: str) -> None:
        self.schema = schema
        self.bins = bins
        self.base = base
        self.scale = scale
        self.dtype = dtype

    @property
    def description(self) -> str:
        return "a scorecard"

    @property
    def base_points(self) -> int:
        return self.base["points"]

    @property
    def card(self) -> list[CardColumn]:
        """Each column that gives points is described here, with its bins."""
        return [describe(own, slots, self.dtype) for own, slots in zip(self.bins, self.slots, strict=True)]

    @cached_property
    def slots(self) -> list[Slots]:
        """Each column of the card has its `NumberSlots` or `CategorySlots`."""
        return self.schema.slots_of(self.bins)

    @property
    def cutoff_points(self) -> int:
        """The prediction is the positive label up to these points. Exports compare them, and not scores."""
        return self._most_points_declined(self.schema.threshold)

    def in_own_terms(self, tables: ScoreTables) -> ScoreTables:
        """Each cut-off gets the fewest points that it approves."""
        if "cutoffs" not in tables:
            return tables
        cutoffs = [
            row | {"min_points": self._fewest_points_below(row["cutoff"])} for row in tables["cutoffs"]
        ]
        return tables | {"cutoffs": cutoffs}

    def readable_files(self) -> dict[str, bytes]:
        return {SCORECARD_FILE: self.to_csv()}

    def _fewest_points_below(self, score: float | None) -> int | None:
        return self._most_points_declined(score) + 1 if score and score < 1 else None

    def _most_points_declined(self, threshold: float | None) -> int:
        margin = math.log(threshold / (1 - threshold)) if threshold else 0.0
        nearby = round(self.scale.offset - self.scale.factor * margin) + np.arange(-2, 3)
        scores = self.loss.outputs(self.scale.margins(nearby)[None])
        return int(nearby[0] - 1 + predicted_classes(scores, threshold).sum())

    def table(self, left_out: Sequence[LeftOut] = ()) -> CardTable:
        """Return the card as plain values, as summary.json has it."""
        return CardTable(
            base=self.base,
            offset=self.scale.offset,
            factor=self.scale.factor,
            pdo=self.scale.pdo,
            columns=[column_rows(column) for column in self.card],
            left_out=list(left_out),
        )

    def to_csv(self) -> bytes:
        """Return the content of scorecard.csv."""
        return card_csv(self.table())

    def check_has_columns(self) -> None:
        if not self.bins:
            raise ConfigError("the scorecard has no column, so there is nothing to export; check its label")

    def points(self, table: Any) -> Array:
        """Return each row's points. More points mean less risk of the positive label."""
        return np.asarray(self._score_table(table, self._total_points, 1)[0], np.int64)

    def raw_scores(self, rows: FeatureRows) -> Array:
        return self.scale.margins(self._total_points(rows))[None]

    def prediction_columns(self, rows: Any) -> dict[str, Array]:
        return super().prediction_columns(rows) | {"points": self._total_points(rows)}

    @cached_property
    def contribution_names(self) -> list[str]:
        return name_contributions(self.players, self.schema)

    @property
    def players(self) -> list[str]:
        """These columns get contributions."""
        return [each["name"] for each in self.bins]

    def contribution_values(self, rows: FeatureRows) -> Array:
        values = np.empty((len(self.bins) + 1, len(rows)))
        values[:-1] = -self._points_by_column(rows) / self.scale.factor
        values[-1] = self.scale.margins(np.array(self.base_points))
        return values

    def rescaled(self, slope: float, shift: float) -> Self:
        """Return the scorecard whose margin is slope * margin + shift.

        Its points are the same, and they stand for other odds.
        """
        if not (0 < slope < math.inf and math.isfinite(shift)):
            raise DataError(
                "on these rows more points do not mean less risk, so the scorecard cannot be rescaled; "
                "check the label, or train a new one"
            )
        model = copy.copy(self)
        model.scale = self.scale.rescaled(slope, shift)
        model.bins = [_with_slope(each, slope, 0.0) for each in self.bins]
        model.base = _with_slope(self.base, slope, shift)
        return model

    @staticmethod
    def bin_rows(schema: Schema, bins: Sequence[Grouping]) -> "RowBinner":
        """Return a function that gives rows' bins in these columns, as bytes of the shape (columns, rows)."""
        return RowBinner(schema, bins)

    @staticmethod
    def read_bins(address: str, feature_kinds: Mapping[str, str]) -> FixedBins:
        """Read an edited scorecard.csv, for a table with these features."""
        return FixedBins(address, feature_kinds)

    def to_bytes(self) -> bytes:
        schema = self.schema.as_value()
        schema["label_map"] = dict(sorted(schema["label_map"].items()))
        content = {
            "schema": schema,
            "bins": self.bins,
            "base": self.base,
            "scale": self.scale._asdict(),
            "dtype": self.dtype,
        }
        return TensorFile.of_value(self.kind, plain(content, "the model")).to_bytes()

    @classmethod
    def from_file(cls, file: TensorFile, program: Any) -> Self:
        content = file.value()
        schema = Schema.from_value(content["schema"])
        if not all(_fits(each, schema) for each in content["bins"]):
            raise DataError("the model's bins do not fit its columns; copy or train it again")
        return cls(schema, content["bins"], content["base"], Scale(**content["scale"]), content["dtype"])

    @property
    def _numbers_per_row(self) -> int:
        return len(self.features)

    @cached_property
    def points_of_slots(self) -> list[Array]:
        return [np.array(each["points"], np.int64)[each["bin_of_slot"]] for each in self.bins]

    def _points_by_column(self, rows: FeatureRows) -> Array:
        points = np.empty((len(self.bins), len(rows)), np.int64)
        for own, slots, table in zip(points, self.slots, self.points_of_slots, strict=True):
            own[:] = table[slots.of(rows.features)]
        return points

    def _total_points(self, rows: FeatureRows) -> Array:
        return np.asarray(self.base_points + self._points_by_column(rows).sum(axis=0))


class RowBinner:
    def __init__(self, schema: Schema, bins: Sequence[Grouping]) -> None:
        self._slots = schema.slots_of(bins)
        self._tables = [np.array(each["bin_of_slot"], np.uint8) for each in bins]

    def __call__(self, rows: FeatureRows) -> Array:
        binned = np.empty((len(self._tables), len(rows)), np.uint8)
        for own, slots, table in zip(binned, self._slots, self._tables, strict=True):
            table.take(slots.of(rows.features), out=own, mode="clip")
        return binned


def _with_slope(term: Any, slope: float, shift: float) -> Any:
    coefficient = slope * term["coefficient"] + shift
    return term | {"coefficient": coefficient, "standard_error": slope * term["standard_error"]}


def _fits(bins: ScoredBins, schema: Schema) -> bool:
    slot_counts = {encoder.name: len(encoder.categories) + 1 for encoder in schema.category_encoders}
    if any(column.name == bins["name"] for column in schema.features("number", "date")):
        slot_counts[bins["name"]] = len(bins["cuts"]) + 2 + len(bins["special"])
    has_all_slots = len(bins["bin_of_slot"]) == slot_counts.get(bins["name"])
    return has_all_slots and set(bins["bin_of_slot"]) == set(range(len(bins["points"])))
