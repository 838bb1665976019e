from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ToMaster(_message.Message):
    __slots__ = ("hello", "ready", "progress", "result", "failure", "log", "drain", "trial", "payload_bytes", "chunk")
    HELLO_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    DRAIN_FIELD_NUMBER: _ClassVar[int]
    TRIAL_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_BYTES_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    hello: Hello
    ready: Ready
    progress: Progress
    result: Result
    failure: Failure
    log: Log
    drain: Drain
    trial: Trial
    payload_bytes: int
    chunk: bytes
    def __init__(self, hello: _Optional[_Union[Hello, _Mapping]] = ..., ready: _Optional[_Union[Ready, _Mapping]] = ..., progress: _Optional[_Union[Progress, _Mapping]] = ..., result: _Optional[_Union[Result, _Mapping]] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., log: _Optional[_Union[Log, _Mapping]] = ..., drain: _Optional[_Union[Drain, _Mapping]] = ..., trial: _Optional[_Union[Trial, _Mapping]] = ..., payload_bytes: _Optional[int] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class ToWorker(_message.Message):
    __slots__ = ("setup", "load", "schema", "compute", "stop", "drop", "hurry", "share_value", "payload_bytes", "chunk")
    SETUP_FIELD_NUMBER: _ClassVar[int]
    LOAD_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    DROP_FIELD_NUMBER: _ClassVar[int]
    HURRY_FIELD_NUMBER: _ClassVar[int]
    SHARE_VALUE_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_BYTES_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    setup: Setup
    load: Load
    schema: Schema
    compute: Compute
    stop: Stop
    drop: Drop
    hurry: Hurry
    share_value: ShareValue
    payload_bytes: int
    chunk: bytes
    def __init__(self, setup: _Optional[_Union[Setup, _Mapping]] = ..., load: _Optional[_Union[Load, _Mapping]] = ..., schema: _Optional[_Union[Schema, _Mapping]] = ..., compute: _Optional[_Union[Compute, _Mapping]] = ..., stop: _Optional[_Union[Stop, _Mapping]] = ..., drop: _Optional[_Union[Drop, _Mapping]] = ..., hurry: _Optional[_Union[Hurry, _Mapping]] = ..., share_value: _Optional[_Union[ShareValue, _Mapping]] = ..., payload_bytes: _Optional[int] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("host", "pid", "stamp", "shards", "has_schema")
    HOST_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    HAS_SCHEMA_FIELD_NUMBER: _ClassVar[int]
    host: str
    pid: int
    stamp: str
    shards: _containers.RepeatedScalarFieldContainer[int]
    has_schema: bool
    def __init__(self, host: _Optional[str] = ..., pid: _Optional[int] = ..., stamp: _Optional[str] = ..., shards: _Optional[_Iterable[int]] = ..., has_schema: _Optional[bool] = ...) -> None: ...

class Setup(_message.Message):
    __slots__ = ("worker", "workers_on_host", "shard_count", "stamp", "keep", "keep_shared")
    WORKER_FIELD_NUMBER: _ClassVar[int]
    WORKERS_ON_HOST_FIELD_NUMBER: _ClassVar[int]
    SHARD_COUNT_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    KEEP_SHARED_FIELD_NUMBER: _ClassVar[int]
    worker: int
    workers_on_host: int
    shard_count: int
    stamp: str
    keep: _containers.RepeatedScalarFieldContainer[int]
    keep_shared: int
    def __init__(self, worker: _Optional[int] = ..., workers_on_host: _Optional[int] = ..., shard_count: _Optional[int] = ..., stamp: _Optional[str] = ..., keep: _Optional[_Iterable[int]] = ..., keep_shared: _Optional[int] = ...) -> None: ...

class ShareValue(_message.Message):
    __slots__ = ("name", "digest")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    name: str
    digest: str
    def __init__(self, name: _Optional[str] = ..., digest: _Optional[str] = ...) -> None: ...

class Ready(_message.Message):
    __slots__ = ("fingerprint",)
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    fingerprint: str
    def __init__(self, fingerprint: _Optional[str] = ...) -> None: ...

class Load(_message.Message):
    __slots__ = ("ahead",)
    AHEAD_FIELD_NUMBER: _ClassVar[int]
    ahead: bool
    def __init__(self, ahead: _Optional[bool] = ...) -> None: ...

class Drop(_message.Message):
    __slots__ = ("shards",)
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    shards: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, shards: _Optional[_Iterable[int]] = ...) -> None: ...

class Hurry(_message.Message):
    __slots__ = ("round",)
    ROUND_FIELD_NUMBER: _ClassVar[int]
    round: int
    def __init__(self, round: _Optional[int] = ...) -> None: ...

class Trial(_message.Message):
    __slots__ = ("round", "shard")
    ROUND_FIELD_NUMBER: _ClassVar[int]
    SHARD_FIELD_NUMBER: _ClassVar[int]
    round: int
    shard: int
    def __init__(self, round: _Optional[int] = ..., shard: _Optional[int] = ...) -> None: ...

class Drain(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Progress(_message.Message):
    __slots__ = ("shard", "read_bytes", "loaded")
    SHARD_FIELD_NUMBER: _ClassVar[int]
    READ_BYTES_FIELD_NUMBER: _ClassVar[int]
    LOADED_FIELD_NUMBER: _ClassVar[int]
    shard: int
    read_bytes: int
    loaded: bool
    def __init__(self, shard: _Optional[int] = ..., read_bytes: _Optional[int] = ..., loaded: _Optional[bool] = ...) -> None: ...

class Schema(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Compute(_message.Message):
    __slots__ = ("round", "iteration", "shards", "method", "combine", "ordinal", "is_trial")
    ROUND_FIELD_NUMBER: _ClassVar[int]
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    COMBINE_FIELD_NUMBER: _ClassVar[int]
    ORDINAL_FIELD_NUMBER: _ClassVar[int]
    IS_TRIAL_FIELD_NUMBER: _ClassVar[int]
    round: int
    iteration: int
    shards: _containers.RepeatedScalarFieldContainer[int]
    method: str
    combine: str
    ordinal: int
    is_trial: bool
    def __init__(self, round: _Optional[int] = ..., iteration: _Optional[int] = ..., shards: _Optional[_Iterable[int]] = ..., method: _Optional[str] = ..., combine: _Optional[str] = ..., ordinal: _Optional[int] = ..., is_trial: _Optional[bool] = ...) -> None: ...

class Span(_message.Message):
    __slots__ = ("first", "stop")
    FIRST_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    first: int
    stop: int
    def __init__(self, first: _Optional[int] = ..., stop: _Optional[int] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("round", "spans", "memory_bytes", "spilled_bytes", "load_seconds", "seconds", "peak_bytes", "cached_shards")
    ROUND_FIELD_NUMBER: _ClassVar[int]
    SPANS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    SPILLED_BYTES_FIELD_NUMBER: _ClassVar[int]
    LOAD_SECONDS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    PEAK_BYTES_FIELD_NUMBER: _ClassVar[int]
    CACHED_SHARDS_FIELD_NUMBER: _ClassVar[int]
    round: int
    spans: _containers.RepeatedCompositeFieldContainer[Span]
    memory_bytes: int
    spilled_bytes: int
    load_seconds: float
    seconds: float
    peak_bytes: int
    cached_shards: int
    def __init__(self, round: _Optional[int] = ..., spans: _Optional[_Iterable[_Union[Span, _Mapping]]] = ..., memory_bytes: _Optional[int] = ..., spilled_bytes: _Optional[int] = ..., load_seconds: _Optional[float] = ..., seconds: _Optional[float] = ..., peak_bytes: _Optional[int] = ..., cached_shards: _Optional[int] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("message", "traceback", "kind")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    TRACEBACK_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    message: str
    traceback: str
    kind: str
    def __init__(self, message: _Optional[str] = ..., traceback: _Optional[str] = ..., kind: _Optional[str] = ...) -> None: ...

class Log(_message.Message):
    __slots__ = ("level", "text")
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    level: int
    text: str
    def __init__(self, level: _Optional[int] = ..., text: _Optional[str] = ...) -> None: ...

class Stop(_message.Message):
    __slots__ = ("error", "drained")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    DRAINED_FIELD_NUMBER: _ClassVar[int]
    error: str
    drained: bool
    def __init__(self, error: _Optional[str] = ..., drained: _Optional[bool] = ...) -> None: ...
