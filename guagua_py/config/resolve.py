"""This module resolves a list of settings into a checked `Job`, and writes a job back as YAML."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from guagua_py.config.job import OPEN_ENDED_DEFAULTS, PROGRAM_DEFAULTS, TUNED_DEFAULTS, Job
from guagua_py.config.keys import KEYS, SECTIONS, Key, SecretInValue, flat_pairs
from guagua_py.config.sources import Setting, typed_scalar
from guagua_py.config.yaml_text import from_flow_yaml, to_yaml
from guagua_py.errors import ConfigError, listing, quoted, suggestion

_KEYS_BY_OTHER_NAME = {
    "delimiter": "input.separator",
    "early_stopping": "stop.patience",
    "early_stopping_rounds": "stop.patience",
    "eta": "update.rate",
    "hidden_layer_sizes": "model.hidden",
    "hidden_layers": "model.hidden",
    "layers": "model.hidden",
    "learning_rate": "update.rate",
    "lr": "update.rate",
    "max_iter": "iterations",
    "n_clusters": "model.k",
    "n_estimators": "iterations",
    "n_jobs": "cluster.workers",
    "optimiser": "update.rule",
    "optimizer": "update.rule",
    "random_state": "seed",
    "sample_weight": "input.weight",
    "sep": "input.separator",
    "solver": "update.rule",
    "target": "input.label",
    "test_size": "input.test_fraction",
    "weight_decay": "model.l2",
}
"""People bring these names from other libraries."""

_MAPPINGS_OF_LISTS = ("search.space", "input.special")


def resolve(settings: Iterable[Setting]) -> Job:
    """Return the job. Later settings win. A mapping, such as `params`, is merged entry by entry."""
    values: dict[str, Any] = {}
    for setting in settings:
        if setting.key.lower() in SECTIONS and setting.value is None:
            continue
        key, entry = _find_key(setting)
        try:
            if key.is_mapping:
                entries = key.read(_entries(key, entry, setting), setting.base, flat=False)
                values[key.name] = values.get(key.name, {}) | entries
            else:
                values[key.name] = key.read(setting.value, setting.base, setting.flat)
        except SecretInValue as error:
            raise ConfigError(f"{setting.origin}: {setting.key}: {error}") from None
        except ValueError as error:
            raise ConfigError(
                f"{setting.origin}: {setting.key} is {_shown(setting.value)}: {error}"
            ) from None
    return _build_job(_program_defaults(values) | _preset_defaults(values) | values)


def job_yaml(job: Job) -> str:
    """Write every key of a job."""
    return to_yaml(asdict(job))


def brief_yaml(job: Job) -> str:
    """Write only the keys that are not at their default, which is quicker to write and to read."""
    defaults = resolve([Setting("program", job.program, "the job")])
    changed = {key: job.value(key) for key in KEYS if job.value(key) != defaults.value(key)}
    if changed.keys() & OPEN_ENDED_DEFAULTS.get(job.program, {}).keys() or _lacks_validation_rows(changed):
        changed |= {key: job.value(key) for key in OPEN_ENDED_DEFAULTS.get(job.program, {})}
    if job.model.preset == "tuned":
        changed |= {key: job.value(key) for key in TUNED_DEFAULTS}
    return to_yaml({"program": job.program} | changed)


def _program_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    program = values.get("program", "")
    defaults = PROGRAM_DEFAULTS.get(program, {})
    if "iterations" in values or _lacks_validation_rows(values):
        return defaults
    return defaults | OPEN_ENDED_DEFAULTS.get(program, {})


def _preset_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the preset's defaults, without those that the other keys rule out."""
    if values.get("model.preset") != "tuned" or values.get("program", "nn") != "nn":
        return {}
    ruled_out = set()
    sizes_its_steps = values.get("update.rule") in ("rprop", "lbfgs", "quickprop")
    is_full_batch = sizes_its_steps or values.get("update.batch_fraction", 1) < 1
    if values.get("update.strategy", "gradient" if is_full_batch else "average") == "gradient":
        ruled_out |= {"iterations", "update.strategy", "local.batch_size"}
    if sizes_its_steps:
        ruled_out |= {"update.schedule", "model.dropout"}
    if values.get("update.decay", 1) < 1:
        ruled_out.add("update.schedule")
    if values.get("model.hidden") == ():
        ruled_out.add("model.dropout")
    if not values.get("input.standardize", True):
        ruled_out |= {"input.numbers", "input.categories", "input.max_categories"}
    if _lacks_validation_rows(values) and values.get("ensemble.size", 1) == 1:
        ruled_out.add("stop.patience")
    return {key: value for key, value in TUNED_DEFAULTS.items() if key not in ruled_out}


