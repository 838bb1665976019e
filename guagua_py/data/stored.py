"""Models and checkpoints as files: safetensors with a JSON description, a version and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from guagua_py.arrays import Array, raw_bytes
from guagua_py.data import values
from guagua_py.errors import DataError

FORMAT_VERSION = 1

# One key holds all metadata, because safetensors writes several in a random order.
_METADATA_KEY = "guagua"


class Stored(NamedTuple):
    description: dict[str, Any]
    tensors: dict[str, Array]

    @classmethod
    def of_value(cls, kind: str, value: Any) -> "Stored":
        """Any plain value. Its arrays become tensors, named after their keys."""
        tensors: dict[str, Array] = {}

        def place(array: Array, key: str) -> str:
            name = key if key.isascii() and key[:1].isalpha() and key not in tensors else f"{len(tensors)}"
            is_tensor = array.dtype.kind in "biuf" and array.dtype.isnative and array.itemsize <= 8
            tensors[name] = array if is_tensor else np.frombuffer(raw_bytes(array), np.uint8)
            return name

        return cls({"kind": kind, "value": values.outline(value, place)}, tensors)

    def value(self) -> Any:
        return values.rebuild(
            self.description["value"],
            lambda name, dtype, count: np.frombuffer(raw_bytes(self.tensors[name]), dtype, count),
        )

    def to_bytes(self) -> bytes:
        # safetensors saves a strided array with wrong values and no error.
        tensors = {name: np.ascontiguousarray(tensor) for name, tensor in self.tensors.items()}
        description = {"version": FORMAT_VERSION, **self.description}
        description["sha256"] = _checksum(description, tensors)
        return safetensors.numpy.save(tensors, {_METADATA_KEY: json.dumps(description)})

    @classmethod
    def read(cls, file: Path, noun: str = "model") -> "Stored":
        try:
            with safetensors.safe_open(file, "numpy") as stored:
                description = json.loads((stored.metadata() or {})[_METADATA_KEY])
                tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
            if description["version"] > FORMAT_VERSION:
                raise NewerFormat(
                    f"{file} has format version {description['version']}; upgrade guagua-py to read it"
                )
            intact = description.pop("sha256") == _checksum(description, tensors)
        except (safetensors.SafetensorError, OSError, KeyError, ValueError, TypeError) as error:
            raise DataError(
                f"{file} is not a whole guagua {noun} ({error}); copy or train it again"
            ) from None
        if not intact:
            raise DataError(f"{file} is damaged: its checksum does not match; copy or train it again")
        return cls(description, tensors)


class NewerFormat(DataError):
    """A later release wrote the file."""


def _checksum(description: dict[str, Any], tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(raw_bytes(tensors[name]))
    return digest.hexdigest()
