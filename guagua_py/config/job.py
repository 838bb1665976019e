"""Every setting, with its type and default. Plain dataclasses: workers need no validation library."""

from dataclasses import dataclass, field
from enum import Enum
from operator import attrgetter
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le, Lt, MaxLen

FORMAT_VERSION = 1


class Spelling(Enum):
    """Marks a key whose value is read in a special way before its type is checked."""

    SIZE = "size"
    PATH = "path"
    COLUMN = "column"
    SEPARATOR = "separator"
    HEADER = "header"
    CODE = "code"
    SHARES = "shares"


Count = Annotated[int, Ge(1)]
Amount = Annotated[float, Ge(0), Lt(1e30)]
Share = Annotated[float, Gt(0), Le(1)]
Positive = Annotated[float, Gt(0), Lt(1e30)]
Fraction = Annotated[float, Ge(0), Lt(1)]
ColumnName = int | str
CodeNames = Annotated[tuple[str, ...], Spelling.CODE]

RULE_NAMES = (
    "rprop",
    "lbfgs",
    "sgd",
    "momentum",
    "nesterov",
    "adam",
    "adagrad",
    "rmsprop",
    "manhattan",
    "quickprop",
)

MISSING_WORDS = ("NA", "N/A", "#N/A", "NaN", "null", "None", "\\N", "?")


@dataclass(frozen=True)
class InputSettings:
    paths: Annotated[tuple[str, ...], Spelling.PATH] = ()
    test_paths: Annotated[tuple[str, ...], Spelling.PATH] = ()
    validation_paths: Annotated[tuple[str, ...], Spelling.PATH] = ()
    format: Literal["auto", "delimited", "libsvm", "parquet"] = "auto"
    encoding: str = "utf-8"
    multiline: bool = False
    date_order: Literal["auto", "dmy", "mdy", "ymd"] = "auto"
    separator: Annotated[str, Spelling.SEPARATOR] = "auto"
    decimal: Literal["auto", ".", ","] = "auto"
    header: Annotated[bool | str, Spelling.HEADER] = "auto"
    width: Annotated[int, Ge(1), Le(100_000)] | None = None
    label: Annotated[ColumnName | None, Spelling.COLUMN] = None
    positive: str | None = None
    classes: tuple[str, ...] = ()
    label_map: dict[str, str] = field(default_factory=dict)
    ignore: Annotated[tuple[ColumnName, ...], Spelling.COLUMN] = ()
    features: Annotated[tuple[ColumnName, ...], Spelling.COLUMN] = ()
    categorical: Annotated[tuple[ColumnName, ...], Spelling.COLUMN] = ()
    max_categories: Annotated[int, Ge(1), Le(10_000)] = 100
    weight: Annotated[ColumnName | None, Spelling.COLUMN] = None
    split_by: Annotated[ColumnName | None, Spelling.COLUMN] = None
    where: str | None = None
    sample: Annotated[Share | dict[str, Share] | None, Spelling.SHARES] = None
    missing: tuple[str, ...] = MISSING_WORDS
    gaps: Literal["fill", "zero", "refuse"] = "fill"
    bad_rows: Literal["fail", "skip"] = "fail"
    test_fraction: Fraction = 0.2
    validation_fraction: Fraction | None = None
    standardize: bool = True
    shard_bytes: Annotated[Count | None, Spelling.SIZE] = None
    combine_files: bool = True
    record_scale: Annotated[int, Ge(1), Le(1_000_000)] = 1


@dataclass(frozen=True)
class ModelSettings:
    hidden: Annotated[tuple[Annotated[int, Ge(1), Le(1 << 20)], ...], MaxLen(255)] = (32,)
    activation: Literal["sigmoid", "tanh", "relu"] = "relu"
    task: Literal["auto", "binary", "multiclass", "regression"] = "auto"
    loss: Literal["auto", "log", "squared"] = "auto"
    flat_spot: Amount = 0.0
    l1: Amount = 0.0
    l2: Amount | None = None
    dropout: Fraction = 0.0
    initializer: Literal["auto", "glorot", "nguyen-widrow", "uniform", "zeros"] = "auto"
    init: Annotated[str | None, Spelling.PATH] = None
    k: Annotated[int, Ge(1), Le(10_000)] = 8
    dtype: Literal["float32", "float64"] = "float32"


@dataclass(frozen=True)
class UpdateSettings:
    strategy: Literal["gradient", "average", "diloco"] = "gradient"
    rule: Annotated[str, Spelling.CODE] = "auto"
    rate: Positive | None = None
    summed: bool = False
    decay: Share = 1.0
    momentum: Fraction | None = None
    batch_fraction: Share = 1.0
    clip_value: Annotated[tuple[Annotated[float, Gt(-1e30), Lt(1e30)], ...], MaxLen(2)] = ()
    clip_norm: Positive | None = None
    processors: CodeNames = ()


