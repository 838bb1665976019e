"""This module packs guagua-py and its libraries, for hosts that have the same Python but not them."""

import re
import tarfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

_PACKAGE = Path(__file__).parent.parent
_NEVER_IMPORTED = re.compile(r"/(tests|include)/")


def pack_environment(archive: Path) -> None:
    """Write a tar archive whose content can go on `sys.path`."""
    files = {path.relative_to(_PACKAGE.parent).as_posix(): path for path in _PACKAGE.rglob("*")}
    for distribution in _installed_dependencies():
        for file in distribution.files or []:
            if ".." not in file.parts:  # scripts lie outside site-packages
                files[str(file)] = Path(file.locate())
    temporary = archive.with_suffix(".partial")
    with tarfile.open(temporary, "w", dereference=True) as packed:
        for name, path in files.items():
            if path.is_file() and not _NEVER_IMPORTED.search(name):
                packed.add(path, name)
    temporary.replace(archive)


def _installed_dependencies() -> Iterator[metadata.Distribution]:
    """Yield all that guagua-py and its `hdfs` extra need, directly or not."""
    seen = set()
    pending = list(metadata.requires("guagua-py") or [])
    while pending:
        requirement = Requirement(pending.pop())
        name = canonicalize_name(requirement.name)
        applies = not requirement.marker or requirement.marker.evaluate({"extra": "hdfs"})
        if name in seen or not applies:
            continue
        seen.add(name)
        try:
            distribution = metadata.distribution(requirement.name)
        except metadata.PackageNotFoundError:
            continue
        pending += distribution.requires or []
        yield distribution
