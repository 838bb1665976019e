"""HDFS over HTTP. fsspec's client has no timeout, and takes a DataNode's error page for the file's bytes."""

import posixpath
import re
import secrets
from typing import Any, BinaryIO
from urllib.parse import quote

from guagua_py.storage import hadoop_conf
from guagua_py.storage.store import BlockLocation, Entry, ReadRange, Store, needing

_DEFAULT_PORT, _TIMEOUTS_S = 9870, (5, 60)
_UNESCAPED = "/=*,@"  # some servers fail on any escape in a path


def java_error(text: str) -> OSError:
    """By the name of the exception in it; without the stack trace."""
    line = re.split(r"\n|\\n", text)[0]
    if re.search("AccessControlException|SecurityException|Permission denied", text):
        return PermissionError(match[0] if (match := re.search(r"user=[^,]+, access=\w+", line)) else line)
    return FileNotFoundError(line) if "FileNotFoundException" in text else OSError(line)


class WebHdfs(Store):
    def __init__(self, *authorities: str) -> None:
        self._requests = needing("requests", "hdfs", "webhdfs://")
        if hadoop_conf.is_name_service(authorities[0]):
            authorities = tuple(hadoop_conf.web_addresses(authorities[0])) or authorities
        self._addresses = [each if ":" in each else f"{each}:{_DEFAULT_PORT}" for each in authorities]
        self._session = self._requests.Session()
        self._session.trust_env = False  # a cluster's own hosts are not behind the web proxy
        self.server = f"WebHDFS at {' or '.join(self._addresses)}"
        self.identity_advice = (
            f"you are {hadoop_conf.user()}; see HADOOP_USER_NAME, or with Kerberos use hdfs://"
        )

    def info(self, path: str) -> Entry:
        return _entry(path, self._ask("GET", "GETFILESTATUS", path).json()["FileStatus"])

    def children(self, path: str) -> list[Entry]:
        listed = self._ask("GET", "LISTSTATUS", path).json()["FileStatuses"]["FileStatus"]
        return [_entry(posixpath.join(path, status["pathSuffix"]), status) for status in listed]

    def reader(self, path: str) -> ReadRange:
        return lambda offset, length: self._ask("GET", "OPEN", path, offset=offset, length=length).content

    def write(self, path: str, content: BinaryIO) -> None:
        scratch = posixpath.join(posixpath.dirname(path), f".{secrets.token_hex(8)}.partial")
        self._ask("PUT", "CREATE", scratch, content, permission=644)
        self._ask("PUT", "RENAME", scratch, destination=path, renameoptions="OVERWRITE")

    def rename(self, path: str, new_path: str) -> None:
        self._ask("PUT", "MKDIRS", posixpath.dirname(new_path))
        self._ask("PUT", "RENAME", path, destination=new_path, renameoptions="OVERWRITE")

    def delete(self, path: str) -> None:
        self._ask("DELETE", "DELETE", path, recursive="true")

    def blocks(self, path: str) -> list[BlockLocation]:
        located = self._ask("GET", "GET_BLOCK_LOCATIONS", path).json()["LocatedBlocks"]["locatedBlocks"]
        return [
            BlockLocation(
                start := each["startOffset"],
                start + each["block"]["numBytes"],
                [at["hostName"] for at in each["locations"]],
            )
            for each in located
        ]

    def _ask(
        self, method: str, operation: str, path: str, content: BinaryIO | None = None, **query: Any
    ) -> Any:
        """The first NameNode that is up and active answers, or names the DataNode that does."""
        query |= {"op": operation, "user.name": hadoop_conf.user()}
        for address in (addresses := self._addresses):
            try:
                response = self._send(
                    method, f"http://{address}/webhdfs/v1{quote(path, safe=_UNESCAPED)}", params=query
                )
            except OSError as error:
                if address == addresses[-1] or not (
                    isinstance(error, ConnectionError) or "Standby" in str(error)
                ):
                    raise
            else:
                self._addresses = sorted(addresses, key=lambda other: other != address)
                break
        return (
            self._send(method, response.headers["Location"], data=content)
            if response.is_redirect
            else response
        )

    def _send(self, method: str, url: str, **options: Any) -> Any:
        try:
            response = self._session.request(
                method, url, timeout=_TIMEOUTS_S, allow_redirects=False, **options
            )
        except self._requests.RequestException:
            raise ConnectionError(f"no answer from {url.split('/')[2]}") from None
        if response.status_code < 400:
            return response
        try:
            told = response.json()["RemoteException"]
        except (ValueError, KeyError, TypeError):
            kind = PermissionError if response.status_code in (401, 403) else OSError
            raise kind(f"HTTP status {response.status_code}, and no answer of WebHDFS") from None
        raise java_error(f"{told['exception']}: {told['message']}")


def _entry(path: str, status: dict[str, Any]) -> Entry:
    return Entry(path, status["length"], status["type"] == "DIRECTORY", status["modificationTime"] * 10**6)
