"""The dotted keys of a job, and how the value of each is read and checked."""

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from guagua_py.config.job import FORMAT_VERSION, RULE_NAMES, Job, Spelling
from guagua_py.config.sizes import parse_size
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
_ESCAPE = re.compile(r"\\(t|x[0-7][0-9a-fA-F]|u[0-9a-fA-F]{4}|[01][0-7]{2})")


class SecretInValue(ValueError):
    """The message must not repeat the value."""


@dataclass(frozen=True)
class Key:
    name: str
    annotation: Any

    @property
    def _type(self) -> Any:
        return get_args(self.annotation)[0] if get_origin(self.annotation) is Annotated else self.annotation

    @property
    def _spelling(self) -> Spelling | None:
        return next((mark for mark in get_args(self.annotation) if isinstance(mark, Spelling)), None)

    @property
    def names_code(self) -> bool:
        return self._spelling is Spelling.CODE

    @property
    def is_mapping(self) -> bool:
        return get_origin(self._type) is dict

    def read(self, value: Any, base: str, flat: bool) -> Any:
        """The checked value, or a ValueError. Paths are relative to `base`; `flat` text may be a list."""
        if self._spelling is Spelling.SEPARATOR:
            return _separator(value)
        if get_origin(self._type) is tuple:
            value = [self._respell(item, base) for item in _items(value, flat or self.name in _NUMBER_LISTS)]
        elif isinstance(value, str) and not value.strip() and type(None) in get_args(self._type):
            value = None
        else:
            value = self._respell(value, base)
        adapter: TypeAdapter[Any] = TypeAdapter(
            self.annotation, config=ConfigDict(coerce_numbers_to_str=True)
        )
        try:
            return self._check_meaning(adapter.validate_python(value))
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"].replace("Input should", "it should")) from None

    def _respell(self, value: Any, base: str) -> Any:
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if isinstance(value, bool) and self._type is not bool and self._spelling is not Spelling.HEADER:
            value = str(value).lower()  # a label named true is text, and true is no number
        if self._spelling is Spelling.PATH and isinstance(value, int):
            value = str(value)
        if self._spelling is Spelling.SHARES and isinstance(value, str) and ":" in value:
            value = flat_pairs(value)
        if self._spelling is Spelling.SHARES and isinstance(value, dict):
            return {str(label): share for label, share in value.items()}
        if not isinstance(value, str):
            return value
        text = value.strip()
        if self._spelling is Spelling.SIZE:
            return parse_size(text)
        if self._spelling is Spelling.COLUMN and re.fullmatch(r"-?\d+", text):
            return int(text)
        if self._spelling is Spelling.HEADER and text.lower() in _HEADER_WORDS:
            return _HEADER_WORDS[text.lower()]
        if self._spelling in (Spelling.PATH, Spelling.HEADER):
            return _absolute(text, base)
        if self._spelling is Spelling.CODE:
            return _absolute(text, base) if ".py:" in text else text if ":" in text else text.lower()
        return text.lower() if get_origin(self._type) is Literal else text

    def _check_meaning(self, value: Any) -> Any:
        if self.name == "version" and value > FORMAT_VERSION:
            raise ValueError(
                f"this release reads job files up to version {FORMAT_VERSION}; upgrade guagua-py"
            )
        if self.name == "update.rule" and ":" not in value and value not in ("auto", *RULE_NAMES):
            raise ValueError(
                f"it should be {', '.join(RULE_NAMES)} or file.py:Class{suggestion(value, RULE_NAMES)}"
            )
        if self.name == "update.clip_value" and value and value[-1] <= (value[0] if value[1:] else 0):
            raise ValueError("it should be a bound above 0, or a pair with the lower first, like -1,2")
        if self.name == "input.encoding":
            try:
                "\n".encode(value)
            except LookupError:
                raise ValueError("name a text encoding, such as utf-8, cp1252 or utf-16") from None
            return codecs.lookup(value).name.removesuffix("-sig")
        return value


def flat_pairs(text: str) -> dict[str, str]:
    pairs = [item.rpartition(":") for item in text.split(",") if item.strip()]
    if not all(colon for _, colon, _ in pairs):
        raise ValueError("write pairs like from:to, separated by commas")
    return {name.strip(): item.strip() for name, _, item in pairs}


def _items(value: Any, flat: bool) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, str) and flat:
        text = value.strip()
        text = text[1:-1] if text.startswith("[") and text.endswith("]") else text
        return [item for item in text.split(",") if item.strip()]
    return [] if value is None else [value]


def _absolute(path: str, base: str) -> str:
    if not path:
        raise ValueError("a path cannot be empty")
    if re.match(r"\w+://[^/]*@", path := re.sub("^hdfs:/(?!/)", "hdfs:///", path.removeprefix("file://"))):
        raise SecretInValue("an address cannot hold a name or key; set those in the environment")
    if "://" in path or ("://" in base and not os.path.isabs(path)):
        return path if "://" in path else f"{base}/{path}"
    return os.path.abspath(os.path.join(base, os.path.expanduser(path)))


def _separator(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError('in YAML, quote the separator, as in "|"; for a tab, write tab')
    text = _ESCAPE.sub(lambda escape: codecs.decode(escape[0], "unicode_escape"), value.strip(" ") or " ")
    if set(text) & set('\r\n"'):
        raise ValueError("a separator cannot hold a line break or a double quote")
    return _SEPARATOR_WORDS.get(text.lower(), text)


def _keys_of(section: Any, prefix: str = "") -> Iterator[Key]:
    for field in fields(section):
        if is_dataclass(field.type):
            yield from _keys_of(field.type, f"{prefix}{field.name}.")
        else:
            yield Key(prefix + field.name, field.type)


KEYS = {key.name: key for key in _keys_of(Job)}
SECTIONS: dict[str, Any] = {field.name: field.type for field in fields(Job) if is_dataclass(field.type)}
