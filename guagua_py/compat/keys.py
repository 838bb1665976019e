"""Turns Guagua's keys, wherever they were given, into native ones. Native keys pass through."""

import glob
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from guagua_py.compat.examples import EXAMPLES, PACKAGE, PORTING, Example
from guagua_py.config.keys import KEYS, SECTIONS
from guagua_py.config.resolve import resolve
from guagua_py.config.sources import Setting
from guagua_py.errors import ConfigError, listing, quoted, suggestion
from guagua_py.storage import hadoop_conf

_GUAGUAS = re.compile(r"(guagua|nn|lr|kmeans|mapred|mapreduce|yarn|io|dfs|fs)\.")
_OF_AN_EXAMPLE = ("nn.", "lr.", "kmeans.", "guagua.nn.", "guagua.sum.")
_WITHOUT_EFFECT = ("guagua.nn.thread.count", "nn.test.scale", "kmeans.k.centriods")
_NEVER_READ = (
    "guagua.job.name",
    "guagua.worker.number",
    "guagua.master.result.class",
    "guagua.worker.result.class",
)
_RATIO_FROM_SHARDS, _BLOCK_BYTES = 11, 128 << 20
_OUTPUTS = "guagua_py.compat.outputs"

log = logging.getLogger(__name__)


def translated(settings: Sequence[Setting], keeps_any_key: bool = False) -> list[Setting]:
    """With `keeps_any_key`, one that is nobody's goes to `params`, as Guagua hands every key to user code."""
    flat = [each for setting in settings for each in _flattened(setting)]
    keys = _Keys({each.key: each for each in flat if _GUAGUAS.match(each.key)})
    if not keys.given:
        return flat
    example = _example(keys)
    if not example:  # then lr.rate is more likely a slip, and should be refused as one
        keys.given = {key: each for key, each in keys.given.items() if not key.startswith(_OF_AN_EXAMPLE)}
        if named := keys.names("guagua.master.intercepters") + keys.names("guagua.worker.intercepters"):
            raise ConfigError(f"{named[0]}: {PORTING}")
    defaults = {"input.combine_files": False, "iterations": 50 - example.setup_iterations} if example else {}
    presets = (example.settings(keys) | defaults | _outputs(example, keys)) if example else {}
    found = [Setting(key, value, "from Guagua's keys") for key, value in presets.items()]
    direct = _direct(keys, example)
    for setting in flat:
        if setting.key not in keys.given:
            is_native = setting.key.partition(".")[0].lower() in (*KEYS, *SECTIONS)
            found.append(
                replace(setting, key=f"params.{setting.key}") if keeps_any_key and not is_native else setting
            )
        elif keys.given[setting.key] is setting:
            found += [
                Setting(*pair, setting.origin, setting.base) for pair in direct.get(setting.key, {}).items()
            ]
    ignored = [key for key in keys.given if key not in keys.read and key not in _NEVER_READ]
    own = tuple(prefix for prefix in _OF_AN_EXAMPLE if any(key.startswith(prefix) for key in keys.read))
    for key in ignored:
        if key.startswith(own) and key not in _WITHOUT_EFFECT:
            raise ConfigError(
                f"{keys.given[key].origin}: unknown key {quoted(key)}{suggestion(key, keys.read)}"
            )
    if ignored:
        log.warning(
            f"these have no meaning here, like all for ZooKeeper, Hadoop and the JVM: {listing(ignored)}"
        )
    if "guagua.min.workers.ratio" in keys.given and _shard_count(found) < _RATIO_FROM_SHARDS:
        found.append(Setting("cluster.min_ratio", 1, "Guagua's rule for ten workers or fewer"))
    return found


class _Keys:
    def __init__(self, given: dict[str, Setting]) -> None:
        self.given = given
        self.read: set[str] = set()

    def has(self, key: str) -> bool:
        self.read.add(key)
        return key in self.given

    def text(self, key: str, default: str | None = None) -> str:
        if self.has(key):
            return str(self.given[key].value)
        if default is None:
            raise ConfigError(f"{key} is needed, and has no default")
        return default

    def names(self, key: str) -> list[str]:
        value = self.given[key].value if self.has(key) else []
        return (
            list(map(str, value))
            if isinstance(value, list)
            else [each.strip() for each in str(value).split(",") if each.strip()]
        )

    def count(self, key: str, default: int | None = None, least: int = 1) -> int:
        text = self.text(key, None if default is None else str(default)).strip()
        if not (re.fullmatch(r"[0-9]{1,19}", text) and int(text) >= least):
            raise self._wrong(key, f"a whole number from {least}")
        return int(text)

    def number(self, key: str, default: float) -> float:
        try:
            return float(self.text(key, str(default)))
        except ValueError:
            raise self._wrong(key, "a number") from None

    def choice(self, key: str, default: str, options: dict[str, str]) -> str:
        if (letter := self.text(key, default).strip().upper()) not in options:
            raise self._wrong(key, f"one of {listing(options)}")
        return options[letter]

    def path(self, key: str, path: str) -> str:
        """As in Hadoop, a bare path is on the default file system; but not if the input is on this host."""
        base = self.given[key].base if key in self.given else "."
        default = hadoop_conf.settings().get("fs.defaultFS", "").rstrip("/")
        inputs = self.given.get("guagua.input.dir")
        is_here = not inputs or any(
            "://" not in each and glob.glob(os.path.join(inputs.base, each))
            for each in self.names(inputs.key)
        )
        if "://" in path or is_here or not default.startswith("hdfs://"):
            return (
                path.removeprefix("file://") if "://" in path else os.path.abspath(os.path.join(base, path))
            )
        return default + os.path.normpath(os.path.join("/user", hadoop_conf.user(), path))

    def _wrong(self, key: str, wanted: str) -> ConfigError:
        setting = self.given[key]
        return ConfigError(f"{setting.origin}: {key} is {quoted(str(setting.value))}: it should be {wanted}")


