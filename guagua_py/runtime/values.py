"""The values that states, messages and results are made of, and their form as bytes. No pickle."""

import json
import math
from typing import Any

import numpy as np

from guagua_py.arrays import ALIGNMENT, Array, raw_bytes
from guagua_py.errors import JobError

MAX_DEPTH = 64
_ARRAY_KINDS = "biufcSU"
_SCALARS = frozenset([type(None), bool, int, float, str, bytes])
_LENGTH_BYTES = 8


def plain(value: Any, name: str, copy: bool = False) -> Any:
    """The value as it would arrive over the wire, so that no merge depends on whether it travelled."""
    return _plain(value, copy, (name,))


def _plain(value: Any, copy: bool, path: tuple[str | int, ...]) -> Any:
    if type(value) in _SCALARS:
        return value
    if len(path) > MAX_DEPTH:
        raise JobError(f"{_spelled(path[:4])}… is nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str):
                raise JobError(f"{_spelled(path)} has the key {key!r}; keys must be strings")
        return {key: _plain(item, copy, (*path, key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, copy, (*path, n)) for n, item in enumerate(value)]
    if type(value) in (np.ndarray, np.memmap) and value.dtype.kind in _ARRAY_KINDS:
        return np.array(value, order="C", copy=copy or None)
    if isinstance(value, np.generic) and value.dtype.kind in _ARRAY_KINDS and type(value.item()) in _SCALARS:
        return value.item()
    kind = (
        f"{type(value).__name__} of {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
    )
    raise JobError(
        f"{_spelled(path)} is of type {kind}; "
        "use dicts, lists, numeric arrays, numbers, strings, bytes and None"
    )


def _spelled(path: tuple[str | int, ...]) -> str:
    return f"{path[0]}" + "".join(f"[{step!r}]" for step in path[1:])


def encode(value: Any) -> list[memoryview]:
    """A plain value as pieces to send one after another: a JSON outline, then the arrays' own memory."""
    pieces: list[memoryview] = []
    size = 0

    def place(content: memoryview) -> int:
        nonlocal size
        start = size + -size % ALIGNMENT
        pieces.extend([memoryview(bytes(start - size)), content])
        size = start + len(content)
        return start

    def outline(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return {"array": [item.dtype.str, item.shape, place(raw_bytes(item))]}
        if isinstance(item, bytes):
            return {"bytes": [len(item), place(memoryview(item))]}
        if isinstance(item, dict):
            return {"dict": {key: outline(inner) for key, inner in item.items()}}
        return [outline(inner) for inner in item] if isinstance(item, list) else item

    text = json.dumps(outline(value), separators=(",", ":")).encode()
    text += b" " * (-(_LENGTH_BYTES + len(text)) % ALIGNMENT)
    return [memoryview(len(text).to_bytes(_LENGTH_BYTES, "little") + text), *pieces]


def decode(payload: Array) -> Any:
    """Arrays are views of `payload`. Raises ValueError where it is malformed."""
    end = _LENGTH_BYTES + int.from_bytes(payload[:_LENGTH_BYTES].tobytes(), "little")
    body = payload[end:]

    def rebuild(item: Any) -> Any:
        if not isinstance(item, dict):
            return [rebuild(inner) for inner in item] if isinstance(item, list) else item
        if "dict" in item:
            return {key: rebuild(inner) for key, inner in item["dict"].items()}
        if "bytes" in item:
            length, start = item["bytes"]
            return np.frombuffer(body, np.uint8, length, start).tobytes()
        dtype, shape, start = item["array"]
        if np.dtype(dtype).kind not in _ARRAY_KINDS:
            raise ValueError(f"an array of {dtype}")
        return np.frombuffer(body, dtype, math.prod(shape), start).reshape(shape)

    try:
        return rebuild(json.loads(payload[_LENGTH_BYTES:end].tobytes()))
    except (KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(repr(error)) from None
