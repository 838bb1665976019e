"""This module lists the dotted keys of a job, and parses and checks the value of each."""

import codecs
import os
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from typing import Annotated, Any, Literal, get_args, get_origin

from guagua_py.config.job import JOB_FILE_VERSION, RULE_NAMES, Job, Syntax
from guagua_py.config.sizes import parse_size
from guagua_py.config.validation import validate
from guagua_py.errors import suggestion

_SEPARATOR_WORDS = {"tab": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|", "auto": "auto"}
_HEADER_WORDS: dict[str, bool | str] = {
    "auto": "auto",
    "true": True,
    "yes": True,
    "false": False,
    "no": False,
}
_NUMBER_LISTS = ("model.hidden", "update.clip_value")
_STRAY_BYTE = re.compile("[\ud800-\udfff]")
_ESCAPE = re.compile(r"\\(t|x[0-7][0-9a-fA-F]|u[0-9a-fA-F]{4}|[01][0-7]{2})")


class SecretInValue(ValueError):
    """The message must not repeat the value."""


@dataclass(frozen=True)
class Key:
    """A key has a dotted name, and the annotation of its field in `Job`."""

    name: str
    annotation: Any

    @property
    def _type(self) -> Any:
        if get_origin(self.annotation) is Annotated:
            return get_args(self.annotation)[0]
        return self.annotation

    @property
    def _syntax(self) -> Syntax | None:
        return next((mark for mark in get_args(self.annotation) if isinstance(mark, Syntax)), None)

    @property
    def names_code(self) -> bool:
        return self._syntax is Syntax.CODE

    @property
    def is_mapping(self) -> bool:
        return get_origin(self._type) is dict

    def read(self, value: Any, base: str, flat: bool) -> Any:
        """Return the checked value, or raise a `ValueError`.

        Paths are relative to `base`. With `flat`, the value is untyped text, where commas make a list.
        """
        may_name_a_file = self._syntax in (Syntax.PATH, Syntax.HEADER, Syntax.CODE) or self.name == "params"
        if not may_name_a_file and _has_stray_bytes(value):
            raise ValueError("it is not UTF-8 text; set the terminal to UTF-8, or use a job file")
        if self._syntax is Syntax.SEPARATOR:
            return _separator(value)
        is_blank = isinstance(value, str) and not value.strip()
        is_optional = type(None) in get_args(self._type)
        if self.name == "model.hidden" and isinstance(value, str) and value.strip().lower() == "auto":
            return "auto"
        if get_origin(self._type) is tuple or self.name in _NUMBER_LISTS:
            items = _items(value, flat or self.name in _NUMBER_LISTS)
            value = [self._parse(item, base) for item in items]
        elif is_blank and is_optional:
            value = None
        else:
            value = self._parse(value, base)
        return self._check_meaning(validate(value, self.annotation))

    def _parse(self, value: Any, base: str) -> Any:
        """Apply the key's syntax to one value, or to one item of a list."""
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        takes_booleans = self._type is bool or self._syntax is Syntax.HEADER
        if isinstance(value, bool) and not takes_booleans:
            value = str(value).lower()  # a label named true is text, and true is no number
        if self._syntax is Syntax.PATH and isinstance(value, int):
            value = str(value)
        if self._syntax is Syntax.SHARES:
            if isinstance(value, str) and ":" in value:
                value = flat_pairs(value)
            if isinstance(value, dict):
                return {str(label): share for label, share in value.items()}
        if isinstance(value, str):
            return self._parse_text(value.strip(), base)
        return value

    def _parse_text(self, text: str, base: str) -> Any:
        match self._syntax:
            case Syntax.SIZE:
                return parse_size(text)
            case Syntax.COLUMN if re.fullmatch(r"-?\d+", text):
                return int(text)
            case Syntax.HEADER if text.lower() in _HEADER_WORDS:
                return _HEADER_WORDS[text.lower()]
            case Syntax.PATH | Syntax.HEADER:
                return _absolute(text, base)
            case Syntax.CODE:
                return _code_name(text, base)
        is_choice = get_origin(self._type) is Literal
        return text.lower() if is_choice else text

    def _check_meaning(self, value: Any) -> Any:
        """Check what a type cannot express, and return the value in its usual form."""
        match self.name:
            case "version":
                _check_version(value)
            case "update.rule":
                _check_optimizer(value)
            case "update.clip_value":
                _check_clip_value(value)
            case "input.encoding":
                return _encoding_name(value)
            case "input.quote" | "input.escape":
                return _character(value)
        return value


def flat_pairs(text: str) -> dict[str, str]:
    """Parse text such as a:1,b:2 into a mapping."""
    pairs = {}
    for item in _comma_separated(text):
        name, colon, value = item.rpartition(":")
        if not colon:
            raise ValueError("write pairs like from:to, separated by commas")
        pairs[name.strip()] = value.strip()
    return pairs


def _has_stray_bytes(value: Any) -> bool:
    """Python holds a command line's bytes that are not UTF-8 as lone surrogates."""
    if isinstance(value, dict):
        return _has_stray_bytes(list(value.items()))
    if isinstance(value, list | tuple):
        return any(map(_has_stray_bytes, value))
    return isinstance(value, str) and bool(_STRAY_BYTE.search(value))


def _check_version(version: int) -> None:
    if version > JOB_FILE_VERSION:
        raise ValueError(f"this release reads job files up to version {JOB_FILE_VERSION}; upgrade guagua-py")


def _check_optimizer(name: str) -> None:
    if ":" not in name and name not in ("auto", *RULE_NAMES):
        raise ValueError(
            f"it should be {', '.join(RULE_NAMES)} or file.py:Class{suggestion(name, RULE_NAMES)}"
        )


def _check_clip_value(bounds: tuple[float, ...]) -> None:
    if not bounds:
        return
    upper = bounds[-1]
    must_exceed = bounds[0] if len(bounds) == 2 else 0
    if upper <= must_exceed:
        raise ValueError("it should be a bound above 0, or a pair with the lower first, like -1,2")


def _encoding_name(name: str) -> str:
    try:
        "\n".encode(name)
    except LookupError:
        raise ValueError("name a text encoding, such as utf-8, cp1252 or utf-16") from None
    return codecs.lookup(name).name.removesuffix("-sig")  # a byte order mark is always dropped


def _items(value: Any, flat: bool) -> list[Any]:
    if value is None:
        return []
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, str) and flat:
        text = value.strip()
        if text.startswith("[") and text.endswith("]"):
            text = text[1:-1]
        return _comma_separated(text)
    return [value]


