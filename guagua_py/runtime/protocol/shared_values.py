"""`context.share` sends a value to each worker once. States and messages then carry a reference to it."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from guagua_py.errors import JobError
from guagua_py.serialization import values

_REFERENCE_KEY = "@shared"


class SharedValue(NamedTuple):
    """A shared value is kept as bytes, so no hook can change what a later worker or a checkpoint gets."""

    name: str
    encoded: bytes
    digest: str
    """The digest covers the name and the value."""

    @classmethod
    def of(cls, name: str, plain_value: Any) -> Self:
        encoded = b"".join(values.encode(plain_value))
        digest = hashlib.sha256(ascii(name).encode())
        digest.update(encoded)
        return cls(name, encoded, digest.hexdigest())

    def decode(self) -> Any:
        """Return the value. Its arrays are read-only views of the bytes."""
        return values.decode(np.frombuffer(self.encoded, np.uint8))


class SharedValues(Mapping[str, Any]):
    """The master and each worker keep the shared values by name, in the order in which they were shared."""

    def __init__(self, shared: Sequence[SharedValue] = ()) -> None:
        self._values: dict[str, Any] = {}
        self._digests: dict[str, str] = {}
        for each in shared:
            self.add(each.name, each.decode(), each.digest)

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def add(self, name: str, value: Any, digest: str) -> None:
        """Keep a value. It may itself refer to earlier ones."""
        self._values[name] = self.resolve(value)
        self._digests[name] = digest

    def digest_of(self, name: str) -> str:
        return self._digests[name]

    def digests(self) -> list[str]:
        return list(self._digests.values())

    def keep_first(self, count: int) -> None:
        for name in list(self._values)[count:]:
            del self._values[name]
            del self._digests[name]

    def resolve(self, value: Any) -> Any:
        """Return a plain value with the shared values in place of its references."""
        if not self._values:
            return value
        return self._resolve(value)

    def _resolve(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._resolve(item) for item in value]
        if not isinstance(value, dict):
            return value
        name = value.get(_REFERENCE_KEY)
        if len(value) > 1 or not isinstance(name, str):
            return {key: self._resolve(item) for key, item in value.items()}
        if name not in self._values:
            raise JobError(f"there is a reference to {name!r}, but this job has shared no such value")
        return self._values[name]


def reference_to(name: str) -> dict[str, str]:
    return {_REFERENCE_KEY: name}


def count_in_common(shared: Sequence[SharedValue], worker_digests: Sequence[str]) -> int:
    """Return how many of a worker's values, from the first one on, are the master's too."""
    count = 0
    for ours, theirs in zip(shared, worker_digests, strict=False):
        if ours.digest != theirs:
            break
        count += 1
    return count
