"""Job files, `-D` options and keyword arguments, each as a list of settings that know their origin."""

import io
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from guagua_py.config.keys import SECTIONS
from guagua_py.errors import ConfigError
from guagua_py.filenames import JOB_FILE, STATUS_FILE
from guagua_py.storage import remote

MAX_JOB_FILE_BYTES = 4 << 20
MAX_YAML_VALUES = 200_000  # aliases count each time, since they can multiply a small file


@dataclass(frozen=True)
class Setting:
    key: str
    value: Any
    origin: str
    base: str = "."
    flat: bool = False
    """The value is untyped text, where commas make a list."""


def from_mapping(values: Mapping[str, Any], origin: str, prefix: str = "") -> Iterator[Setting]:
    for name, value in values.items():
        if f"{prefix}{name}" in SECTIONS and isinstance(value, Mapping):
            yield from from_mapping(value, origin, f"{name}.")
        else:
            yield Setting(f"{prefix}{name}", value, origin)


def from_definitions(definitions: Iterable[str]) -> Iterator[Setting]:
    for definition in definitions:
        key, equals, value = definition.partition("=")
        if not equals:
            raise ConfigError(f"-D {definition}: write -D key=value")
        yield Setting(key.strip(), value, "-D", flat=True)


def from_file(path: str | os.PathLike[str], suffix: str | None = None) -> list[Setting]:
    if remote.is_remote(path):
        return _from_remote_file(str(path))
    file = Path(path)
    readers = {
        ".yaml": _from_yaml,
        ".yml": _from_yaml,
        ".json": _from_yaml,
        ".properties": _from_properties,
        ".xml": _from_xml,
    }
    if (suffix or file.suffix.lower()) not in readers:
        raise ConfigError(
            f"{file}: a job file ends in .yaml, .properties or .xml; to train on data, use -i {file}"
        )
    try:
        if file.stat().st_size > MAX_JOB_FILE_BYTES:
            raise ConfigError(f"{file}: a job file may hold up to {MAX_JOB_FILE_BYTES >> 20} MiB")
        text = file.read_text("utf-8-sig")
    except OSError as error:
        raise ConfigError(f"cannot read the job file {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8; save it as UTF-8") from None
    settings: dict[str, Setting] = {}
    for setting in readers[(suffix or file.suffix.lower())](text, file):
        first = settings.setdefault(setting.key.lower(), setting)
        if first is not setting:
            raise ConfigError(f"{setting.origin}: {setting.key} is also set at {first.origin}; keep one")
    # A job's own job.yaml goes with its folder, also when that was copied or moved.
    if "output" in settings and file.name == JOB_FILE and file.with_name(STATUS_FILE).exists():
        settings["output"] = replace(settings["output"], value=file.parent.absolute())
    return list(settings.values())


def _from_remote_file(uri: str) -> list[Setting]:
    if not (entry := remote.info(uri)) or entry.is_folder or entry.size > MAX_JOB_FILE_BYTES:
        raise ConfigError(f"there is no job file at {uri}; data is given with -i")
    folder, _, name = uri.rpartition("/")
    with tempfile.TemporaryDirectory() as scratch:
        remote.download(uri, Path(scratch, name))
        try:
            found = from_file(Path(scratch, name))
        except ConfigError as error:
            raise ConfigError(str(error).replace(scratch, folder)) from None
    found += (
        [Setting("output", folder, uri)]
        if name == JOB_FILE and remote.info(f"{folder}/{STATUS_FILE}")
        else []
    )
    return [replace(each, base=folder, origin=each.origin.replace(scratch, folder)) for each in found]


def typed_scalar(text: str) -> Any:
    """Flat text as the number or truth value that it spells, for keys without a declared type."""
    if re.fullmatch(r"(?i)\s*(true|false|[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)\s*", text):
        return _yaml().load(text.lower())
    return text.strip()


def to_yaml(values: Mapping[str, Any]) -> str:
    yaml, text = _yaml(), io.StringIO()
    yaml.default_flow_style = False
    yaml.width = 4096
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    try:
        yaml.dump(dict(values), text)
    except YAMLError as error:
        raise ConfigError(f"params may hold text, numbers, lists and dicts: {error}") from None
    return text.getvalue()


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)  # YAML 1.2, in which 1e-3 is a number and no is text


def _from_yaml(text: str, file: Path) -> list[Setting]:
    yaml = _yaml()

    def settings_of(mapping: MappingNode, prefix: str) -> Iterator[Setting]:
        yaml.constructor.flatten_mapping(mapping)
        for name, node in mapping.value:
            key, origin = f"{prefix}{name.value}", f"{file}:{name.start_mark.line + 1}"
            if key.lower() in SECTIONS and isinstance(node, MappingNode):
                yield from settings_of(node, f"{key}.")
            else:
                yield Setting(key, yaml.constructor.construct_document(node), origin, str(file.parent))

    try:
        root = yaml.compose(text)
        if root is None:
            return []
        if not isinstance(root, MappingNode):
            raise ConfigError(f"{file}:{root.start_mark.line + 1}: expected lines like `iterations: 100`")
        _check_size(root, file)
        return list(settings_of(root, ""))
    except MarkedYAMLError as error:
        mark = error.context_mark if "simple key" in (error.context or "") else error.problem_mark
        line = mark.line + 1 if mark else 1
        raise ConfigError(
            f"{file}:{line}: {error.problem}; put a space after each colon, indent with spaces, "
            "and quote values that hold punctuation"
        ) from None
    except RecursionError:
        raise ConfigError(f"{file} is nested too deeply for a job file") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise ConfigError(f"{file} is not valid YAML: {error}") from None


def _check_size(root: Node, file: Path) -> None:
    pending, seen = [root], 0
    while pending:
        node = pending.pop()
        children = [] if isinstance(node.value, str) else node.value
        pending += (
            [child for pair in children for child in pair] if isinstance(node, MappingNode) else children
        )
        seen += len(children)
        if seen > MAX_YAML_VALUES:
            raise ConfigError(f"{file}: a job file may hold up to {MAX_YAML_VALUES:,} values")


def _from_xml(text: str, file: Path) -> list[Setting]:
    """Hadoop's form, in which the last of two equal names wins."""
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ConfigError(f"{file}:{error.position[0]}: this is not well-formed XML ({error})") from None
    values = {item.findtext("name", "").strip(): item.findtext("value") for item in root.iter("property")}
    if root.tag != "configuration" or "" in values or None in values.values():
        raise ConfigError(
            f"{file}: expected a <configuration> of <property> items, each with <name> and <value>"
        )
    return [Setting(name, value, str(file), str(file.parent), True) for name, value in values.items()]


def _from_properties(text: str, file: Path) -> list[Setting]:
    import javaproperties  # slow to import, and most jobs are YAML

    settings, line = [], 1
    try:
        for element in javaproperties.parse(text):
            if isinstance(element, javaproperties.KeyValue):
                settings.append(Setting(element.key, element.value, f"{file}:{line}", str(file.parent), True))
            line += element.source.count("\n")
    except javaproperties.InvalidUEscapeError as error:
        raise ConfigError(f"{file}:{line}: {error}; write a backslash twice, or use /") from None
    return settings
