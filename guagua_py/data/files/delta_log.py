"""A Delta table's folder keeps the files of earlier versions. Its log says which files are current.

See https://github.com/delta-io/delta/blob/master/PROTOCOL.md. Only the list of files is taken from the log,
so a table whose files do not hold its rows as they are is refused.
"""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeAlias
from urllib.parse import unquote

import pyarrow as pa

from guagua_py.errors import listing
from guagua_py.storage import Store

_COMMIT = re.compile(r"(\d{20})\.json")
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet")
_CHECKPOINT_COLUMNS = ["add.path", "add.deletionVector", "metaData.configuration", "protocol"]
_NEWEST_READER_VERSION = 3
# A table may list the first two without using them, so their use is checked by itself.
_KNOWN_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "vacuumProtocolCheck",
    "variantType",
}

Action: TypeAlias = dict[str, Any]


class UnreadableLog(Exception):
    """The message says what a table has that stands in the way of following its log."""


def current_files(store: Store, log_folder: str) -> set[str]:
    """Return the paths of the newest version's files, relative to the table's folder."""
    files: dict[str, Action] = {}
    protocol: Action = {}
    metadata: Action = {}
    for actions in _versions(store, log_folder):
        # A commit may both remove a file and add it again, in either order.
        for action in actions:
            if action.get("remove"):
                files.pop(unquote(action["remove"]["path"]), None)
        for action in actions:
            if action.get("add"):
                files[unquote(action["add"]["path"])] = action["add"]
            protocol = action.get("protocol") or protocol
            metadata = action.get("metaData") or metadata
    _check_features(protocol, metadata, files)
    return set(files)


def _versions(store: Store, log_folder: str) -> Iterator[list[Action]]:
    """Yield the actions of the newest whole checkpoint, and then those of each later commit."""
    commits = {}
    checkpoints = defaultdict(list)
    for entry in store.children(log_folder):
        name = posixpath.basename(entry.path)
        if match := _COMMIT.fullmatch(name):
            commits[int(match[1])] = entry.path
        elif match := _CHECKPOINT.fullmatch(name):
            checkpoints[int(match[1]), int(match[2] or 1)].append(entry.path)
    whole = [(version, paths) for (version, count), paths in checkpoints.items() if len(paths) == count]
    checkpoint_version, checkpoint_paths = max(whole, default=(-1, []))
    for path in checkpoint_paths:
        yield _read_checkpoint(store, path)
    for version in range(checkpoint_version + 1, max(commits, default=0) + 1):
        if version not in commits:
            raise UnreadableLog(f"a log that lacks version {version}")
        with store.open(commits[version]) as file:
            yield [json.loads(line) for line in file if line.strip()]


def _read_checkpoint(store: Store, path: str) -> list[Action]:
    from pyarrow.parquet import ParquetFile

    with store.open_for_arrow(path) as stream:
        table: pa.Table = ParquetFile(stream).read(_CHECKPOINT_COLUMNS, use_threads=False)
    return list(table.to_pylist())


def _check_features(protocol: Action, metadata: Action, files: dict[str, Action]) -> None:
    if protocol.get("minReaderVersion", 1) > _NEWEST_READER_VERSION:
        raise UnreadableLog(f"reader version {protocol['minReaderVersion']}")
    unknown = set(protocol.get("readerFeatures") or ()) - _KNOWN_FEATURES
    if unknown:
        raise UnreadableLog(f"the feature {listing(map(ascii, sorted(unknown)))}")
    configuration = dict(metadata.get("configuration") or {})
    if configuration.get("delta.columnMapping.mode", "none") != "none":
        raise UnreadableLog("column mapping")
    if any(added.get("deletionVector") for added in files.values()):
        raise UnreadableLog("deletion vectors")
    if any(path.startswith("/") or re.match(r"\w+:/", path) for path in files):
        raise UnreadableLog("files in another folder, as a shallow clone has")
