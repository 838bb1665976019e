"""The master pickles the program for its workers. Pickles travel only that way: a master never loads one."""

import copy
import io
import marshal
import sys
from types import CodeType
from typing import Any

import cloudpickle

from guagua_py.errors import ConfigError, JobError
from guagua_py.program import Program

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, item: Any) -> Any:
        # cloudpickle drops a code object's file name, which a worker's error should show.
        if isinstance(item, CodeType):
            return _load_code, (_PYTHON, marshal.dumps(item))
        return super().reducer_override(item)


def _load_code(python: str, code: bytes) -> Any:
    if python != _PYTHON:
        raise JobError(
            f"the program was compiled for Python {python}, and this worker runs {_PYTHON}; use the same"
        )
    return marshal.loads(code)


def copy_for_workers(program: Program) -> Program:
    """Return a shallow copy without the master's interceptors, which need not be picklable."""
    program = copy.copy(program)
    program.master_interceptors = ()
    return program


def pickle_program(program: Program) -> bytes:
    """Return the workers' copy of a program as bytes for `pickle.loads`."""
    pickled = io.BytesIO()
    workers_copy = copy_for_workers(program)
    try:
        _Pickler(pickled).dump(workers_copy)
    except Exception as error:
        raise ConfigError(
            f"{type(program).__name__} cannot be sent to the workers: {error}; "
            "open files and connections in load"
        ) from error
    return pickled.getvalue()
