"""An output folder on HDFS or S3. The master works in a local copy, and this keeps the two alike."""

import hashlib
import json
import os
import posixpath
import secrets
import shutil
import socket
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from guagua_py import filenames as names
from guagua_py.data.files.input_files import is_hidden
from guagua_py.errors import ConfigError, GuaguaError, JobError
from guagua_py.runtime.output.status import recorded_status
from guagua_py.storage import remote
from guagua_py.storage.atomic import writing

_OWNER_FILE = ".owner"
_HEARTBEATS_PER_TIMEOUT = 3
_NEEDED_TO_DECIDE = (
    names.JOB_FILE,
    names.METRICS_FILE,
    names.SUMMARY_FILE,
    names.STATUS_FILE,
    names.PARTS_FILE,
)
_ONLY_THEIR_PRESENCE = (names.SUCCESS_FILE, names.MODEL_FILE, names.REPORT_FILE, names.DETAILS_FILE)
_NEVER_SENT = (names.JOIN_FILE, names.IDENTITY_FILE, names.LOCK_FILE)


def local_copy(uri: str) -> Path:
    """The same for each master of that folder on this host, so a restart finds the last one's identity."""
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return state / "guagua" / hashlib.sha256(remote.canonical(uri).encode()).hexdigest()[:16]