def _lacks_validation_rows(values: Mapping[str, Any]) -> bool:
    sources = ("input.validation_paths", "input.validation_where", "search.folds")
    return values.get("input.validation_fraction") == 0 and not any(map(values.get, sources))


def _build_job(values: Mapping[str, Any]) -> Job:
    arguments = {name: value for name, value in values.items() if "." not in name}
    for section, section_type in SECTIONS.items():
        prefix = f"{section}."
        fields = {
            name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)
        }
        arguments[section] = section_type(**fields)
    return Job(**arguments)


def _shown(value: Any) -> str:
    if value is None or not str(value):
        return "empty"
    return quoted(str(value))


def _find_key(setting: Setting) -> tuple[Key, str | None]:
    """Return the setting's key, and the entry where it names one inside a mapping, as params.depth does."""
    name = setting.key.lower()
    if name in KEYS:
        return KEYS[name], None
    for key in KEYS.values():
        prefix = f"{key.name}."
        if key.is_mapping and name.startswith(prefix):
            return key, setting.key[len(prefix) :]
    if name in SECTIONS:
        inside = listing(key for key in KEYS if key.startswith(f"{name}."))
        raise ConfigError(f"{setting.origin}: {name} is a section; set one of {inside}")
    raise ConfigError(f"{setting.origin}: unknown key {quoted(setting.key)}{_advice_on_unknown(name)}")


def _advice_on_unknown(name: str) -> str:
    last_part = name.rpartition(".")[2]
    for key in KEYS:
        if key.rpartition(".")[2] == last_part:
            return f"; did you mean {key}?"
    for other_name, key in _KEYS_BY_OTHER_NAME.items():
        if other_name.replace("_", "") == re.sub("[-_]", "", last_part):
            return f"; did you mean {key}?"
    return suggestion(name, KEYS) or "; guagua check --all prints all keys"


def _entries(key: Key, entry: str | None, setting: Setting) -> dict[str, Any]:
    """Return the entries that a setting adds to a mapping."""
    if entry is not None:
        mapping = {entry: setting.value}
    elif setting.flat and key.name in _MAPPINGS_OF_LISTS and setting.value.lstrip().startswith("{"):
        mapping = from_flow_yaml(setting.value)
    elif setting.flat:
        mapping = flat_pairs(setting.value)
    else:
        mapping = setting.value or {}
    if not isinstance(mapping, Mapping):
        raise ValueError("it should be a mapping")
    return {_as_text(name): _entry_value(key, value, setting.flat) for name, value in mapping.items()}


def _entry_value(key: Key, value: Any, flat: bool) -> Any:
    if key.name in _MAPPINGS_OF_LISTS:
        return _listed(value)
    if key.name != "params":
        return _as_text(value)
    return typed_scalar(value) if flat else value


def _listed(value: Any) -> list[Any]:
    """Return a list, from one that may be written 1,2 or [[8], [16, 8]], or from a single value."""
    if isinstance(value, str):
        text = value.strip()
        is_bracketed = text.startswith("[") and text.endswith("]")
        return list(from_flow_yaml(text if is_bracketed else f"[{text}]"))
    if isinstance(value, Mapping):
        raise ValueError("each entry should be a list; write a key whole, as in {model.l2: [0.1, 1]}")
    items = list(value) if isinstance(value, Iterable) else [value]
    return [item.item() if hasattr(item, "dtype") else item for item in items]  # NumPy's, as from logspace


def _as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).strip()
