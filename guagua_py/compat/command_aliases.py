"""Guagua's script has command forms that click cannot express, so they are rewritten before it parses.

Every process loads this module, so it imports nothing.
"""

_FLAGS_OF_GUAGUA_ALONE = {"-w", "-m", "-conf"}


def expand_aliases(words: list[str]) -> list[str]:
    """Return our form of a command line. One that is in our form already stays as it is."""
    match words:
        case ["-v" | "version"]:
            return ["--version"]
        case ["help"]:
            return ["--help"]
        case ["jar", "-h"]:
            return ["jar", "--help"]
        case ["-y", "jar", *rest]:
            return ["jar", "--yarn", *rest]
        case ["check", *rest] if rest[:1] == ["jar"] or _FLAGS_OF_GUAGUA_ALONE.intersection(rest):
            command = rest if "jar" in rest[:2] else ["jar", *rest]
            return [*expand_aliases(command), "--only-print"]
    return words
