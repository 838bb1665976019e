"""A master/worker framework for iterative learning."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from guagua_py.api import Result, run
    from guagua_py.data.shard import Shard
    from guagua_py.errors import ConfigError, DataError, GuaguaError, JobError
    from guagua_py.model.model import Model, load_model
    from guagua_py.program import MasterContext, Program, WorkerContext

__all__ = [
    "ConfigError",
    "DataError",
    "GuaguaError",
    "JobError",
    "MasterContext",
    "Model",
    "Program",
    "Result",
    "Shard",
    "WorkerContext",
    "load_model",
    "run",
]

# Imported on first use: every process of every job pays for what this module loads.
_MODULES = ("errors", "program", "data.shard", "model.model", "api")


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in _MODULES:
            if hasattr(loaded := importlib.import_module(f"{__name__}.{module}"), name):
                return getattr(loaded, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
