"""Every call to a remote file system has a deadline and bounded retries, and fails with one clear line."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Literal, TypeVar

from guagua_py.errors import DataError, JobError
from guagua_py.storage.client import RemoteClient
from guagua_py.storage.uris import Uri, parse_uri

Answer = TypeVar("Answer")
Verb = Literal["read", "list", "write", "delete"]
Request = Callable[[RemoteClient, str], Answer]
"""A request takes a client and a path on its server."""


@dataclass(frozen=True)
class RetryPolicy:
    """The policy says how long a server may take, and how often a failed call is tried again."""

    first_timeout_s: float = 8.0
    """A server that has never answered gets one try of this length, because its address may be wrong."""
    timeout_s: float = 60.0
    slowest_bytes_per_s: int = 1 << 20
    pauses_s: tuple[float, ...] = (0.2, 1, 3, 8)


class RetryingCaller:
    """The caller keeps one client for each server, and runs requests on it under a `RetryPolicy`."""

    def __init__(self, connect: Callable[[Uri], RemoteClient], policy: RetryPolicy) -> None:
        self._connect = connect
        self._policy = policy
        self._clients: dict[str, RemoteClient] = {}
        self._servers_that_answered: set[str] = set()

    def call(self, verb: Verb, address: str, request: Request[Answer], size_bytes: int = 0) -> Answer:
        """Run a request that moves about `size_bytes`. Let `FileNotFoundError` through."""
        uri = parse_uri(address)
        policy = self._policy
        failure = DataError if verb in ("read", "list") else JobError
        has_answered = uri.root in self._servers_that_answered
        timeout_s = policy.timeout_s if has_answered else policy.first_timeout_s
        timeout_s += size_bytes / policy.slowest_bytes_per_s
        pauses_s = list(policy.pauses_s) if has_answered else []
        try:
            client = self._client(uri)
        except OSError as error:
            raise failure(f"cannot {verb} {address}: {error}") from None
        while True:
            try:
                answer = _with_timeout(timeout_s, lambda: request(client, uri.path))
            except FileNotFoundError:
                self._servers_that_answered.add(uri.root)
                raise
            except PermissionError as error:
                raise failure(
                    f"cannot {verb} {address}: permission denied ({error}); {client.identity_advice}"
                ) from None
            except OSError as error:
                if not pauses_s:
                    advice = "" if has_answered else "; check its address, and that it is up"
                    raise failure(f"cannot {verb} {address} on {client.server}: {error}{advice}") from None
                time.sleep(pauses_s.pop(0))
            else:
                self._servers_that_answered.add(uri.root)
                return answer

    def try_once(self, uri: Uri, request: Request[Answer]) -> Answer:
        """Give a request one short try, and let its errors through."""
        return _with_timeout(self._policy.first_timeout_s, lambda: request(self._client(uri), uri.path))

    def _client(self, uri: Uri) -> RemoteClient:
        if uri.root not in self._clients:
            self._clients[uri.root] = _with_timeout(self._policy.first_timeout_s, lambda: self._connect(uri))
        return self._clients[uri.root]


def _with_timeout(timeout_s: float, action: Callable[[], Answer]) -> Answer:
    """Run an action on a thread, and leave it behind if it is late: a client's call cannot be cancelled."""
    outcome: Future[Answer] = Future()

    def run() -> None:
        try:
            outcome.set_result(action())
        except Exception as error:
            outcome.set_exception(error)
        except BaseException as panic:  # a panic in a native client is no Exception
            outcome.set_exception(OSError(str(panic)))

    thread = threading.Thread(target=run, name="guagua-remote", daemon=True)
    thread.start()
    thread.join(timeout_s)
    if not outcome.done():
        raise TimeoutError(f"no answer in {timeout_s:.0f} s")
    return outcome.result()
