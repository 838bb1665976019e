"""Every setting, with its type and default. Plain dataclasses: workers need no validation library."""

from dataclasses import dataclass, field
from enum import Enum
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
    PROGRAM = "program"
    SHARES = "shares"


Count = Annotated[int, Ge(1)]
Amount = Annotated[float, Ge(0), Lt(1e30)]
Share = Annotated[float, Gt(0), Le(1)]
ColumnName = int | str

MISSING_WORDS = ("NA", "N/A", "#N/A", "NaN", "null", "None", "\\N", "?")


@dataclass(frozen=True)
class Input:
    paths: Annotated[tuple[str, ...], Spelling.PATH] = ()
    test_paths: Annotated[tuple[str, ...], Spelling.PATH] = ()
    format: Literal["auto", "delimited", "libsvm", "parquet"] = "auto"
    encoding: str = "utf-8"
    multiline: bool = False
    date_order: Literal["auto", "dmy", "mdy", "ymd"] = "auto"
    separator: Annotated[str, Spelling.SEPARATOR] = "auto"
    decimal: Literal["auto", ".", ","] = "auto"
    header: Annotated[bool | str, Spelling.HEADER] = "auto"
    label: Annotated[ColumnName, Spelling.COLUMN] = 0
    positive: str | None = None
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
    bad_rows: Literal["fail", "skip"] = "fail"
    test_fraction: Annotated[float, Ge(0), Lt(1)] = 0.2
    standardize: bool = True
    shard_bytes: Annotated[Count | None, Spelling.SIZE] = None


@dataclass(frozen=True)
class Model:
    hidden: Annotated[tuple[Annotated[int, Ge(1), Le(1 << 20)], ...], MaxLen(255)] = (32,)
    activation: Literal["sigmoid", "tanh", "relu"] = "relu"
    task: Literal["auto", "binary", "multiclass", "regression"] = "auto"
    loss: Literal["auto", "log", "squared"] = "auto"
    flat_spot: Amount = 0.0
    l2: Amount | None = None
    dtype: Literal["float32", "float64"] = "float32"


@dataclass(frozen=True)
class Update:
    rule: Literal["rprop", "sgd", "manhattan", "quickprop"] = "rprop"
    rate: Annotated[float, Gt(0), Lt(1e30)] | None = None


@dataclass(frozen=True)
class Memory:
    fraction: Annotated[float, Ge(0), Le(1)] = 0.5
    limit: Annotated[Annotated[int, Ge(0), Lt(1 << 63)] | None, Spelling.SIZE] = None
    spill_dir: Annotated[str | None, Spelling.PATH] = None


@dataclass(frozen=True)
class Cluster:
    workers: Annotated[int, Ge(1), Le(4000)] | None = None
    threads: Annotated[int, Ge(1), Le(1024)] | None = None
    launcher: Literal["local"] = "local"


@dataclass(frozen=True)
class Job:
    version: Annotated[int, Ge(1)] = FORMAT_VERSION
    program: Annotated[str, Spelling.PROGRAM] = "nn"
    iterations: Annotated[int, Ge(0)] = 100
    seed: Annotated[int, Ge(0), Lt(1 << 63)] = 42
    output: Annotated[str | None, Spelling.PATH] = None
    input: Input = field(default_factory=Input)
    model: Model = field(default_factory=Model)
    update: Update = field(default_factory=Update)
    memory: Memory = field(default_factory=Memory)
    cluster: Cluster = field(default_factory=Cluster)
    params: dict[str, Any] = field(default_factory=dict)
