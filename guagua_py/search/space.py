"""`search.space` and `search.trials` decide the settings that a search tries."""

import math
import random
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from guagua_py.config.job import EnsembleSettings, InterceptorSettings, Job, SearchSettings
from guagua_py.config.keys import KEYS
from guagua_py.errors import ConfigError, quoted, suggestion

MAX_TRIALS = 1000

_SEARCHABLE_SECTIONS = ("model.", "tree.", "update.", "local.")
_OTHER_SEARCHABLE_KEYS = ("iterations", "input.numbers", "input.categories")
_SAME_ERROR = "the trials' errors could not be compared"
_SAME_SHARDS = "all trials share one set of shards"
_FIXED_KEYS = {
    **dict.fromkeys(
        ["model.task", "model.loss", "model.quantile", "model.power", "model.delta"], _SAME_ERROR
    ),
    **dict.fromkeys(["update.strategy", "local.replicas", "model.preset"], _SAME_SHARDS),
    "model.dtype": "all trials share one copy of the rows",
    "model.init": "all trials share one encoding",
    "model.threshold": "it changes no score",
    "model.monotone": "it is a mapping",
}


class Candidate(NamedTuple):
    """A trial tries these settings, which make this job."""

    settings: dict[str, Any]
    job: Job


def candidates_of(job: Job) -> list[Candidate]:
    """Return every combination of the space in order, or a random choice of them. No space has one."""
    space = {key: _checked_values(key, values) for key, values in _by_key(job.search.space).items()}
    count = math.prod(map(len, space.values()))
    trials = job.search.trials or count
    if trials > MAX_TRIALS:
        raise ConfigError(
            f"search.space has {count:,} combinations, and the limit is {MAX_TRIALS:,}; set search.trials"
        )
    combinations = [_combination(space, number) for number in _drawn(count, trials, job.seed)]
    return [Candidate(settings, with_settings(one_model(job), settings)) for settings in combinations]


def one_model(job: Job) -> Job:
    """Return the job without the keys that belong to the search as a whole."""
    return replace(
        job, search=SearchSettings(), ensemble=EnsembleSettings(), interceptors=InterceptorSettings()
    )


def with_settings(job: Job, settings: Mapping[str, Any]) -> Job:
    """Return the job with these checked values for its dotted keys."""
    for key, value in settings.items():
        section, _, name = key.partition(".")
        if section == "params":
            value = job.params | {name: value}
        elif name:
            value = replace(job.value(section), **{name: value})
        job = replace(job, **{section: value})
    return job


def _by_key(space: Mapping[str, tuple[Any, ...]]) -> dict[str, tuple[Any, ...]]:
    """Sort the keys, so that the order in which a job file has them changes no trial."""
    return dict(
        sorted((key if key.startswith("params.") else key.lower(), each) for key, each in space.items())
    )


def _checked_values(key: str, values: tuple[Any, ...]) -> list[Any]:
    if not values:
        raise ConfigError(f"search.space has no value for {quoted(key)}; list some, as in [1, 2]")
    if key.startswith("params."):
        return list(values)
    if key not in KEYS:
        raise ConfigError(f"search.space has the unknown key {quoted(key)}{suggestion(key, KEYS)}")
    if key in _FIXED_KEYS:
        raise ConfigError(f"search.space cannot vary {key}, as {_FIXED_KEYS[key]}; run a job for each value")
    if not (key.startswith(_SEARCHABLE_SECTIONS) or key in _OTHER_SEARCHABLE_KEYS):
        remedy = "use program=auto" if key == "program" else "run a job for each value"
        raise ConfigError(f"search.space cannot vary {key}, as all trials share it; {remedy}")
    checked = []
    for value in values:
        try:
            checked.append(KEYS[key].read(value, ".", flat=False))
        except ValueError as error:
            raise ConfigError(f"search.space has {quoted(str(value))} for {key}: {error}") from None
    return list(dict.fromkeys(checked))


def _drawn(count: int, wanted: int, seed: int) -> list[int]:
    """Return numbers below `count`. Asking for more keeps the earlier ones."""
    if wanted >= count:
        return list(range(count))
    generator = random.Random(seed)  # NumPy's integers end at 64 bits, and a space may not
    drawn: dict[int, None] = {}
    while len(drawn) < wanted:
        drawn[generator.getrandbits(count.bit_length() + 32) % count] = None
    return list(drawn)


def _combination(space: Mapping[str, list[Any]], number: int) -> dict[str, Any]:
    settings = {}
    for key in reversed(list(space)):
        number, position = divmod(number, len(space[key]))
        settings[key] = space[key][position]
    return dict(sorted(settings.items()))
