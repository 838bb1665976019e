"""XML is built as text here, because a tree of elements takes many times the memory of its file."""

import re
from xml.sax.saxutils import escape

from guagua_py.errors import DataError, quoted

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

_SPECIAL = re.compile('[\x00-\x1f<>&"\ufffe\uffff]')
_ENTITIES = {'"': "&quot;", "\t": "&#9;", "\n": "&#10;", "\r": "&#13;"}


def element(tag: str, /, *children: str, **attributes: str | float) -> str:
    """Return an element. The children are XML already, so pass any text through `escaped`."""
    if not children:
        return f"<{tag}{_attribute_text(attributes)}/>"
    return f"{start_tag(tag, **attributes)}{''.join(children)}</{tag}>"


def start_tag(tag: str, /, **attributes: str | float) -> str:
    return f"<{tag}{_attribute_text(attributes)}>"


def escaped(text: str) -> str:
    if not _SPECIAL.search(text):
        return text
    if _NOT_IN_XML.search(text):
        raise DataError(f"{quoted(text)} holds a control character, which XML cannot carry; export as ONNX")
    return escape(text, _ENTITIES)


def _attribute_text(attributes: dict[str, str | float]) -> str:
    return "".join([f' {name}="{escaped(str(value))}"' for name, value in attributes.items()])
