"""Models and checkpoints are safetensors files with a JSON description, a format version and a checksum."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors
import safetensors.numpy

from guagua_py.arrays import Array, raw_bytes
from guagua_py.errors import DataError
from guagua_py.serialization import values

# One key holds all metadata, because safetensors writes several in a random order.
_METADATA_KEY = "guagua"
# Tensors are stored in this order of their types, which keeps each one aligned.
_DTYPES = {
    "uint64": "U64",
    "int64": "I64",
    "float64": "F64",
    "float32": "F32",
    "uint32": "U32",
    "int32": "I32",
    "float16": "F16",
    "uint16": "U16",
    "int16": "I16",
    "int8": "I8",
    "uint8": "U8",
    "bool": "BOOL",
}


class FileKind(NamedTuple):
    """A kind of stored file has a format version of its own, so a new field in one outdates no other."""

    name: str
    version: int


class DamagedFile(DataError):
    """The file is cut short or altered. `fault` says how, without the remedy."""

    def __init__(self, fault: str) -> None:
        super().__init__(f"{fault}; copy or train it again")
        self.fault = fault


class TensorFile(NamedTuple):
    """This is the content of one file. `kind.version` is the version that the file was written in."""

    kind: FileKind
    description: dict[str, Any]
    tensors: dict[str, Array]

    @classmethod
    def of_value(cls, kind: FileKind, value: Any) -> Self:
        """Store any plain value. Its arrays become tensors, which are named after their keys."""
        tensors: dict[str, Array] = {}

        def place(array: Array, key: str) -> str:
            is_usable_name = key.isascii() and key[:1].isalpha() and key not in tensors
            name = key if is_usable_name else str(len(tensors))
            is_tensor = array.dtype.kind in "biuf" and array.dtype.isnative and array.itemsize <= 8
            tensors[name] = array if is_tensor else np.frombuffer(raw_bytes(array), np.uint8)
            return name

        return cls(kind, {"value": values.outline(value, place)}, tensors)

    def value(self) -> Any:
        """Return the value that `of_value` was given."""

        def fetch(name: str, dtype: Any, count: int) -> Array:
            return np.frombuffer(raw_bytes(self.tensors[name]), dtype, count)

        return values.rebuild(self.description["value"], fetch)

    def to_bytes(self) -> bytes:
        return b"".join(self.pieces())

    def pieces(self) -> list[memoryview]:
        """Return the file as its header and the tensors' own memory. The library would copy them twice."""
        tensors = {name: np.ascontiguousarray(tensor) for name, tensor in self.tensors.items()}
        metadata = {"version": self.kind.version, "kind": self.kind.name, **self.description}
        metadata["sha256"] = _checksum(metadata, tensors)
        names = sorted(tensors, key=lambda name: (list(_DTYPES).index(tensors[name].dtype.name), name))
        header: dict[str, Any] = {"__metadata__": {_METADATA_KEY: json.dumps(metadata)}}
        start = 0
        for name in names:
            tensor = tensors[name]
            offsets = [start, start + tensor.nbytes]
            header[name] = {
                "dtype": _DTYPES[tensor.dtype.name],
                "shape": tensor.shape,
                "data_offsets": offsets,
            }
            start += tensor.nbytes
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        length = len(text).to_bytes(8, "little")
        return [memoryview(length + text), *(raw_bytes(tensors[name]) for name in names)]

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Undo `to_bytes` within one process. Only `read` checks for damage."""
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        metadata = json.loads(header["__metadata__"][_METADATA_KEY])
        kind = FileKind(metadata.pop("kind"), metadata.pop("version"))
        del metadata["sha256"]
        return cls(kind, metadata, safetensors.numpy.load(content))

    @classmethod
    def read(cls, file: Path, kinds: Iterable[FileKind], noun: str, address: str | None = None) -> Self:
        """Read a file of one of `kinds`, in that kind's version or an earlier one.

        Messages call the file a `noun`, and name `address` if `file` is only a local copy of that.
        """
        shown = address or file
        newest = dict(kinds)
        try:
            with safetensors.safe_open(file, "numpy") as opened:
                metadata = json.loads((opened.metadata() or {})[_METADATA_KEY])
                tensors = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
            kind = FileKind(metadata["kind"], metadata["version"])
            # The version comes first, because a later one may compute its checksum in another way.
            if kind.version > newest.get(kind.name, kind.version):
                raise DataError(f"{shown} has format version {kind.version}; upgrade guagua-py to read it")
            is_intact = metadata.pop("sha256") == _checksum(metadata, tensors)
        except (safetensors.SafetensorError, OSError, KeyError, ValueError, TypeError) as error:
            raise DamagedFile(f"{shown} is not a whole guagua {noun} ({error})") from None
        if not is_intact:
            raise DamagedFile(f"{shown} is damaged: its checksum does not match")
        if kind.name not in newest:
            raise DataError(f"{shown} holds a {kind.name}, which this release cannot use as a {noun}")
        del metadata["kind"], metadata["version"]
        return cls(kind, metadata, tensors)


def _checksum(metadata: dict[str, Any], tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(raw_bytes(tensors[name]))
    return digest.hexdigest()
