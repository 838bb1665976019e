"""Packs this package and the libraries that it needs, for hosts that have the same Python but not them."""

import re
import tarfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

_PACKAGE = Path(__file__).parent.parent
_NEVER_IMPORTED = re.compile(r"/(tests|include)/")


def pack_environment(archive: Path) -> None:
    files = {path.relative_to(_PACKAGE.parent).as_posix(): path for path in _PACKAGE.rglob("*")}
    seen, waiting = set(), list(metadata.requires("guagua-py") or [])
    while waiting:
        needed = Requirement(waiting.pop())
        if canonicalize_name(needed.name) in seen or (
            needed.marker and not needed.marker.evaluate({"extra": "hdfs"})
        ):
            continue
        seen.add(canonicalize_name(needed.name))
        for found in list(metadata.distributions(name=needed.name))[:1]:
            waiting += found.requires or []
            files |= {str(file): Path(file.locate()) for file in found.files or [] if ".." not in file.parts}
    with tarfile.open(scratch := archive.with_suffix(".partial"), "w", dereference=True) as packed:
        for name, path in files.items():
            if path.is_file() and not _NEVER_IMPORTED.search(name):
                packed.add(path, name)
    scratch.replace(archive)
