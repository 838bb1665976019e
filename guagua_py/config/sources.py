"""This module reads job files, `-D` options and keyword arguments as settings that know their origin."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import MappingNode, Node
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from guagua_py.config.keys import SECTIONS
from guagua_py.config.yaml_text import new_yaml
from guagua_py.errors import ConfigError
from guagua_py.filenames import JOB_FILE, STATUS_FILE
from guagua_py.storage import Store, store_for

MAX_JOB_FILE_BYTES = 4 << 20
MAX_YAML_VALUES = 200_000  # aliases count each time, since they can multiply a small file


@dataclass(frozen=True)
class Setting:
    """A setting is one key's value as the user wrote it, before it is checked."""

    key: str
    value: Any
    origin: str
    """Messages say that the setting is here, as in job.yaml:7."""
    base: str = "."
    """Paths in the value are relative to this folder."""
    flat: bool = False
    """The value is untyped text, where commas make a list."""


def from_mapping(values: Mapping[str, Any], origin: str, prefix: str = "") -> Iterator[Setting]:
    """Read keyword arguments, whose keys may be dotted or nested by section."""
    for name, value in values.items():
        if f"{prefix}{name}" in SECTIONS and isinstance(value, Mapping):
            yield from from_mapping(value, origin, f"{name}.")
        else:
            yield Setting(f"{prefix}{name}", value, origin)


def from_definitions(definitions: Iterable[str]) -> Iterator[Setting]:
    """Read the key=value texts of `-D` options."""
    for definition in definitions:
        key, equals, value = definition.partition("=")
        if not equals:
            raise ConfigError(f"-D {definition}: write -D key=value")
        yield Setting(key.strip(), value, "-D", flat=True)


class _JobFile:
    """A job file may be in any store. It prints as its address."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.store: Store = store_for(path)
        self.address = str(Path(path)) if self.store.is_local else str(path)
        folder, self.name = posixpath.split(self.address)
        self.folder = folder or "."

    def __str__(self) -> str:
        return self.address

    def read_text(self) -> str:
        try:
            with self.store.local_path(self.address) as path:
                if path.stat().st_size > MAX_JOB_FILE_BYTES:
                    raise ConfigError(f"{self}: a job file may hold up to {MAX_JOB_FILE_BYTES >> 20} MiB")
                return path.read_text("utf-8-sig")
        except OSError as error:
            raise ConfigError(f"cannot read the job file {self}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ConfigError(f"{self} is not UTF-8; save it as UTF-8") from None

    def is_in_its_output_folder(self) -> bool:
        """Return whether this is the job.yaml that a job wrote beside its status."""
        return self.name == JOB_FILE and self.store.info(f"{self.folder}/{STATUS_FILE}") is not None

    def check_remote_entry(self) -> None:
        """Refuse a remote address that holds no job file. For a local path, the system says what is wrong."""
        if self.store.is_local:
            return
        entry = self.store.info(self.address)
        if entry is None or entry.is_folder or entry.size > MAX_JOB_FILE_BYTES:
            raise ConfigError(f"there is no job file at {self}; data is given with -i")


def from_file(path: str | os.PathLike[str], suffix: str | None = None) -> list[Setting]:
    """Read a job file. Its format is told by `suffix`, or else by the end of its name."""
    file = _JobFile(path)
    file.check_remote_entry()
    parse = _parser_for(file, suffix or Path(file.name).suffix.lower())
    settings: dict[str, Setting] = {}
    for setting in parse(file.read_text(), file):
        first = settings.setdefault(setting.key.lower(), setting)
        if first is not setting:
            raise ConfigError(f"{setting.origin}: {setting.key} is also set at {first.origin}; keep one")
    # A job's own job.yaml goes with its folder, also when that was copied or moved.
    if "output" in settings and file.is_in_its_output_folder():
        folder = Path(file.folder).absolute() if file.store.is_local else file.folder
        settings["output"] = replace(settings["output"], value=folder)
    return list(settings.values())


def _parser_for(file: _JobFile, suffix: str) -> Callable[[str, _JobFile], list[Setting]]:
    match suffix:
        case ".yaml" | ".yml" | ".json":
            return _from_yaml
        case ".properties":
            return _from_properties
        case ".xml":
            return _from_xml
    raise ConfigError(
        f"{file}: a job file ends in .yaml, .properties or .xml; to train on data, use -i {file}"
    )


def typed_scalar(text: str) -> Any:
    """Parse flat text as a number or a truth value if it is one, for keys without a declared type."""
    if re.fullmatch(r"(?i)\s*(true|false|[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)\s*", text):
        return new_yaml().load(text.lower())
    return text.strip()


def _from_yaml(text: str, file: _JobFile) -> list[Setting]:
    yaml = new_yaml()

    def settings_of(mapping: MappingNode, prefix: str) -> Iterator[Setting]:
        yaml.constructor.flatten_mapping(mapping)
        for name, node in mapping.value:
            key = f"{prefix}{name.value}"
            if key.lower() in SECTIONS and isinstance(node, MappingNode):
                yield from settings_of(node, f"{key}.")
            else:
                value = yaml.constructor.construct_document(node)
                yield Setting(key, value, f"{file}:{name.start_mark.line + 1}", file.folder)

    try:
        root = yaml.compose(text)
        if root is None:
            return []
        if not isinstance(root, MappingNode):
            raise ConfigError(f"{file}:{root.start_mark.line + 1}: expected lines like `iterations: 100`")
        _check_size(root, file)
        return list(settings_of(root, ""))
    except MarkedYAMLError as error:
        lacks_colon = "simple key" in (error.context or "")  # the parser notices that only on a later line
        mark = error.context_mark if lacks_colon else error.problem_mark
        line = mark.line + 1 if mark else 1
        raise ConfigError(
            f"{file}:{line}: {error.problem}; put a space after each colon, indent with spaces, "
            "and quote values that hold punctuation"
        ) from None
    except RecursionError:
        raise ConfigError(f"{file} is nested too deeply for a job file") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise ConfigError(f"{file} is not valid YAML: {error}") from None


def _check_size(root: Node, file: _JobFile) -> None:
    pending = [root]
    count = 0
    while pending:
        children = _children(pending.pop())
        count += len(children)
        if count > MAX_YAML_VALUES:
            raise ConfigError(f"{file}: a job file may hold up to {MAX_YAML_VALUES:,} values")
        for child in children:
            if isinstance(child, tuple):  # a mapping's child is a key with its value
                pending.extend(child)
            else:
                pending.append(child)


def _children(node: Node) -> list[Any]:
    is_scalar = isinstance(node.value, str)
    return [] if is_scalar else list(node.value)


def _from_xml(text: str, file: _JobFile) -> list[Setting]:
    """Read Hadoop's form, in which the last of two equal names wins."""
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
    return [Setting(name, value, str(file), file.folder, flat=True) for name, value in values.items()]


def _from_properties(text: str, file: _JobFile) -> list[Setting]:
    import javaproperties  # slow to import, and most jobs are YAML

    settings = []
    line = 1
    try:
        for element in javaproperties.parse(text):
            if isinstance(element, javaproperties.KeyValue):
                origin = f"{file}:{line}"
                settings.append(Setting(element.key, element.value, origin, file.folder, flat=True))
            line += element.source.count("\n")
    except javaproperties.InvalidUEscapeError as error:
        raise ConfigError(f"{file}:{line}: {error}; write a backslash twice, or use /") from None
    return settings
