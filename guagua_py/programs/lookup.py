"""From the `program` key to a program."""

import importlib
import inspect
import os
import runpy
import sys

from guagua_py.errors import ConfigError, explain, listing, suggestion
from guagua_py.program import Program

_BUILT_IN = {"nn": "guagua_py.programs.nn:NeuralNetwork"}


def find_program(name: str) -> type[Program]:
    source, colon, class_name = _BUILT_IN.get(name, name).rpartition(":")
    if not colon:
        advice = suggestion(name, _BUILT_IN) or f"; use {listing(_BUILT_IN)}, module:Class or file.py:Class"
        raise ConfigError(f"unknown program {name!r}{advice}")
    try:
        # A file's classes belong to no importable module, so they travel to the workers by value.
        members = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except (FileNotFoundError, ModuleNotFoundError) as error:
        raise ConfigError(f"program: cannot load {source}: {error}") from None
    except Exception as error:
        raise ConfigError(f"program: cannot load {source}: {explain(error)}") from error
    if class_name not in members:
        raise ConfigError(f"program: {source} has no {class_name}{suggestion(class_name, members)}")
    return checked(members[class_name])


def checked(candidate: object) -> type[Program]:
    if not (isinstance(candidate, type) and issubclass(candidate, Program)):
        raise ConfigError(f"program: {candidate!r} is not a subclass of guagua_py.Program")
    if inspect.isabstract(candidate):
        raise ConfigError(
            f"program: {candidate.__name__} lacks {listing(sorted(candidate.__abstractmethods__))}"
        )
    return candidate


def create(program_class: type[Program]) -> Program:
    try:
        return program_class()
    except Exception as error:
        raise ConfigError(f"program: cannot create {program_class.__name__}: {explain(error)}") from error


def name_of(program: type[Program]) -> str:
    """The `program` key that finds this class again."""
    if program.__module__ == "<run_path>":
        raise ConfigError('it runs a job when it is loaded; put that under if __name__ == "__main__"')
    script = getattr(sys.modules["__main__"], "__file__", None) if program.__module__ == "__main__" else None
    return f"{os.path.abspath(script) if script else program.__module__}:{program.__qualname__}"
