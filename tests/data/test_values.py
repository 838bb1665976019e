import numpy as np
import pytest

from guagua_py.errors import JobError
from guagua_py.program import add_up
from guagua_py.runtime.protocol import wire
from guagua_py.runtime.protocol.guagua_pb2 import Ready, ToMaster, ToWorker
from guagua_py.serialization import values


def frames_of(value):
    outbox = wire.Outbox()
    outbox.send(ToMaster(ready=Ready()), values.encode(values.plain(value, "value")))
    outbox.close()
    return list(outbox.frames())


def received(frames):
    return values.decode(wire.read_payload(ToMaster.FromString(frames[0]), iter(frames[1:])))


def test_a_value_arrives_as_its_plain_form():
    value = {
        "numbers": (1, 2**80, -0.0, float("inf"), np.float32(0.1), np.bool_(True)),
        "array": [
            np.arange(6.0).reshape(2, 3).T,
            np.empty((0, 4), np.int8),
            np.array(3),
            np.array(["é", "ab"]),
        ],
        "dict": {"bytes": b"\0\xff", "none": None, "empty": [b"", {}, []]},
    }
    assert repr(received(frames_of(value))) == repr(values.plain(value, "value"))
    assert received(frames_of(value))["array"][0].tolist() == [[0, 3], [1, 4], [2, 5]]


@pytest.mark.parametrize("size", [wire.CHUNK_BYTES + extra for extra in (-65, -64, -63, 0, 9_000_001)])
def test_large_values_travel_in_bounded_frames(size):
    array = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    frames = frames_of(array)
    chunks = [ToMaster.FromString(frames[0]).chunk, *(ToWorker.FromString(each).chunk for each in frames[1:])]
    assert max(map(len, chunks)) <= wire.CHUNK_BYTES
    assert b"".join(chunks).endswith(array.tobytes())  # as any protobuf library reads them
    assert received(frames).tobytes() == array.tobytes()


def test_a_message_that_ends_early_is_refused():
    with pytest.raises(ValueError, match="ended early"):
        received(frames_of(np.zeros(wire.CHUNK_BYTES))[:-1])


@pytest.mark.parametrize(
    "outline", [b'{"array":["|O",[1],0]}', b'{"array":["<f8",[99],0]}', b'{"x":1}', b"[" * 9000]
)
def test_malformed_payloads_raise_value_errors_and_make_no_objects(outline):
    with pytest.raises(ValueError):  # noqa: PT011
        values.decode(np.frombuffer(len(outline).to_bytes(8, "little") + outline + bytes(8), np.uint8))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": [1, {2}]}, r"state\['a'\]\[1\] is of type set"),
        ({"a": {3: 1}}, r"state\['a'\] has the key 3"),
        (np.array([None]), "ndarray of object"),
    ],
)
def test_other_values_are_refused_by_name(value, message):
    with pytest.raises(JobError, match=message):
        values.plain(value, "state")


def test_adding_up_goes_by_key_and_position_and_never_broadcasts():
    left, right = (
        {"a": [1, np.ones(2, int)], "seen": np.array([True])},
        {"a": [2, np.full(2, 0.5)], "b": 1, "seen": np.array([True])},
    )
    np.testing.assert_equal(add_up(left, right), {"a": [3, [1.5, 1.5]], "b": 1, "seen": [2]})
    with pytest.raises(ValueError, match=r"result\['a'\] cannot be added up: an array of shape \(2,\)"):
        add_up({"a": np.ones(2)}, {"a": np.ones(1)})
