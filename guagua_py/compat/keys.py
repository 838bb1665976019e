"""This module turns Guagua's keys, wherever they were given, into native ones. Native keys pass through."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from guagua_py.compat.examples import (
    HADOOP_BLOCK_BYTES,
    PORTING_ADVICE,
    Example,
    NativeKeys,
    example_settings,
    find_example,
    java_interceptors,
)
from guagua_py.compat.given_keys import GivenKeys
from guagua_py.config.keys import KEYS, SECTIONS
from guagua_py.config.resolve import resolve
from guagua_py.config.sources import Setting
from guagua_py.errors import ConfigError, listing, quoted, suggestion

_GUAGUA_OR_HADOOP_KEY = re.compile(r"(guagua|nn|lr|kmeans|mapred|mapreduce|yarn|io|dfs|fs)\.")
_EXAMPLE_PREFIXES = ("nn.", "lr.", "kmeans.", "guagua.nn.", "guagua.sum.")

# Any other unused key with an example's prefix is refused as a misspelling.
_EXAMPLE_KEYS_IGNORED_WITH_NOTICE = ("guagua.nn.thread.count", "nn.test.scale", "kmeans.k.centriods")
# Nearly every command line has these, so a notice would be noise.
_KEYS_IGNORED_WITHOUT_NOTICE = (
    "guagua.job.name",
    "guagua.worker.number",
    "guagua.master.result.class",
    "guagua.worker.result.class",
)
# Guagua has a worker for each shard, and waits for all of them if they are this few.
_MOST_SHARDS_WITHOUT_MIN_RATIO = 10

log = logging.getLogger(__name__)


def translate_keys(settings: Sequence[Setting], unknown_to_params: bool = False) -> list[Setting]:
    """Return native settings in the same order of precedence, after those that an example implies.

    With `unknown_to_params`, a key that is nobody's goes to `params`, as Guagua hands every key to user code.
    """
    flat = [leaf for setting in settings for leaf in _flatten(setting)]
    keys = GivenKeys({setting.key: setting for setting in flat if _GUAGUA_OR_HADOOP_KEY.match(setting.key)})
    if not keys.settings:
        return flat

    example = find_example(keys)
    native = []
    if example:
        implied = example_settings(example, keys)
        native += [Setting(key, value, "from Guagua's keys") for key, value in implied.items()]
    else:
        _refuse_java_interceptors(keys)
        _release_example_keys(keys)
    native += _replace_in_order(flat, keys, _general_keys(keys, example), unknown_to_params)
    _report_unread_keys(keys)

    if "guagua.min.workers.ratio" in keys.settings and _shard_count(native) <= _MOST_SHARDS_WITHOUT_MIN_RATIO:
        native.append(Setting("cluster.min_ratio", 1, "Guagua's rule for ten workers or fewer"))
    return native


def _flatten(setting: Setting) -> Iterator[Setting]:
    """Yield dotted keys for those of Guagua that a YAML file has nested."""
    if isinstance(setting.value, Mapping) and _GUAGUA_OR_HADOOP_KEY.match(f"{setting.key}."):
        for name, value in setting.value.items():
            yield from _flatten(replace(setting, key=f"{setting.key}.{name}", value=value))
    else:
        yield setting


def _refuse_java_interceptors(keys: GivenKeys) -> None:
    interceptors = java_interceptors(keys)
    if interceptors:
        raise ConfigError(f"{interceptors[0]}: {PORTING_ADVICE}")


def _release_example_keys(keys: GivenKeys) -> None:
    """Treat keys such as lr.rate as native. Without an example they are likely slips, and are refused."""
    for key in list(keys.settings):
        if key.startswith(_EXAMPLE_PREFIXES):
            del keys.settings[key]


def _replace_in_order(
    settings: Sequence[Setting],
    keys: GivenKeys,
    replacements: Mapping[str, NativeKeys],
    unknown_to_params: bool,
) -> Iterator[Setting]:
    """Yield the native settings, with the replacements of each of Guagua's keys where it was last given."""
    for setting in settings:
        if setting.key not in keys.settings:
            if unknown_to_params and not _is_native(setting.key):
                setting = replace(setting, key=f"params.{setting.key}")
            yield setting
        elif keys.settings[setting.key] is setting:
            for key, value in replacements.get(setting.key, {}).items():
                yield Setting(key, value, setting.origin, setting.base)


