"""This module writes the text of `guagua calibrate`."""

from collections.abc import Mapping, Sequence
from typing import Any

from guagua_py.cli.text import aligned
from guagua_py.cli.text.evaluation import metric_text, row_counts_text
from guagua_py.learn.metrics import EVALUATION_NAMES
from guagua_py.models.predictor import SupervisedPredictor
from guagua_py.models.scorecard import ScorecardModel


def calibration_text(fit: Mapping[str, Any], model: SupervisedPredictor, output: str) -> str:
    schema = model.schema
    predicted, observed = (
        ("mean_score", "observed_rate") if schema.classes else ("mean_prediction", "mean_label")
    )

    def change(key: str, pair: Sequence[float]) -> tuple[str, str]:
        return EVALUATION_NAMES[key], "{} before, {} after".format(*(metric_text(key, each) for each in pair))

    facts = [
        ("rows", row_counts_text(fit["rows"])),
        ("slope", f"{fit['slope']:.6g}"),
        ("shift", f"{fit['shift']:.6g}"),
        (EVALUATION_NAMES[observed], metric_text(observed, fit["observed"])),
        change(predicted, fit["predicted"]),
        change(fit["metric"], fit["error"]),
    ]
    if schema.threshold is not None:
        facts.append(("threshold", f"{schema.threshold}, of the new scores"))
    if isinstance(model, ScorecardModel):
        facts += _scale_facts(model)
    return "\n".join(aligned([*facts, ("output", output)]))


def _scale_facts(card: ScorecardModel) -> list[tuple[str, str]]:
    scale = card.scale
    meaning = f"{scale.offset:.1f} points now stand for even odds, and {scale.pdo:.1f} more double the odds"
    if card.schema.threshold is None:
        return [("scale", meaning)]
    return [("cut-off", f"approve from {card.cutoff_points + 1} points"), ("scale", meaning)]
