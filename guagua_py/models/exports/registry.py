"""The registry says which kind of model can be exported in which format."""

import importlib
from collections.abc import Callable
from typing import Any

from guagua_py.errors import ConfigError, listing

# An exporter is imported only when it is used, as its library may be large or absent.
EXPORTERS = {
    "onnx": {"network": "onnx_export:to_onnx"},
    "pmml": {"network": "pmml_export:to_pmml"},
    "encog": {"network": "encog:to_encog"},
}


def find_exporter(kind: str, format: str, description: str) -> Callable[[Any], bytes]:
    by_kind = EXPORTERS.get(format.lower())
    if by_kind is None:
        raise ConfigError(f"there is no export format {format!r}; use {listing(EXPORTERS)}")
    if kind not in by_kind:
        raise ConfigError(
            f"{description} cannot be exported as {format}, which takes a {' or '.join(by_kind)}; "
            "score with guagua predict"
        )
    module, _, function = by_kind[kind].partition(":")
    exporter: Callable[[Any], bytes] = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    return exporter