class Mirror:
    """The local copy must be locked. Across hosts there is no lock, so the folder names its owner."""

    def __init__(self, uri: str, timeout_s: float) -> None:
        self.uri, self._path, self._timeout_s = remote.canonical(uri).rstrip("/"), local_copy(uri), timeout_s
        self._place = f"{socket.gethostname()}:{self._path}"
        self._owner = json.dumps({"place": self._place, "id": secrets.token_hex(8)}).encode()
        self._sent: dict[str, tuple[int, int]] = {}
        self._lock = threading.RLock()
        self._ended = threading.Event()
        self._heartbeat = threading.Thread(target=self._beat, name="guagua-heartbeat", daemon=True)
        self._is_owner = self._has_pushed = False
        self.is_occupied = False

    def pull(self, with_checkpoints: bool) -> None:
        """Makes the local copy what the remote folder is."""
        if (entry := remote.info(self.uri)) and not entry.is_folder:
            raise ConfigError(f"cannot use {self.uri} for output: it is a file")
        if self._has_a_dead_owner():
            self._own()
        with writing(self._path):
            self._clear(keeping=(*_NEVER_SENT, "logs"))
            for folder in ("", f"{names.CHECKPOINTS_FOLDER}/", "logs/"):
                for entry in remote.children(f"{self.uri}/{folder}"):
                    self.is_occupied |= not is_hidden(posixpath.basename(entry.path))
                    if not (entry.is_folder or entry.path.endswith(".partial")):
                        self._fetch(folder + posixpath.basename(entry.path), with_checkpoints)
            self._sent = self._local_files()
            self._sent |= {name: (-1, -1) for name in self._sent if _is_log(name)}

    def push(self, with_logs: bool = False) -> None:
        """In an order that leaves a sound folder wherever it is cut short."""
        with self._lock:
            self._own()
            self._has_pushed = True
            files = self._local_files()
            gone = sorted(self._sent.keys() - files.keys(), key=lambda name: name != names.SUCCESS_FILE)
            new = [
                name
                for name in files
                if files[name] != self._sent.get(name) and (with_logs or not _is_log(name))
            ]
            # Old checkpoints go last if a new one follows them, and first if the job starts afresh.
            pruned = [name for name in gone if _is_checkpoint(name) and any(map(_is_checkpoint, new))]
            self.delete(name for name in gone if name not in pruned)
            for name in sorted(new, key=lambda name: (name == names.SUCCESS_FILE, _is_checkpoint(name))):
                is_changing = name in (names.METRICS_FILE, names.STATUS_FILE) or _is_log(name)
                self._send(name, (self._path / name).read_bytes() if is_changing else self._path / name)
                self._sent[name] = files[name]
            self.delete(pruned)

    def delete(self, doomed: Iterable[str]) -> None:
        for name in doomed:
            remote.delete(f"{self.uri}/{name}")
            self._sent.pop(name, None)

    def publish(self, name: str, attempt: str) -> None:
        remote.rename(f"{self.uri}/{names.ATTEMPTS_FOLDER}/{attempt}", f"{self.uri}/{name}")

    def close(self) -> None:
        """Sends the last word. The local copy goes, except what a returning master needs."""
        self._ended.set()
        if self._heartbeat.is_alive():
            self._heartbeat.join()
        with suppress(GuaguaError), self._lock:
            if self._has_pushed:
                self.push(with_logs=True)
                self.delete([names.ATTEMPTS_FOLDER])
            self.delete([_OWNER_FILE] * self._is_owner)
            self._clear(keeping=_NEVER_SENT)

    def _fetch(self, name: str, with_checkpoints: bool) -> None:
        target = self._path / name
        if (
            name in _NEEDED_TO_DECIDE
            or (_is_checkpoint(name) and with_checkpoints)
            or (_is_log(name) and not target.exists())
        ):
            remote.download(f"{self.uri}/{name}", target)
        elif name in _ONLY_THEIR_PRESENCE or _is_checkpoint(name):
            target.parent.mkdir(exist_ok=True)
            target.touch()

    def _send(self, name: str, content: bytes | Path) -> None:
        """A deposed master lands nothing: a new owner deletes older scratch files, and newer ones see it."""
        scratch = f"{self.uri}/.{secrets.token_hex(8)}.partial"
        try:
            remote.write(scratch, content)
            self._own()
            remote.rename(scratch, f"{self.uri}/{name}")
        except JobError:
            remote.delete(scratch)
            self._own()
            raise

    def _own(self) -> None:
        if self._is_owner:
            if remote.read_small(f"{self.uri}/{_OWNER_FILE}") != self._owner:
                raise JobError(f"another master has taken {self.uri} over, as this one seemed dead")
            return
        remote.write(f"{self.uri}/{_OWNER_FILE}", self._owner)
        self._is_owner = True
        for entry in remote.children(self.uri):
            if posixpath.basename(entry.path).startswith(".") and entry.path.endswith(".partial"):
                remote.delete(entry.path)
        self._heartbeat.start()

    def _beat(self) -> None:
        """Beside any upload, which may take longer than the timeout."""
        while not self._ended.wait(self._timeout_s / _HEARTBEATS_PER_TIMEOUT):
            if status := recorded_status(self._path):
                with suppress(GuaguaError):
                    self._send(names.STATUS_FILE, json.dumps(status | {"heartbeat": time.time()}).encode())

    def _has_a_dead_owner(self) -> bool:
        """Refuses a live one. It watches for a heartbeat, as two hosts' clocks cannot be compared."""
        try:
            place = json.loads(remote.read_small(f"{self.uri}/{_OWNER_FILE}") or b"")["place"]
        except (ValueError, KeyError, TypeError):
            return False
        status = remote.read_small(f"{self.uri}/{names.STATUS_FILE}")
        deadline = time.monotonic() + self._timeout_s
        while place != self._place and time.monotonic() < deadline:
            time.sleep(0.5)
            if remote.read_small(f"{self.uri}/{names.STATUS_FILE}") != status:
                raise ConfigError(
                    f"another job is running in {self.uri}, from {place.partition(':')[0]}; "
                    "choose another output folder"
                )
        return True

    def _local_files(self) -> dict[str, tuple[int, int]]:
        found = {}
        for path in self._path.rglob("*"):
            with suppress(FileNotFoundError):
                if path.is_file() and path.name not in _NEVER_SENT and not path.name.endswith(".partial"):
                    found[path.relative_to(self._path).as_posix()] = (
                        path.stat().st_size,
                        path.stat().st_mtime_ns,
                    )
        return found

    def _clear(self, keeping: tuple[str, ...]) -> None:
        for path in self._path.iterdir():
            if path.name not in keeping:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _is_log(name: str) -> bool:
    return name.startswith("logs/")


def _is_checkpoint(name: str) -> bool:
    return name.startswith(f"{names.CHECKPOINTS_FOLDER}/")
