"""Errors whose message is written for the user, so they are shown without a traceback."""

import difflib
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path

_LIBRARIES = (
    str(Path(__file__).parent),
    sysconfig.get_path("stdlib"),
    sysconfig.get_path("purelib"),
    "<frozen",
)


class GuaguaError(Exception):
    """The base of every error that this package raises on purpose."""


class ConfigError(GuaguaError):
    """A setting or an argument is wrong."""


class DataError(GuaguaError):
    """A file cannot be read as it is."""


class JobError(GuaguaError):
    """A job started and could not finish."""


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """`; did you mean …?`, or nothing where no known word is near."""
    spelling = {word.casefold(): word for word in known}
    near = difflib.get_close_matches(wrong.casefold(), spelling, n=1)
    return f"; did you mean {spelling[near[0]]}?" if near else ""


def listing(items: Iterable[object], most: int = 8) -> str:
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def quoted(text: str, most: int = 60) -> str:
    """Text from a user's file, safe to print: short, and with control characters escaped."""
    return repr(text if len(text) <= most else text[:most] + "…")


def explain(error: BaseException) -> str:
    """One line on any exception. A foreign one gets its type, and the place that raised it."""
    if isinstance(error, GuaguaError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    # The user's own line says more than one deep in a library; a wrong signature has no line at all.
    own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
    frames[:] = own or ([] if isinstance(error, TypeError) else frames)
    place = f" ({frames[-1].filename}:{frames[-1].lineno}, in {frames[-1].name})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
