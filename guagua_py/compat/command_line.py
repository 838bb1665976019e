"""This module reads Guagua's command line into settings, in Guagua's order of precedence."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from guagua_py.compat.examples import DEFAULT_ITERATIONS, PORTING_ADVICE
from guagua_py.config.sources import Setting, from_definitions, from_file
from guagua_py.errors import ConfigError

_HADOOP_FLAGS = ("fs", "jt", "libjars", "files", "archives", "tokenCacheFile")
_KEY_OF_FLAG = {
    "-i": "guagua.input.dir",
    "-w": "guagua.worker.computable.class",
    "-m": "guagua.master.computable.class",
    "-wr": "guagua.worker.result.class",
    "-mr": "guagua.master.result.class",
    "-c": "guagua.iteration.count",
    "-n": "guagua.job.name",
    "-z": "guagua.zk.servers",
    **{f"-{name}": f"guagua.hadoop.{name}" for name in _HADOOP_FLAGS},
    # These three are our own.
    "-o": "output",
    "--workers": "cluster.workers",
    "--launcher": "cluster.launcher",
}
_KNOWN_FLAGS = {*_KEY_OF_FLAG, "-D", "-conf", "-inputformat"}
_REQUIRED_FLAGS = ("-i", "-w", "-m")
_QUEUE_KEYS = ("guagua.yarn.queue.name", "mapreduce.job.queuename", "mapred.job.queue.name")

log = logging.getLogger(__name__)


def read_command_line(arguments: Sequence[str], on_yarn: bool) -> list[Setting]:
    """Return the settings, the weakest first: guagua-site.xml, -conf files, -D definitions, and flags."""
    settings = _read_settings(arguments)
    values = {setting.key: setting.value for setting in settings}
    for flag in _REQUIRED_FLAGS:
        if _KEY_OF_FLAG[flag] not in values:
            raise ConfigError(f"guagua jar needs {flag}; see guagua jar --help")
    if _KEY_OF_FLAG["-c"] not in values and "iterations" not in values:
        log.warning(f"there is no -c, so the job runs {DEFAULT_ITERATIONS} iterations")
    if on_yarn:
        log.warning(
            "-y: YARN is reached through the Spark launcher, as with --launcher spark; see docs/clusters.md"
        )
        return [*_yarn_settings(values), *settings]
    return settings


def _read_settings(arguments: Sequence[str]) -> list[Setting]:
    from_conf_files: list[Setting] = []
    definitions: list[Setting] = []
    flags: list[Setting] = []
    for flag, value in _flags_and_values(arguments):
        match flag:
            case "-inputformat":
                raise ConfigError(f"-inputformat {value}: {PORTING_ADVICE}")
            case "-conf":
                from_conf_files += from_file(value, ".xml")
            case "-D" if "=" in value:
                definitions += from_definitions([value])
            case "-D":
                log.warning(f"-D {value} has no =, and is dropped")
            case "-i":  # it is one path, even with a comma in it
                flags.append(Setting(_KEY_OF_FLAG[flag], [value], flag))
            case _:
                flags.append(Setting(_KEY_OF_FLAG[flag], value, flag))
    # Guagua's paths are relative to where it runs, in whichever file they stand.
    from_files = [replace(setting, base=".") for setting in (*_site_settings(), *from_conf_files)]
    return [*from_files, *definitions, *flags]


def _flags_and_values(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    words = list(arguments)
    if words and not words[0].startswith("-"):
        del words[0]  # this is the jar, whose classes are only names here
    while words:
        word = words.pop(0)
        if word.startswith("-D") and word != "-D":
            yield "-D", word.removeprefix("-D")
            continue
        if word not in _KNOWN_FLAGS:
            raise ConfigError(f"guagua jar has no argument {word}; see guagua jar --help")
        if not words:
            raise ConfigError(f"{word} needs a value")
        yield word, words.pop(0)


def _site_settings() -> list[Setting]:
    site_file = Path(os.environ.get("GUAGUA_CONF_DIR", "conf"), "guagua-site.xml")
    return list(from_file(site_file)) if site_file.is_file() else []


def _yarn_settings(values: Mapping[str, Any]) -> list[Setting]:
    queues = [values[key] for key in _QUEUE_KEYS if values.get(key)]
    return [
        Setting("cluster.launcher", "spark", "-y"),
        Setting("cluster.address", "yarn", "-y"),
        Setting("cluster.queue", queues[0] if queues else None, "-y"),
    ]
