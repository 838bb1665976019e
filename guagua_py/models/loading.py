"""Opens a saved model: a network, or the state of another program."""

import logging
import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.config.job import Job
from guagua_py.data.rows.batch import Features
from guagua_py.data.rows.dataframes import features_of
from guagua_py.data.table.schema import Schema
from guagua_py.errors import ConfigError, DataError, GuaguaError, JobError, explain
from guagua_py.filenames import MODEL_FILE
from guagua_py.models.exports import encog
from guagua_py.models.network import NETWORK, Model
from guagua_py.program import Program
from guagua_py.registry import BUILT_IN, create_program, name_of
from guagua_py.serialization.program_state import PROGRAM_STATE
from guagua_py.serialization.tensor_file import TensorFile
from guagua_py.storage import remote

log = logging.getLogger(__name__)


class ProgramModel:
    """A program's last state. It holds no code, so `predict` needs the program to be named."""

    def __init__(self, content: dict[str, Any], code: Any = None) -> None:
        self.program: str = content["program"]
        self.state: Any = content["state"]
        self.dtype: str = content["dtype"]
        self.is_of_table: bool = content["table"]
        self._content, self._code = content, code

    @cached_property
    def schema(self) -> Schema:
        return Schema.from_value(self._content["schema"]["columns"])

    def predict(self, rows: Any) -> Any:
        """Of a table as `Model.predict` takes one, or of lines if the program reads those."""
        if self.is_of_table:
            columns = self.prediction_columns(features_of(rows, self.schema, self.dtype))
        else:
            columns = self.prediction_columns([rows] if isinstance(rows, str) else list(rows))
        return columns.get("prediction", columns)

    def prediction_columns(self, rows: Features | list[str]) -> dict[str, Array]:
        program, count = self.predictor, rows.rows if isinstance(rows, Features) else len(rows)
        try:
            found = program.predict(
                self.state, self.schema.encode_rows(rows) if isinstance(rows, Features) else rows
            )
        except GuaguaError:
            raise
        except Exception as error:
            raise JobError(f"predict failed: {explain(error)}") from error
        named = found if isinstance(found, dict) else {"prediction": found}
        columns = {str(name): np.asarray(column) for name, column in named.items()}
        for name, column in columns.items():
            if column.shape != (count,):
                raise JobError(
                    f"predict gave {name!r} the shape {column.shape} for {count} rows; "
                    "return one value per row, or a dict of such columns"
                )
        return columns

    @cached_property
    def predictor(self) -> Program:
        content, code = self._content, self._code
        if code is None and not (content["built_in"] and self.program in BUILT_IN):
            raise ConfigError(
                f"the model is of the program {self.program}, and holds no code; "
                f"name it with --program FILE.py:{self.program}, or in Python load_model(path, program=…)"
            )
        name = self.program if code is None else code if isinstance(code, str) else name_of(code)
        job = Job(program=name, params=content["params"])
        program = create_program(job, None if isinstance(code, str | None) else {name: code})
        if type(program).predict is Program.predict:
            raise ConfigError(
                f"{type(program).__name__} has no predict method, so its model cannot score rows"
            )
        if not content["built_in"] and self.program != type(program).__name__:
            log.warning(f"the model was made by {self.program}, and {type(program).__name__} scores with it")
        program.job = replace(job, model=replace(job.model, dtype=content["dtype"]))
        program.schema = content["schema"]
        return program


def load_model(path: str | os.PathLike[str], program: Any = None) -> Any:
    """Open the model in an output folder, or a model file: a `Model`, or else a `ProgramModel`.

    `program` is the class, or its name as file.py:Class, that predicts with a model of your own program.
    """
    if remote.is_remote(path):
        entry = remote.info(str(path))
        uri = f"{entry.path}/{MODEL_FILE}" if entry and entry.is_folder else str(path)
        if not remote.info(uri):
            raise ConfigError(f"there is no model at {uri}; name the output folder of a finished job")
        with tempfile.TemporaryDirectory() as scratch:
            remote.download(uri, copy := Path(scratch, MODEL_FILE))
            try:
                return load_model(copy, program)
            except DataError as error:
                raise DataError(str(error).replace(str(copy), uri)) from None
    file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise ConfigError(f"there is no model at {file}; name the output folder of a finished job")
    with suppress(OSError), open(file, "rb") as content:
        if encog.MAGIC in content.read(len(encog.MAGIC) + 3):  # after any byte order mark
            return encog.from_encog(file)
    stored = TensorFile.read(file, [NETWORK, PROGRAM_STATE], "model")
    if stored.kind.name == "network":
        return Model.from_stored(stored)
    return ProgramModel(stored.value(), program)


def as_network(model: Model | ProgramModel, purpose: str) -> Model:
    if isinstance(model, ProgramModel):
        raise ConfigError(
            f"only a model of nn, logistic or linear can be {purpose}; this is of {model.program}"
        )
    return model
