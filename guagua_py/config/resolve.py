"""From settings to a checked job, and back to YAML."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from guagua_py.config.job import PROGRAM_DEFAULTS, Job
from guagua_py.config.keys import KEYS, SECTIONS, Key, SecretInValue, flat_pairs
from guagua_py.config.sources import Setting, to_yaml, typed_scalar
from guagua_py.errors import ConfigError, listing, quoted, suggestion


def resolve(settings: Iterable[Setting]) -> Job:
    """Later settings win. A mapping, such as `params`, is merged entry by entry."""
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
            shown = "empty" if setting.value is None or not str(setting.value) else quoted(str(setting.value))
            raise ConfigError(f"{setting.origin}: {setting.key} is {shown}: {error}") from None

    values = PROGRAM_DEFAULTS.get(values.get("program", ""), {}) | values
    arguments = {name: value for name, value in values.items() if "." not in name}
    for section, build in SECTIONS.items():
        prefix = f"{section}."
        arguments[section] = build(
            **{name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}
        )
    return Job(**arguments)


def job_yaml(job: Job) -> str:
    return to_yaml(asdict(job))


def brief_yaml(job: Job) -> str:
    """Only what is not at its default, which is quicker to write and to read."""
    usual = resolve([Setting("program", job.program, "the job")])
    changed = {key: job.value(key) for key in KEYS if job.value(key) != usual.value(key)}
    return to_yaml({"program": job.program} | changed)


def _find_key(setting: Setting) -> tuple[Key, str | None]:
    """The key, and the entry where the setting names one inside a mapping."""
    name = setting.key.lower()
    if name in KEYS:
        return KEYS[name], None
    for key in KEYS.values():
        if key.is_mapping and name.startswith(f"{key.name}."):
            return key, setting.key[len(key.name) + 1 :]
    if name in SECTIONS:
        inside = listing(key for key in KEYS if key.startswith(f"{name}."))
        raise ConfigError(f"{setting.origin}: {name} is a section; set one of {inside}")
    elsewhere = [key for key in KEYS if key.rpartition(".")[2] == name.rpartition(".")[2]]
    advice = f"; did you mean {elsewhere[0]}?" if elsewhere else suggestion(name, KEYS)
    raise ConfigError(
        f"{setting.origin}: unknown key {quoted(setting.key)}{advice or '; guagua check prints all keys'}"
    )


def _entries(key: Key, entry: str | None, setting: Setting) -> dict[str, Any]:
    value, untyped = setting.value, key.name == "params"
    if entry is not None:
        value = {entry: value}
    elif setting.flat:
        value = flat_pairs(value)
    if not isinstance(value or {}, Mapping):
        raise ValueError("it should be a mapping")
    read = (typed_scalar if setting.flat else _as_is) if untyped else _as_text
    return {_as_text(name): read(item) for name, item in (value or {}).items()}


def _as_is(value: Any) -> Any:
    return value


def _as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).strip()
