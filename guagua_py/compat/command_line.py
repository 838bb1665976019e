"""Guagua's command line, as a list of settings in Guagua's order of precedence."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from guagua_py.compat.examples import PORTING
from guagua_py.config.sources import Setting, from_definitions, from_file
from guagua_py.errors import ConfigError

DEFAULT_ITERATIONS = 50

_KEY_OF_FLAG = {
    "-i": "guagua.input.dir",
    "-w": "guagua.worker.computable.class",
    "-m": "guagua.master.computable.class",
    "-wr": "guagua.worker.result.class",
    "-mr": "guagua.master.result.class",
    "-c": "guagua.iteration.count",
    "-n": "guagua.job.name",
    "-z": "guagua.zk.servers",
    **{
        f"-{name}": f"guagua.hadoop.{name}"
        for name in ("fs", "jt", "libjars", "files", "archives", "tokenCacheFile")
    },
}
_OUR_FLAGS = {"-o": "output", "--workers": "cluster.workers", "--launcher": "cluster.launcher"}

log = logging.getLogger(__name__)


def read_command_line(arguments: Sequence[str], on_yarn: bool) -> list[Setting]:
    words = list(arguments)
    if words and not words[0].startswith("-"):
        words.pop(0)  # the jar: its classes are only names here
    files: list[Setting] = []
    definitions: list[Setting] = []
    flags = []
    while words:
        word = words.pop(0)
        if word.startswith("-D") and word != "-D":
            word, words = "-D", [word[2:], *words]
        if word not in (*_KEY_OF_FLAG, *_OUR_FLAGS, "-D", "-conf", "-inputformat"):
            raise ConfigError(f"guagua jar has no argument {word}; see guagua jar --help")
        if not words:
            raise ConfigError(f"{word} needs a value")
        value = words.pop(0)
        if word == "-inputformat":
            raise ConfigError(f"-inputformat {value}: {PORTING}")
        if word == "-conf":
            files += from_file(value, ".xml")
        elif word != "-D":
            flags.append(Setting((_KEY_OF_FLAG | _OUR_FLAGS)[word], [value] if word == "-i" else value, word))
        elif "=" in value:
            definitions += from_definitions([value])
        else:
            log.warning(f"-D {value} has no =, and is dropped")
    site = Path(os.environ.get("GUAGUA_CONF_DIR", "conf"), "guagua-site.xml")
    # Guagua's paths are relative to where it runs, in whichever file they stand.
    found = [replace(each, base=".") for each in (*(from_file(site) if site.is_file() else ()), *files)]
    found += [*definitions, *flags]
    given = {setting.key: setting.value for setting in found}
    for flag in ("-i", "-w", "-m"):
        if _KEY_OF_FLAG[flag] not in given:
            raise ConfigError(f"guagua jar needs {flag}; see guagua jar --help")
    if not given.keys() & {_KEY_OF_FLAG["-c"], "iterations"}:
        log.warning(f"there is no -c, so the job runs {DEFAULT_ITERATIONS} iterations")
    if not on_yarn:
        return found
    log.warning(
        "-y: YARN is reached through the Spark launcher, as with --launcher spark; see docs/clusters.md"
    )
    queue = (
        given.get("guagua.yarn.queue.name")
        or given.get("mapreduce.job.queuename")
        or given.get("mapred.job.queue.name")
    )
    spark = {"cluster.launcher": "spark", "cluster.address": "yarn", "cluster.queue": queue}
    return [*(Setting(key, value, "-y") for key, value in spark.items()), *found]
