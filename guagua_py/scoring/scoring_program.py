"""`predict` and `evaluate` run as programs. Their base reads new files by a saved model's columns."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

from guagua_py.config.job import ColumnName
from guagua_py.data.columns.column import Column, Role, with_label_at
from guagua_py.data.columns.matching import matching_layout
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.shard import FileShard
from guagua_py.data.rows.batch import Batch
from guagua_py.data.rows.read_counts import ReadCounts, merge_read_counts, report_skipped
from guagua_py.data.rows.reader import Reader
from guagua_py.errors import ConfigError, listing, quoted
from guagua_py.models.predictor import Predictor
from guagua_py.program import MasterContext, Program, add_up

log = logging.getLogger(__name__)


class ScoringCounts(TypedDict):
    """Beside the rows, the missing and the unknown values are counted by column."""

    read: ReadCounts
    missing: dict[str, int]
    unknown: dict[str, int]


class CountingReader:
    def __init__(self, reader: Reader, model: Predictor) -> None:
        self._reader = reader
        self._encoders = model.schema.encoders
        self.counts: ScoringCounts = {"read": reader.read_counts, "missing": {}, "unknown": {}}

    def __iter__(self) -> Iterator[Batch]:
        for batch in self._reader:
            for encoder in self._encoders:
                add_up(self.counts["missing"], encoder.count_missing(batch.features))
                add_up(self.counts["unknown"], encoder.count_unknown(batch.features))
            yield batch


class ScoringProgram(Program):
    """The work is done in `load`, and the one iteration only gathers the counts."""

    roles: tuple[Role, ...]

    def __init__(self, model: Predictor, passthrough: Sequence[ColumnName] = ()) -> None:
        self.model = model
        self.passthrough = passthrough

    def configure(self, files: Sequence[InputFile]) -> None:
        schema = self.model.schema
        self.layout = matching_layout(
            files,
            self.job.input,
            self._trained_columns(),
            schema.named,
            self.roles,
            self.passthrough,
            schema.classes,
        )
        for notice in self.layout.notices:
            log.warning(notice)

    def reader(self, shard: FileShard) -> CountingReader:
        return CountingReader(Reader(shard, self.layout, self.job.input, self.model.dtype), self.model)

    def start(self) -> None:
        return None

    def update(self, state: Any, total: Any, context: MasterContext) -> Any:
        return total

    def _trained_columns(self) -> Sequence[Column]:
        """Return the model's columns, with the label where `input.label` says that these files have it."""
        columns = self.model.schema.columns
        label = self.model.schema.label
        wanted = self.job.input.label
        if label and isinstance(wanted, int):
            if not -len(columns) <= wanted < len(columns):
                raise ConfigError(f"input.label is {wanted}, but the model has {len(columns)} columns")
            return with_label_at(columns, wanted)
        if label and wanted and str(wanted).lower() != label.name.lower():
            raise ConfigError(
                f"input.label is {wanted!r}, but the model's label is {label}; rename the column"
            )
        return columns


def merge_scoring_counts(left: ScoringCounts, right: ScoringCounts) -> ScoringCounts:
    return {
        "read": merge_read_counts(left["read"], right["read"]),
        "missing": add_up(left["missing"], right["missing"]),
        "unknown": add_up(left["unknown"], right["unknown"]),
    }


def report_scoring_counts(counts: ScoringCounts) -> dict[str, int]:
    """Warn of what may be a broken export, and return the counts of rows."""
    read = counts["read"]
    report_skipped(read)
    _warn_by_column("missing values were filled in", counts["missing"], read["kept"])
    _warn_by_column("values are rare or new", counts["unknown"], read["kept"])
    return {"scored": read["kept"], "skipped": read["skipped"], "filtered": read["filtered"]}


def _warn_by_column(finding: str, counts: dict[str, int], rows: int) -> None:
    most_first = sorted(counts.items(), key=lambda item: -item[1])
    shares = [f"{count:,} ({count / rows:.0%}) in {quoted(name)}" for name, count in most_first if count]
    if shares:
        log.warning(f"{finding}: {listing(shares)}")
