"""Several tensor files nest in one, which stores their equal tensors and equal parts of JSON once."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from guagua_py.arrays import Array, raw_bytes
from guagua_py.serialization.tensor_file import FileKind, TensorFile

_SHORT_TEXT = 64
"""A list or a dict stays whole if its items average fewer characters than this."""


def nest(kind: FileKind, files: Iterable[TensorFile]) -> TensorFile:
    pool = _Pool()
    entries = []
    for file in files:
        tensors = {name: pool.add_tensor(file.tensors[name]) for name in sorted(file.tensors)}
        entries.append([*file.kind, pool.add_part(file.description), tensors])
    return TensorFile(kind, {"files": entries, "parts": pool.parts}, pool.tensors)


def unnest(file: TensorFile) -> list[TensorFile]:
    """Return the files that `nest` was given. What is equal among them is one object."""
    values: list[Any] = []
    for part in file.description["parts"]:
        if "dict" in part:
            values.append({key: values[number] for key, number in part["dict"].items()})
        elif "list" in part:
            values.append([values[number] for number in part["list"]])
        else:
            values.append(part["value"])
    files = []
    for kind, version, description, stored_names in file.description["files"]:
        tensors = {name: file.tensors[stored] for name, stored in stored_names.items()}
        files.append(TensorFile(FileKind(kind, version), values[description], tensors))
    return files


class _Pool:
    def __init__(self) -> None:
        self.parts: list[dict[str, Any]] = []
        """A part is a whole value, or a list or a dict of the numbers of earlier parts."""
        self.tensors: dict[str, Array] = {}
        self._part_numbers: dict[str, int] = {}
        self._tensor_names: dict[tuple[Any, ...], str] = {}

    def add_part(self, value: Any) -> int:
        text = json.dumps(value)
        if text not in self._part_numbers:
            part = self._part_of(value, len(text))
            self._part_numbers[text] = len(self.parts)
            self.parts.append(part)
        return self._part_numbers[text]

    def add_tensor(self, tensor: Array) -> str:
        key = (tensor.dtype.str, tensor.shape, hashlib.sha256(raw_bytes(tensor)).digest())
        name = self._tensor_names.setdefault(key, str(len(self._tensor_names)))
        self.tensors.setdefault(name, tensor)
        return name

    def _part_of(self, value: Any, characters: int) -> dict[str, Any]:
        if not isinstance(value, (dict, list)) or characters < _SHORT_TEXT * len(value):
            return {"value": value}
        if isinstance(value, dict):
            return {"dict": {key: self.add_part(item) for key, item in value.items()}}
        return {"list": [self.add_part(item) for item in value]}
