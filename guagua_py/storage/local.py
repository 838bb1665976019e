"""The local store holds this machine's files, which includes mounted network disks."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from guagua_py.storage.atomic import whole_file, writing
from guagua_py.storage.store import Entry, FileVersion, Store, is_remote

if TYPE_CHECKING:
    import pyarrow as pa


class LocalStore(Store):
    """An address in this store is a path."""

    is_local = True

    def canonical(self, address: str) -> str:
        return address.rstrip("/") or "/"

    def path_of(self, address: str) -> str:
        return address

    def hadoop_uri(self, address: str) -> str:
        return f"file://{address}"

    def info(self, address: str) -> Entry | None:
        try:
            status = os.lstat(address)
            is_link = stat.S_ISLNK(status.st_mode)
            if is_link:
                status = os.stat(address)
        except (FileNotFoundError, NotADirectoryError):
            return None
        is_folder = stat.S_ISDIR(status.st_mode)
        if not is_folder and not stat.S_ISREG(status.st_mode):
            return None
        inode = (status.st_dev, status.st_ino) if status.st_nlink > 1 and not is_folder else None
        return Entry(
            address, status.st_size, is_folder, status.st_mtime_ns, status.st_ctime_ns, is_link, inode
        )

    def children(self, address: str, skip: Callable[[str], bool] | None = None) -> list[Entry]:
        try:
            names = os.listdir(address)
        except (FileNotFoundError, NotADirectoryError):
            return []
        if skip:
            names = [name for name in names if not skip(name)]
        entries = []
        for name in names:
            path = os.path.join(address, name)
            if entry := self.info(path):
                entries.append(entry)
            elif self.is_broken_link(path):
                entries.append(Entry(path, 0, is_folder=False, is_link=True))
        return entries

    def resolve(self, address: str) -> str:
        return os.path.realpath(address)

    def is_broken_link(self, address: str) -> bool:
        return os.path.islink(address) and not os.path.exists(address)

    def is_pipe_or_device(self, address: str) -> bool:
        return os.path.exists(address) and self.info(address) is None

    def same_file(self, address: str, other: str) -> bool:
        if is_remote(other):
            return False
        try:
            return os.path.samefile(address, other)
        except (FileNotFoundError, NotADirectoryError):
            return False

    def version(self, address: str, listed_modified_ns: int) -> FileVersion:
        # A tool can set a file's time of modification back, but not its time of change.
        status = os.stat(address)
        return FileVersion(status.st_ctime_ns, (status.st_mtime_ns, status.st_size, status.st_ino))

    def open(self, address: str) -> BinaryIO:
        return open(address, "rb")

    def open_for_arrow(self, address: str) -> "pa.NativeFile":
        import pyarrow as pa

        return pa.OSFile(os.fsencode(address))  # a name need not be UTF-8

    def read_small(self, address: str) -> bytes | None:
        try:
            return Path(address).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def download(self, address: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(address, target)

    def local_path(self, address: str) -> AbstractContextManager[Path]:
        return nullcontext(Path(address))

    def write(self, address: str, content: bytes | Path) -> None:
        with self._open_to_write(address) as file:
            if isinstance(content, bytes):
                file.write(content)
            else:
                with open(content, "rb") as source:
                    shutil.copyfileobj(source, file)

    @contextmanager
    def _open_to_write(self, address: str) -> Iterator[BinaryIO]:
        if self.is_pipe_or_device(address):  # a rename would put a plain file in its place
            with writing(Path(address)), open(address, "wb") as stream:
                yield stream
        else:
            with whole_file(
                Path(address).resolve()
            ) as file:  # so that a link stays, and its file is replaced
                yield file

    def rename(self, address: str, new_address: str) -> None:
        target = Path(new_address)
        with writing(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            os.replace(address, target)

    def delete(self, address: str) -> None:
        path = Path(address)
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


LOCAL_STORE = LocalStore()
