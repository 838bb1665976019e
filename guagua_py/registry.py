"""From the keys that name code (a program, interceptors, rules) to that code."""

import importlib
import inspect
import logging
import os
import runpy
import sys
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Any, TypeVar

import cloudpickle

from guagua_py.config.job import InputSettings, Job
from guagua_py.errors import ConfigError, explain, listing, suggestion
from guagua_py.program import Interceptor, Program

BUILT_IN = {
    "nn": "guagua_py.programs.nn.program:NeuralNetwork",
    "logistic": "guagua_py.programs.regression:Logistic",
    "linear": "guagua_py.programs.regression:Linear",
    "kmeans": "guagua_py.programs.kmeans:KMeans",
    "sum": "guagua_py.programs.sum:Sum",
}

_FOR_ANY_LINES = (
    "paths",
    "test_paths",
    "validation_paths",
    "encoding",
    "multiline",
    "shard_bytes",
    "combine_files",
)
_FOR_TABLES = [f"input.{field.name}" for field in fields(InputSettings) if field.name not in _FOR_ANY_LINES]

log = logging.getLogger(__name__)

Made = TypeVar("Made")


def create_program(job: Job, given: Mapping[str, Any] | None = None) -> Program:
    """The job's program, with all other code that the job names. `given` holds code that is at hand."""
    members_of = cache(_members)

    def find(key: str, name: str) -> Any:
        if given and name in given:
            return given[name]
        source, colon, member = (BUILT_IN.get(name, name) if key == "program" else name).rpartition(":")
        if not colon and key == "program":
            advice = suggestion(name, BUILT_IN) or f"; use {listing(BUILT_IN)}, module:Class or file.py:Class"
            raise ConfigError(f"unknown program {name!r}{advice}")
        if not colon:
            raise ConfigError(f"{key} has {name!r}; write module:Name or file.py:Name")
        try:
            members = members_of(source)
        except (FileNotFoundError, ModuleNotFoundError) as error:
            raise ConfigError(f"{key}: cannot load {source}: {error}") from None
        except Exception as error:
            raise ConfigError(f"{key}: cannot load {source}: {explain(error)}") from error
        if member not in members:
            raise ConfigError(f"{key}: {source} has no {member}{suggestion(member, members)}")
        return members[member]

    program = _create("program", find("program", job.program), Program)  # type: ignore[type-abstract]
    if not program.reads_tables and (unused := job.changed(*_FOR_TABLES)):
        log.warning(
            f"{type(program).__name__} reads plain lines, so {listing(unused)} has no effect "
            "unless its own code sees to that"
        )
    for side in ("master", "worker"):
        key, attribute = f"interceptors.{side}", f"{side}_interceptors"
        listed = [*getattr(program, attribute), *(find(key, name) for name in job.value(key))]
        setattr(program, attribute, [_create(key, each, Interceptor) for each in listed])
    program.named_code = {name: find("update.processors", name) for name in job.update.processors}
    if ":" in job.update.rule:
        program.named_code[job.update.rule] = find("update.rule", job.update.rule)
    return program


def name_of(code: Any) -> str:
    """The name that finds this class or function again."""
    named = code if hasattr(code, "__qualname__") else type(code)
    if named.__module__ == "<run_path>" and "<run_path>" in sys.modules:
        raise ConfigError('it runs a job when it is loaded; put that under if __name__ == "__main__"')
    script = getattr(sys.modules["__main__"], "__file__", None) if named.__module__ == "__main__" else None
    return f"{os.path.abspath(script) if script else named.__module__}:{named.__qualname__}"


def _members(source: str) -> dict[str, Any]:
    if not source.endswith(".py"):
        return vars(importlib.import_module(source))
    # A file's classes belong to no importable module, so they travel to the workers by value.
    folder, before = os.path.dirname(os.path.abspath(source)), set(sys.modules)
    sys.path.insert(0, folder)
    try:
        return runpy.run_path(source)
    finally:
        sys.path.remove(folder)
        for name in set(sys.modules) - before:  # and so do the modules beside it
            if getattr(sys.modules[name], "__file__", None) == os.path.join(folder, f"{name}.py"):
                cloudpickle.register_pickle_by_value(sys.modules[name])


def _create(key: str, found: Any, kind: type[Made]) -> Made:
    if isinstance(found, kind):
        return found
    if not (isinstance(found, type) and issubclass(found, kind)):
        raise ConfigError(f"{key}: {found!r} is not a subclass of guagua_py.{kind.__name__}")
    if inspect.isabstract(found):
        raise ConfigError(
            f"{key}: {found.__name__} lacks {listing(sorted(vars(found)['__abstractmethods__']))}"
        )
    try:
        return found()
    except Exception as error:
        raise ConfigError(f"{key}: cannot create {found.__name__}: {explain(error)}") from error