def _flattened(setting: Setting) -> Iterator[Setting]:
    if isinstance(setting.value, Mapping) and _GUAGUAS.match(f"{setting.key}."):
        for name, value in setting.value.items():
            yield from _flattened(replace(setting, key=f"{setting.key}.{name}", value=value))
    else:
        yield setting


def _example(keys: _Keys) -> Example | None:
    """By its classes, or without any by its own keys."""
    found = []
    for role in ("Master", "Worker"):
        if name := keys.text(f"guagua.{role.lower()}.computable.class", "").strip():
            fitting = [each for each in EXAMPLES if name.removeprefix(PACKAGE) == each.classes + role]
            if not fitting:
                raise ConfigError(
                    f"{name} is not the {role.lower()} of an example that is built in: {PORTING}"
                )
            found += fitting
    if found[1:] and found[0] is not found[1]:
        raise ConfigError(f"the master is {found[0].classes}Master, but the worker {found[1].classes}Worker")
    by_keys = (each for each in EXAMPLES if any(key.startswith(each.key_prefixes) for key in keys.given))
    return found[0] if found else next(by_keys, None)


def _outputs(example: Example, keys: _Keys) -> dict[str, Any]:
    named = [name for role in ("master", "worker") for name in keys.names(f"guagua.{role}.intercepters")]
    for name in named:
        if name.removeprefix(PACKAGE) not in example.outputs:
            raise ConfigError(f"{name} is not an output of {example.classes}Master: {PORTING}")
    wanted = [
        output
        for name, output in example.outputs.items()
        if keys.has(output.key) or name in (each.removeprefix(PACKAGE) for each in named)
    ]
    return {
        "interceptors.master": [f"{_OUTPUTS}:{output.interceptor}" for output in wanted],
        "params": {
            output.key: keys.path(output.key, keys.text(output.key, output.default).strip())
            for output in wanted
        },
    }


def _direct(keys: _Keys, example: Example | None) -> dict[str, dict[str, Any]]:
    """For the keys that hold for any program: what each becomes, in its own place in the order."""
    found: dict[str, dict[str, Any]] = {}
    if keys.has(key := "guagua.input.dir"):
        found[key] = {"input.paths": [keys.path(key, path) for path in keys.names(key)]}
    if keys.has(key := "guagua.iteration.count"):
        found[key] = {"iterations": keys.count(key) - (example.setup_iterations if example else 0)}
    if keys.has(key := "guagua.data.memoryFraction"):
        found[key] = {"memory.fraction": keys.number(key, 0)}
    if keys.has(key := "guagua.data.tmpfolder"):
        found[key] = {"memory.spill_dir": keys.text(key)}
    if keys.has(key := "guagua.min.workers.ratio"):
        found[key] = {"cluster.min_ratio": keys.number(key, 1)}
    if keys.has(key := "guagua.min.workers.timeout"):
        found[key] = {"cluster.round_timeout": keys.count(key) / 1000}

    def size(bound: str, default: int) -> tuple[list[str], int]:
        names = (f"mapred.{bound}.split.size", f"mapreduce.input.fileinputformat.split.{bound}size")
        given = [name for name in names if keys.has(name)]
        return given, keys.count(given[-1], least=0) if given else default

    (smallest_keys, smallest), (largest_keys, largest) = size("min", 1), size("max", _BLOCK_BYTES)
    for key in smallest_keys + largest_keys:
        found[key] = {"input.shard_bytes": max(1, smallest, min(largest, _BLOCK_BYTES))}
    combined = keys.count("guagua.split.maxCombinedSplitSize", 0, least=0) or _BLOCK_BYTES
    if keys.choice(key := "guagua.split.combinable", "false", {"TRUE": "yes", "FALSE": ""}):
        found = {name: each for name, each in found.items() if "input.shard_bytes" not in each}
        found[key] = {"input.combine_files": True, "input.shard_bytes": combined}
    return found


def _shard_count(settings: Sequence[Setting]) -> int:
    from guagua_py.data.files.job_files import input_files
    from guagua_py.data.files.splits import plan_shards

    wanted = resolve(settings).input
    return len(plan_shards(input_files(wanted), wanted.shard_bytes, combine_files=wanted.combine_files))
