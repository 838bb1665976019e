"""The keys of trees are checked here, and those that are not set get values from the table's size."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.config.job import MAX_DEPTH, MAX_LEAVES, Job
from guagua_py.config.sizes import format_size
from guagua_py.errors import ConfigError, listing, quoted, suggestion
from guagua_py.learn.losses import LossSetting
from guagua_py.learn.trees.binning import NUMBER, Binning

MAX_HISTOGRAM_BYTES = 4 << 30

_PARAMETER_KEYS = {"huber": "model.delta", "quantile": "model.quantile", "tweedie": "model.power"}


class ChosenSettings(NamedTuple):
    """The summary lists these under `trees`."""

    leaves: int
    depth: int
    min_rows: int
    rate: float
    l2: float
    row_fraction: float
    column_fraction: float
    node_column_fraction: float


def check(job: Job) -> None:
    """Refuse what trees cannot do, before any row is loaded."""
    if job.model.dtype != "float32":
        raise ConfigError("trees split on float32 values; leave model.dtype out")
    if job.cluster.min_ratio < 1:
        raise ConfigError("a tree needs every shard in each of its rounds; leave cluster.min_ratio out")
    if job.model.init and job.changed("tree.bins"):
        raise ConfigError("the job keeps the bins of model.init; leave tree.bins out")
    for loss, key in _PARAMETER_KEYS.items():
        if job.changed(key) and job.model.loss != loss:
            raise ConfigError(f"{key} is set, but only model.loss={loss} has a use for it")
    if job.tree.depth and not job.tree.leaves and 1 << job.tree.depth > MAX_LEAVES:
        raise ConfigError(
            f"tree.depth is {job.tree.depth}, which allows more than {MAX_LEAVES:,} leaves; "
            "lower it, or set tree.leaves too"
        )


def loss_setting(job: Job, task: str) -> LossSetting:
    name: str = job.model.loss
    if name == "auto":
        name = "squared" if task == "regression" else "log"
    if name == "log" and task == "regression":
        raise ConfigError("model.loss=log needs classes; set model.task, or use model.loss=squared")
    if name != "log" and task != "regression":
        raise ConfigError(
            f"model.loss={name} is for a quantity; set model.task=regression, or model.loss=log"
        )
    return {"name": name, "parameter": job.value(_PARAMETER_KEYS[name]) if name in _PARAMETER_KEYS else None}


def inherited_loss(job: Job, own: LossSetting, earlier: LossSetting) -> LossSetting:
    """Return the loss of `model.init`, unless the job asks for another."""
    has_same_parameter = own["parameter"] in (None, earlier["parameter"])
    if job.model.loss != "auto" and not (own["name"] == earlier["name"] and has_same_parameter):
        parameter = f" ({earlier['parameter']:g})" if earlier["parameter"] else ""
        raise ConfigError(f"model.init has the loss {earlier['name']}{parameter}; leave model.loss out")
    return earlier


def min_rows(job: Job, rows: int, is_forest: bool) -> int:
    return job.tree.min_rows or (3 if is_forest else min(20, max(1, rows // 20)))


def for_boosting(job: Job, rows: int, outputs: int, l2_unit: float) -> ChosenSettings:
    """A job that stops early can afford small, randomised steps, which end in a better model."""
    tree = job.tree
    is_careful = job.stop.is_early
    leaves, rate, l2 = 31, 0.1, 1.0
    if is_careful:
        leaves = int(np.clip(round(math.sqrt(rows) / 4), 8, 255))
        # Many rows or classes need more trees, and larger steps keep their number down.
        rate = round(min(0.12, 0.04 * math.sqrt(math.sqrt(max(1, rows / 50_000) * outputs))), 3)
        l2 = 8 / outputs  # a class's hessians shrink with its share of the rows
    return ChosenSettings(
        leaves=_leaves(job, leaves),
        depth=tree.depth or MAX_DEPTH,
        min_rows=min_rows(job, rows, is_forest=False),
        rate=job.update.rate or rate,
        l2=l2 * l2_unit if job.model.l2 is None else job.model.l2,
        row_fraction=tree.row_fraction or (0.8 if is_careful else 1.0),
        column_fraction=tree.column_fraction or 1.0,
        node_column_fraction=tree.node_column_fraction or (0.4 if is_careful else 1.0),
    )


def for_forest(job: Job, rows: int, features: int, l2_unit: float) -> ChosenSettings:
    tree = job.tree
    return ChosenSettings(
        leaves=_leaves(job, int(np.clip(rows // 16, 16, 1024))),
        depth=tree.depth or MAX_DEPTH,
        min_rows=min_rows(job, rows, is_forest=True),
        rate=1.0,
        l2=l2_unit if job.model.l2 is None else job.model.l2,
        row_fraction=tree.row_fraction or 1.0,
        column_fraction=tree.column_fraction or 1.0,
        node_column_fraction=tree.node_column_fraction or max(1 / 3, 1 / math.sqrt(features)),
    )


def within_memory(settings: ChosenSettings, job: Job, histogram_bytes: int) -> ChosenSettings:
    """The master keeps a histogram for each leaf. Refuse too many leaves, or lower a default."""
    affordable = MAX_HISTOGRAM_BYTES // histogram_bytes
    if not (job.tree.leaves or job.tree.depth):
        return settings._replace(leaves=max(2, min(settings.leaves, affordable // 8)))
    if settings.leaves > affordable:
        needed = format_size(settings.leaves * histogram_bytes)
        raise ConfigError(
            f"{settings.leaves:,} leaves need {needed} of histograms, "
            f"and the limit is {format_size(MAX_HISTOGRAM_BYTES)}; set tree.leaves={affordable} or less, "
            "or lower tree.bins"
        )
    return settings


def check_monotone(job: Job, feature_kinds: Mapping[str, str]) -> None:
    kinds = {name.lower(): kind for name, kind in feature_kinds.items()}
    for name in job.model.monotone:
        fault = f"model.monotone names {quoted(name)}"
        if "sparse" in kinds.values():
            if not (name.isascii() and name.isdigit()):
                raise ConfigError(f"{fault}, but LIBSVM input has only indices")
        elif name.lower() not in kinds:
            advice = suggestion(name, feature_kinds) or f"; they are {listing(feature_kinds)}"
            raise ConfigError(f"{fault}, which is not among the features{advice}")
        elif kinds[name.lower()] == "category":
            raise ConfigError(f"{fault}, whose categories have no order; name only numbers and dates")


def monotone_of(job: Job) -> dict[str, int]:
    """Return the constraints in one form, however the job spells and orders them."""
    return dict(
        sorted((name.lower(), direction) for name, direction in job.model.monotone.items() if direction)
    )


def inherited_monotone(own: dict[str, int], earlier: dict[str, int]) -> dict[str, int]:
    """A constraint holds only if all trees keep it, so a job takes those of `model.init`."""
    if own and own != earlier:
        kept = listing(f"{name}:{direction}" for name, direction in earlier.items()) or "no constraint"
        raise ConfigError(
            f"the trees of model.init keep {kept}; leave model.monotone out, or train without model.init"
        )
    return earlier


def directions_of(monotone: Mapping[str, int], binning: Binning, numeric_columns: Sequence[str]) -> Array:
    """Return each feature's direction under `model.monotone`."""
    sources = {name.lower(): source for source, name in enumerate(numeric_columns)}
    directions = np.zeros(len(binning), np.int8)
    for name, direction in monotone.items():
        source = int(name) if binning.is_sparse else sources.get(name, -1)
        directions[(binning.kinds == NUMBER) & (binning.sources == source)] = direction
    return directions


def _leaves(job: Job, default: int) -> int:
    if job.tree.depth:
        return min(job.tree.leaves or MAX_LEAVES, 1 << job.tree.depth)
    return job.tree.leaves or default