def _comma_separated(text: str) -> list[str]:
    return [item for item in text.split(",") if item.strip()]


def _code_name(text: str, base: str) -> str:
    if ".py:" in text:
        return _absolute(text, base)
    is_built_in = ":" not in text
    return text.lower() if is_built_in else text


def _absolute(path: str, base: str) -> str:
    if not path:
        raise ValueError("a path cannot be empty")
    path = path.removeprefix("file://")
    path = re.sub("^hdfs:/(?!/)", "hdfs:///", path)  # Hadoop takes one slash for three
    if re.match(r"\w+://[^/]*@", path):
        raise SecretInValue("an address cannot hold a name or key; set those in the environment")
    if "://" in path:
        return path
    if "://" in base and not os.path.isabs(path):
        return f"{base}/{path}"
    return os.path.abspath(os.path.join(base, os.path.expanduser(path)))


def _separator(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError('in YAML, quote the separator, as in "|"; for a tab, write tab')
    text = value.strip(" ") or " "
    text = _ESCAPE.sub(lambda escape: codecs.decode(escape[0], "unicode_escape"), text)
    if set(text) & set('\r\n"'):
        raise ValueError("a separator cannot hold a line break or a double quote")
    return _SEPARATOR_WORDS.get(text.lower(), text)


def _character(text: str) -> str:
    if text.lower() in ("auto", "none"):
        return text.lower()
    character = "\\" if text == "\\\\" else text  # the backslash is often doubled for a shell that keeps both
    if len(character) != 1 or character not in string.punctuation:
        raise ValueError("write auto, none, or one punctuation mark of ASCII")
    return character


def _keys_of(section: Any, prefix: str = "") -> Iterator[Key]:
    for field in fields(section):
        if is_dataclass(field.type):
            yield from _keys_of(field.type, f"{prefix}{field.name}.")
        else:
            yield Key(prefix + field.name, field.type)


KEYS = {key.name: key for key in _keys_of(Job)}
SECTIONS: dict[str, Any] = {field.name: field.type for field in fields(Job) if is_dataclass(field.type)}