def _is_native(key: str) -> bool:
    first_part = key.partition(".")[0].lower()
    return first_part in KEYS or first_part in SECTIONS


def _general_keys(keys: GivenKeys, example: Example | None) -> dict[str, NativeKeys]:
    """Return the native keys for each given key that holds for any program."""
    setup_iterations = example.setup_iterations if example else 0
    translators: dict[str, Callable[[str], NativeKeys]] = {
        "guagua.input.dir": lambda key: {
            "input.paths": [keys.address(key, path) for path in keys.names(key)]
        },
        "guagua.iteration.count": lambda key: {"iterations": keys.count(key) - setup_iterations},
        "guagua.data.memoryFraction": lambda key: {"memory.fraction": keys.number(key)},
        "guagua.data.tmpfolder": lambda key: {"memory.spill_dir": keys.text(key)},
        "guagua.min.workers.ratio": lambda key: {"cluster.min_ratio": keys.number(key)},
        "guagua.min.workers.timeout": lambda key: {"cluster.round_timeout": keys.count(key) / 1000},
    }
    replacements = {key: translate(key) for key, translate in translators.items() if keys.has(key)}
    return replacements | _split_size_keys(keys)


def _split_size_keys(keys: GivenKeys) -> dict[str, NativeKeys]:
    """Return the shard size that Hadoop's bounds on a split imply, or Guagua's combining of splits."""
    min_keys = _given_split_bounds(keys, "min")
    min_bytes = keys.count(min_keys[-1], least=0) if min_keys else 1
    max_keys = _given_split_bounds(keys, "max")
    max_bytes = keys.count(max_keys[-1], least=0) if max_keys else HADOOP_BLOCK_BYTES
    combined_bytes = keys.count("guagua.split.maxCombinedSplitSize", 0, least=0) or HADOOP_BLOCK_BYTES
    if keys.choice("guagua.split.combinable", "false", {"TRUE": True, "FALSE": False}):
        return {"guagua.split.combinable": {"input.combine_files": True, "input.shard_bytes": combined_bytes}}
    shard_bytes = max(1, min_bytes, min(max_bytes, HADOOP_BLOCK_BYTES))
    return {key: {"input.shard_bytes": shard_bytes} for key in min_keys + max_keys}


def _given_split_bounds(keys: GivenKeys, bound: str) -> list[str]:
    """Return those of a bound's names that were given: first the one of Hadoop 1, then that of Hadoop 2."""
    names = (f"mapred.{bound}.split.size", f"mapreduce.input.fileinputformat.split.{bound}size")
    return [name for name in names if keys.has(name)]


def _report_unread_keys(keys: GivenKeys) -> None:
    """Refuse a misspelt key of the example, and give a notice for the other keys that had no effect."""
    unread = [
        key for key in keys.settings if key not in keys.read and key not in _KEYS_IGNORED_WITHOUT_NOTICE
    ]
    used_prefixes = tuple(
        prefix for prefix in _EXAMPLE_PREFIXES if any(key.startswith(prefix) for key in keys.read)
    )
    for key in unread:
        if key.startswith(used_prefixes) and key not in _EXAMPLE_KEYS_IGNORED_WITH_NOTICE:
            origin = keys.settings[key].origin
            raise ConfigError(f"{origin}: unknown key {quoted(key)}{suggestion(key, keys.read)}")
    if unread:
        log.warning(
            f"these have no meaning here, like all for ZooKeeper, Hadoop and the JVM: {listing(unread)}"
        )


def _shard_count(settings: Sequence[Setting]) -> int:
    from guagua_py.data.files.job_files import input_files
    from guagua_py.data.files.splits import plan_shards

    wanted = resolve(settings).input
    shards = plan_shards(input_files(wanted), wanted.shard_bytes, combine_files=wanted.combine_files)
    return len(shards)
