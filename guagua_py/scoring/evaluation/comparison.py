"""`--against` measures a second model on the same rows. Pairing the rows narrows a difference's interval."""

from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.files.shard import FileShard
from guagua_py.data.rows.read_counts import ReadCounts
from guagua_py.errors import ConfigError, DataError, listing, quoted
from guagua_py.learn import metrics
from guagua_py.learn.evaluation import delong, means
from guagua_py.learn.metrics import LOSS_METRIC_NAMES, Metrics
from guagua_py.models.predictor import SupervisedPredictor
from guagua_py.scoring.evaluation.labelled_rows import LabelledRows, LabelledScoring
from guagua_py.tabular.metric_rounds import ScoredBlock, ScoreMeaning


class MetricDifference(TypedDict):
    metric: str
    model: float | None
    against: float | None
    difference: float | None
    """It is the model's figure less the other's."""
    interval: list[float] | None


def check_comparable(model: SupervisedPredictor, other: SupervisedPredictor) -> None:
    if other.task != model.task:
        raise ConfigError(f"--against needs a {model.task} model like the first, not a {other.task} one")
    if other.schema.classes != model.schema.classes:
        own, others = (listing(map(quoted, each.schema.classes)) for each in (model, other))
        raise ConfigError(
            f"the model has the classes {own}, and that of --against {others}; "
            "train both with the same label and input.positive"
        )


class RivalScores:
    """The other model reads the shard by its own columns. Its scores are then handed out in any pieces."""

    def __init__(self, rival: LabelledScoring, shard: FileShard) -> None:
        rows = LabelledRows(rival, shard)
        blocks = shard.blocks()
        for piece in rows:
            blocks.append(rival.model.raw_scores(piece.rows), piece.targets)
        self.counts = rows.counts
        self._blocks: Iterator[tuple[Array, ...]] = blocks.drain()
        self._waiting: tuple[Array, ...] | None = None

    def of_next(self, targets: Array) -> Array:
        """Return the raw scores of the next rows, which have these targets."""
        parts = [self._waiting] if self._waiting else []
        while sum(len(own) for _, own in parts) < len(targets):
            block = next(self._blocks, None)
            if block is None:
                raise _other_rows()
            parts.append(block)
        scores, own_targets = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        if not np.array_equal(own_targets[: len(targets)], targets):
            raise _other_rows()
        self._waiting = scores[:, len(targets) :], own_targets[len(targets) :]
        return np.ascontiguousarray(scores[:, : len(targets)])

    def check_same_rows(self, read: ReadCounts) -> None:
        def outline(counts: ReadCounts) -> list[Any]:
            return [counts["kept"], counts["skipped"], [each["place"] for each in counts["problems"]]]

        if outline(read) != outline(self.counts["read"]["read"]):
            raise _other_rows()


def _other_rows() -> DataError:
    return DataError(
        "the model of --against reads other rows or labels than the first; "
        "correct the rows that only one of them skips, and train both with the same label"
    )


def paired_sums(
    meaning: ScoreMeaning, block: ScoredBlock, rivals_meaning: ScoreMeaning, rivals_block: ScoredBlock
) -> dict[str, Array]:
    """Sum up, for each metric that is a mean, the differences between the two models' figures of a row."""
    own = _row_figures(meaning, block)
    rivals = _row_figures(rivals_meaning, rivals_block)
    names = [name for name in own if name not in LOSS_METRIC_NAMES or meaning.loss == rivals_meaning.loss]
    return means.sums_of(block.weights, {name: own[name] - rivals[name] for name in names})


def _row_figures(meaning: ScoreMeaning, block: ScoredBlock) -> dict[str, Array]:
    task = meaning.schema.task
    figures = metrics.row_figures(task, *meaning.in_label_units(block), meaning.schema.threshold)
    if task == "regression":
        return meaning.own_errors(block) | {"rmse": figures["squares"], "mae": figures["misses"]}
    of_classes = {"accuracy": figures["accuracy"].astype(np.float64), "log_loss": figures["log_loss"]}
    return of_classes | {"brier": figures["squares"]} if task == "binary" else of_classes


def differences(
    own: Metrics, rivals: Metrics, paired: dict[str, Array], placement_sums: Array | None
) -> list[MetricDifference]:
    """Return a row for each metric that both models have. Not every difference has an interval."""
    intervals = {name: means.interval_of(sums) for name, sums in paired.items()}
    if of_squares := intervals.get("rmse"):  # a - b is (a² - b²) / (a + b)
        intervals["rmse"] = [end / (own["rmse"] + rivals["rmse"] or 1) for end in of_squares]
    if placement_sums is not None and own["auc"] is not None and rivals["auc"] is not None:
        intervals["auc"] = of_auc = delong.interval(own["auc"] - rivals["auc"], placement_sums, low=-1.0)
        intervals["gini"] = [2 * end for end in of_auc] if of_auc else None
    rows: list[MetricDifference] = []
    for name in metrics.EVALUATION_NAMES:
        if name in paired or (name in own and name in ("auc", "gini", "pr_auc", "ks", "r2")):
            first: Any = own.get(name)
            second: Any = rivals.get(name)
            difference = None if first is None or second is None else first - second
            rows.append(
                MetricDifference(
                    metric=name,
                    model=first,
                    against=second,
                    difference=difference,
                    interval=intervals.get(name),
                )
            )
    return rows
