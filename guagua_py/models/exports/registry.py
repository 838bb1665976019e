"""The registry says which kind of model can be exported in which format."""

import importlib
from collections.abc import Callable

from guagua_py.errors import ConfigError, listing

# An exporter is imported only when it is used, as its library may be large or absent.
EXPORTERS = {
    "onnx": {
        "network": "onnx_export:to_onnx",
        "glm": "onnx_export:glm_to_onnx",
        "trees": "trees_onnx:to_onnx",
        "scorecard": "scorecard.onnx_export:to_onnx",
        "ensemble": "ensemble_onnx:to_onnx",
    },
    "pmml": {
        "network": "pmml_export:to_pmml",
        "glm": "pmml_export:glm_to_pmml",
        "trees": "trees_pmml:to_pmml",
        "scorecard": "scorecard.pmml_export:to_pmml",
    },
    "lightgbm": {"trees": "trees_lightgbm:to_lightgbm"},
    "lightgbm-columns": {"trees": "trees_lightgbm:to_lightgbm_columns"},
    "sql": dict.fromkeys(("network", "glm", "trees", "scorecard", "ensemble"), "sql.export:to_sql"),
    "encog": {"network": "encog:to_encog"},
}
COLUMN_MAPPINGS = {"lightgbm": "lightgbm-columns"}
"""These formats take no raw columns. A second export says how the columns become their inputs."""

FORMATS_WITHOUT_LABELS = ("lightgbm", "encog")
"""These formats give only scores, so they cannot carry `model.threshold`."""


def find_exporter(kind: str, format: str, description: str) -> Callable[..., bytes]:
    by_kind = EXPORTERS.get(format.lower())
    if by_kind is None:
        raise ConfigError(f"there is no export format {format!r}; use {listing(EXPORTERS)}")
    if kind not in by_kind:
        possible = [name for name, kinds in EXPORTERS.items() if kind in kinds]
        # SQL is no sure remedy, as it takes only some models of a kind.
        others = [name for name in possible if name not in (*COLUMN_MAPPINGS.values(), "sql")]
        remedy = f"use {' or '.join(others)}" if others else "score with guagua predict"
        raise ConfigError(f"{description} cannot be exported as {format}; {remedy}")
    module, _, function = by_kind[kind].partition(":")
    exporter: Callable[..., bytes] = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    return exporter
