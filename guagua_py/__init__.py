"""A master/worker framework for iterative learning."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from guagua_py import testing
    from guagua_py.api import Result, run
    from guagua_py.errors import ConfigError, DataError, GuaguaError, JobError
    from guagua_py.learn.optimizers.chain import Rule, RuleContext
    from guagua_py.models.loading import ProgramModel, load_model
    from guagua_py.models.network import Model
    from guagua_py.program import Interceptor, MasterContext, Program, RecordProgram, Shard, WorkerContext
    from guagua_py.tabular.table_program import Dataset, TableProgram

__all__ = [
    "ConfigError",
    "DataError",
    "Dataset",
    "GuaguaError",
    "Interceptor",
    "JobError",
    "MasterContext",
    "Model",
    "Program",
    "ProgramModel",
    "RecordProgram",
    "Result",
    "Rule",
    "RuleContext",
    "Shard",
    "TableProgram",
    "WorkerContext",
    "load_model",
    "run",
    "testing",
]

# Imported on first use: every process of every job pays for what this module loads.
_MODULES = (
    "errors",
    "program",
    "learn.optimizers.chain",
    "data.files.shard",
    "tabular.table_program",
    "models.loading",
    "api",
)


def __getattr__(name: str) -> Any:
    if name == "testing":
        return importlib.import_module(f"{__name__}.testing")
    if name in __all__:
        for module in _MODULES:
            if hasattr(loaded := importlib.import_module(f"{__name__}.{module}"), name):
                return getattr(loaded, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
