"""details.json holds what the report shows beyond the summary: columns, curves and importances."""

import json
from typing import Literal, NotRequired, TypedDict

from guagua_py.data.table.descriptions import ColumnDescription
from guagua_py.filenames import DETAILS_FILE
from guagua_py.learn.evaluation.bands import ScoreTables
from guagua_py.models.card.table import CardTable
from guagua_py.models.explanation.coefficients import ReportedCoefficients
from guagua_py.models.report.distributions import DistributionDetails
from guagua_py.program import MasterContext

DETAILS_VERSION = 1


class Dependence(TypedDict):
    """This is the partial dependence of the predictions on one column."""

    column: str
    kind: str
    values: list[float | str | None]
    """They are categories, or numbers that rise and then None, for a missing one. A date counts days."""
    means: dict[str, list[float]]
    """A quantity, or each of a few labels, has a mean prediction for each value."""


class Explanation(TypedDict, total=False):
    importance: dict[str, float]
    importance_measure: Literal["gain"]
    """Without it, the importances are those of permutation."""
    dependence: list[Dependence]
    scorecard: CardTable
    coefficients: ReportedCoefficients


class Details(DistributionDetails, Explanation):
    """Only a finished supervised model has curves and an explanation."""

    version: int
    columns: list[ColumnDescription]
    curves: NotRequired[dict[str, list[list[float]]]]
    data: NotRequired[dict[str, str]]
    score_tables: NotRequired[ScoreTables]


def save_details(details: Details, context: MasterContext) -> None:
    context.save(DETAILS_FILE, json.dumps(details))