@dataclass(frozen=True)
class LocalSettings:
    replicas: Annotated[int, Ge(1), Le(10_000)] | None = None
    epochs: Count | None = None
    steps: Count | None = None
    batch_size: Count = 256
    outer_rate: Positive = 0.7
    outer_momentum: Fraction = 0.9


@dataclass(frozen=True)
class StopSettings:
    patience: Count | None = None
    tolerance: Amount | None = None
    metric: str | None = None
    seconds: Positive | None = None

    @property
    def is_early(self) -> bool:
        return (self.patience, self.tolerance, self.metric) != (None, None, None)


@dataclass(frozen=True)
class InterceptorSettings:
    master: CodeNames = ()
    worker: CodeNames = ()


@dataclass(frozen=True)
class MemorySettings:
    fraction: Annotated[float, Ge(0), Le(1)] = 0.5
    limit: Annotated[Annotated[int, Ge(0), Lt(1 << 63)] | None, Spelling.SIZE] = None
    spill_dir: Annotated[str | None, Spelling.PATH] = None


@dataclass(frozen=True)
class CacheSettings:
    enabled: bool = True
    dir: Annotated[str | None, Spelling.PATH] = None
    limit: Annotated[Annotated[int, Ge(0), Lt(1 << 63)], Spelling.SIZE] = 10 << 30


@dataclass(frozen=True)
class ClusterSettings:
    workers: Annotated[int, Ge(1), Le(4000)] | None = None
    threads: Annotated[int, Ge(1), Le(1024)] | None = None
    launcher: Literal["local", "ray", "spark"] = "local"
    address: str | None = None
    host: str | None = None
    memory: Annotated[Count | None, Spelling.SIZE] = None
    queue: str | None = None
    ship: Literal["auto", "always", "never"] = "auto"
    staging: Annotated[str | None, Spelling.PATH] = None
    start_timeout: Positive = 60.0
    timeout: Annotated[float, Ge(1), Le(86_400)] = 15.0
    balance: bool = True
    min_ratio: Share = 1.0
    round_timeout: Positive = 5.0
    metrics_port: Annotated[int, Ge(1), Le(65_535)] | None = None


@dataclass(frozen=True)
class CheckpointSettings:
    every: Annotated[int, Ge(0)] | None = None


@dataclass(frozen=True)
class Job:
    version: Annotated[int, Ge(1)] = FORMAT_VERSION
    program: Annotated[str, Spelling.CODE] = "nn"
    iterations: Annotated[int, Ge(0)] = 100
    seed: Annotated[int, Ge(0), Lt(1 << 63)] = 42
    output: Annotated[str | None, Spelling.PATH] = None
    input: InputSettings = field(default_factory=InputSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    update: UpdateSettings = field(default_factory=UpdateSettings)
    local: LocalSettings = field(default_factory=LocalSettings)
    stop: StopSettings = field(default_factory=StopSettings)
    interceptors: InterceptorSettings = field(default_factory=InterceptorSettings)
    memory: MemorySettings = field(default_factory=MemorySettings)
    cache: CacheSettings = field(default_factory=CacheSettings)
    cluster: ClusterSettings = field(default_factory=ClusterSettings)
    checkpoint: CheckpointSettings = field(default_factory=CheckpointSettings)
    params: dict[str, Any] = field(default_factory=dict)

    def held_out_shares(self) -> tuple[float, float]:
        """Of the rows in `input.paths`: for the test set, and for the validation set."""
        validation = self.input.validation_fraction
        if validation is None:
            validation = 0.1 if self.stop.is_early else 0.0
        return (
            0.0 if self.input.test_paths else self.input.test_fraction,
            0.0 if self.input.validation_paths else validation,
        )

    @property
    def names_users_code(self) -> bool:
        interceptors = self.interceptors.master + self.interceptors.worker
        return ":" in self.program or ":" in self.update.rule or bool(self.update.processors or interceptors)

    def value(self, key: str) -> Any:
        return attrgetter(key)(self)

    def changed(self, *keys: str) -> list[str]:
        """Those of the dotted keys that are not at their default."""
        return [key for key in keys if self.value(key) != DEFAULTS.value(key)]


DEFAULTS = Job()

PROGRAM_DEFAULTS: dict[str, dict[str, Any]] = {
    "logistic": {"model.hidden": ()},
    "linear": {"model.hidden": (), "model.task": "regression"},
    "kmeans": {"input.test_fraction": 0.0},
    "sum": {"iterations": 1},
}
