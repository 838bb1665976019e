"""The values that states, messages and results are made of, and their form as bytes. No pickle."""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from guagua_py.arrays import ALIGNMENT, Array, raw_bytes
from guagua_py.errors import JobError

MAX_DEPTH = 64
_ARRAY_KINDS = "biufcSU"
_SCALARS = frozenset([type(None), bool, int, float, str, bytes])
_LENGTH_BYTES = 8
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def plain(value: Any, name: str, copy: bool = False) -> Any:
    """The value as it would arrive over the wire, so that no merge depends on whether it travelled."""
    return _plain(value, copy, (name,))


def _plain(value: Any, copy: bool, path: tuple[str | int, ...]) -> Any:
    if type(value) in _SCALARS:
        return value
    if type(value) in (np.ndarray, np.memmap) and value.dtype.kind in _ARRAY_KINDS:
        return np.array(value, order="C", copy=copy or None)
    if len(path) > MAX_DEPTH:
        raise JobError(f"{_spelled(path[:4])}… is nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        items = {}
        for key, item in value.items():
            if not isinstance(key, str):
                raise JobError(f"{_spelled(path)} has the key {key!r}; keys must be strings")
            items[key] = _plain(item, copy, (*path, key))
        return items
    if isinstance(value, (list, tuple)):
        return [_plain(item, copy, (*path, n)) for n, item in enumerate(value)]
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


def outline(value: Any, place: Callable[[Array, str], Any], name: str = "") -> Any:
    """A plain value as JSON. `place` takes each array with its nearest key, and says where it went."""
    if isinstance(value, np.ndarray):
        return {"array": [value.dtype.str, value.shape, place(value, name)]}
    if isinstance(value, bytes):
        return {"bytes": [len(value), place(np.frombuffer(value, np.uint8), name)]}
    if isinstance(value, dict):
        return {"dict": {key: outline(item, place, key) for key, item in value.items()}}
    return [outline(item, place, name) for item in value] if isinstance(value, list) else value


def rebuild(item: Any, fetch: Callable[[Any, DTypeLike, int], Array]) -> Any:
    """The value of an outline. `fetch` takes where an array went, its type and its length."""
    if not isinstance(item, dict):
        return [rebuild(inner, fetch) for inner in item] if isinstance(item, list) else item
    if "dict" in item:
        return {key: rebuild(inner, fetch) for key, inner in item["dict"].items()}
    if "bytes" in item:
        length, where = item["bytes"]
        return fetch(where, np.uint8, length).tobytes()
    dtype, shape, where = item["array"]
    if np.dtype(dtype).kind not in _ARRAY_KINDS:
        raise ValueError(f"an array of {dtype}")
    return fetch(where, dtype, math.prod(shape)).reshape(shape)


def encode(value: Any) -> list[memoryview]:
    """A plain value as pieces to send one after another: a JSON outline, then the arrays' own memory."""
    pieces: list[memoryview] = []
    size = 0

    def place(array: Array, name: str) -> int:
        nonlocal size
        start = size + -size % ALIGNMENT
        pieces.extend([memoryview(bytes(start - size)), raw_bytes(array)])
        size = start + array.nbytes
        return start

    text = _to_json(outline(value, place)).encode()
    text += b" " * (-(_LENGTH_BYTES + len(text)) % ALIGNMENT)
    return [memoryview(len(text).to_bytes(_LENGTH_BYTES, "little") + text), *pieces]


def decode(payload: Array) -> Any:
    """Arrays are views of `payload`. Raises ValueError where it is malformed."""
    end = _LENGTH_BYTES + int.from_bytes(payload[:_LENGTH_BYTES].tobytes(), "little")
    body = payload[end:]
    try:
        return rebuild(
            json.loads(str(payload[_LENGTH_BYTES:end].data, "ascii")),
            lambda start, dtype, count: np.frombuffer(body, dtype, count, start),
        )
    except (KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(repr(error)) from None


def sent(value: Any) -> Any:
    """A read-only copy of a plain value, as a worker would get it."""
    return decode(np.frombuffer(b"".join(encode(value)), np.uint8))
