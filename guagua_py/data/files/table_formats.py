"""In the folder of a table format, or of a job that still writes, not every file belongs to the table.

Where a simple log names the current files, it is followed. Any other such folder is refused.
"""

import json
import posixpath
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from urllib.parse import unquote

import pyarrow as pa

from guagua_py.data.files import delta_log
from guagua_py.data.files.folders import FolderWalk
from guagua_py.data.files.partitions import is_partition_folder
from guagua_py.errors import DataError, GuaguaError, listing
from guagua_py.storage.system_errors import printable

_DELTA_LOG = "_delta_log"
_STREAMING_LOG = "_spark_metadata"
_STREAMING_BATCH = re.compile(r"(\d+)(\.compact)?")
_HIVE_TRANSACTION = re.compile(r"(base_\d{7}|(delete_)?delta_\d{7}_\d{7}(_\d{4})?)(_v\d+)?")
_PAIMON_FOLDERS = {"manifest", "schema", "snapshot"}
_EXPORT_ADVICE = "export its rows to a plain folder, as with Spark's df.write.parquet(FOLDER)"


def outdated_files(walk: FolderWalk, locations: Collection[str], notices: list[str]) -> set[str]:
    """Return those of the walk's files that their table's log does not list, or refuse their folder."""
    outdated: set[str] = set()
    for folder in _enclosing_folders(walk, locations):
        _check_finished(walk, folder, notices)
        if table := _unread_table_format(walk, folder):
            raise DataError(
                f"{printable(folder)} is part of {table} table, whose files may hold deleted rows; "
                f"{_EXPORT_ADVICE}"
            )
        for log_name, read_log in _LOG_READERS.items():
            if walk.holds(folder, log_name):
                within = {location for location in locations if location.startswith(f"{folder}/")}
                unlisted = within - _follow_log(walk, folder, log_name, read_log, within)
                if unlisted:
                    notices.append(
                        f"{printable(folder)}: {len(unlisted):,} of {len(within):,} files are left out, "
                        f"because {log_name} does not list them as current"
                    )
                outdated |= unlisted
    return outdated


def _enclosing_folders(walk: FolderWalk, locations: Collection[str]) -> list[str]:
    """Return the listed folders above the files, and the table's own if only a partition was named."""
    found = set()
    for folder in set(map(posixpath.dirname, locations)):
        if folder not in walk.names:  # a file that is named by its own path is read as it is
            continue
        while folder not in found:
            found.add(folder)
            parent, name = posixpath.split(folder)
            if parent in walk.names or is_partition_folder(name):
                folder = parent
    return sorted(found)


def _check_finished(walk: FolderWalk, folder: str, notices: list[str]) -> None:
    """Hadoop and Spark write into _temporary, and remove it when their job commits."""
    names = walk.names.get(folder, set())
    if "_temporary" not in names:
        return
    fault = f"{printable(folder)} holds _temporary, so a job still writes to it or has failed to"
    if "_SUCCESS" not in names:
        raise DataError(f"{fault}; wait for that job, or remove _temporary to read the files that are there")
    notices.append(f"{fault}; some of that job's rows may be absent")


def _unread_table_format(walk: FolderWalk, folder: str) -> str | None:
    names = walk.names.get(folder, set())
    if any(name.startswith(".hoodie") for name in names):  # each partition has such a file too
        return "a Hudi"
    if any(map(_HIVE_TRANSACTION.fullmatch, names)):
        return "a Hive transactional"
    if names >= _PAIMON_FOLDERS:
        return "a Paimon"
    parent, name = posixpath.split(folder)
    if name == "data" and walk.holds(parent, "metadata"):
        with suppress(OSError, GuaguaError):
            entries = walk.store.children(posixpath.join(parent, "metadata"))
            if any(".metadata.json" in posixpath.basename(entry.path) for entry in entries):
                return "an Iceberg"
    return None


def _follow_log(
    walk: FolderWalk, folder: str, log_name: str, read_log: "_LogReader", within: set[str]
) -> set[str]:
    log_folder = printable(f"{folder}/{log_name}")
    try:
        return read_log(walk, folder, within)
    except delta_log.UnreadableLog as error:
        raise DataError(
            f"{log_folder} shows a table with {error}, which is not read; {_EXPORT_ADVICE}"
        ) from None
    except (ValueError, KeyError, TypeError, AttributeError, pa.ArrowException):
        raise DataError(f"{log_folder} is damaged; {_EXPORT_ADVICE}") from None


def _current_delta_files(walk: FolderWalk, folder: str, within: set[str]) -> set[str]:
    paths = delta_log.current_files(walk.store, f"{folder}/{_DELTA_LOG}")
    current = {f"{folder}/{path}" for path in paths}
    absent = sorted(filter(walk.has_seen_absent, current - within))
    if absent:
        raise DataError(
            f"{_DELTA_LOG} lists {listing(map(printable, absent), 3)}, which the folder lacks; "
            "copy the whole table, or run the job again if the table has just been written to"
        )
    return current


def _committed_stream_files(walk: FolderWalk, folder: str, within: set[str]) -> set[str]:
    """Spark's streaming sink logs each batch that commits. Its files have unique names."""
    batches = []
    for entry in walk.store.children(f"{folder}/{_STREAMING_LOG}"):
        if match := _STREAMING_BATCH.fullmatch(posixpath.basename(entry.path)):
            batches.append((int(match[1]), bool(match[2]), entry.path))
    names = set()
    for _, is_compacted, path in sorted(batches, reverse=True):
        with walk.store.open(path) as file:
            _, *records = file.read().splitlines()  # the first line is the log's version
        names |= {posixpath.basename(unquote(json.loads(record)["path"])) for record in records}
        if is_compacted:  # it repeats all the earlier batches
            break
    return {location for location in within if posixpath.basename(location) in names}


_LogReader = Callable[[FolderWalk, str, set[str]], set[str]]
_LOG_READERS: dict[str, _LogReader] = {
    _DELTA_LOG: _current_delta_files,
    _STREAMING_LOG: _committed_stream_files,
}
