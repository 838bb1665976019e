"""Deadlines and retries are the same for every remote file system, so a stand-in client shows them."""

import threading
from types import SimpleNamespace

import pytest

from guagua_py.errors import DataError, JobError
from guagua_py.storage.retries import RetryingCaller, RetryPolicy

ADDRESS = "s3://bucket/file"
CLIENT = SimpleNamespace(server="the test server", identity_advice="see your keys")


def caller(**policy):
    return RetryingCaller(
        lambda uri: CLIENT, RetryPolicy(**{"first_timeout_s": 600, "pauses_s": (0, 0)} | policy)
    )


def answering(*outcomes):
    """Return a request that raises or returns each outcome in turn."""
    remaining = list(outcomes)

    def request(client, path):
        outcome = remaining.pop(0)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return request


def test_a_server_that_never_answered_gets_one_try():
    with pytest.raises(DataError, match="on the test server: down; check its address"):
        caller().call("read", ADDRESS, answering(OSError("down"), "late"))


def test_a_server_that_has_answered_is_tried_again_after_each_pause():
    calls = caller()
    with pytest.raises(FileNotFoundError):
        calls.call("read", ADDRESS, answering(FileNotFoundError()))
    assert calls.call("read", ADDRESS, answering(OSError(), OSError(), "third")) == "third"
    with pytest.raises(JobError, match=r"cannot write s3://bucket/file on the test server: last$"):
        calls.call("write", ADDRESS, answering(OSError(), OSError(), OSError("last"), "late"))


def test_denied_permission_is_not_tried_again():
    calls = caller()
    calls.call("read", ADDRESS, answering("first"))
    with pytest.raises(DataError, match=r"permission denied \(no\); see your keys"):
        calls.call("read", ADDRESS, answering(PermissionError("no"), "late"))


def test_a_call_that_never_returns_is_left_behind():
    calls = caller(timeout_s=0)
    calls.call("read", ADDRESS, answering("first"))
    release = threading.Event()
    with pytest.raises(DataError, match="no answer in 0 s"):
        calls.call("read", ADDRESS, lambda client, path: release.wait())
    release.set()
