"""details.json holds what the report shows beyond the summary: columns, curves and importances."""

import json
from typing import NotRequired, TypedDict

from guagua_py.data.table.descriptions import ColumnDescription
from guagua_py.filenames import DETAILS_FILE
from guagua_py.program import MasterContext

DETAILS_VERSION = 1


class Details(TypedDict):
    """Only a finished supervised model has curves and importances."""

    version: int
    columns: list[ColumnDescription]
    curves: NotRequired[dict[str, list[list[float]]]]
    importance: NotRequired[dict[str, float]]


def save_details(details: Details, context: MasterContext) -> None:
    context.save(DETAILS_FILE, json.dumps(details))
