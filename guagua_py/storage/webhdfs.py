"""This client reaches HDFS over HTTP.

fsspec's client will not do: it has no timeout, and takes a DataNode's error page for the file's bytes.
"""

import posixpath
import re
from typing import Any, BinaryIO, TypedDict
from urllib.parse import quote

from guagua_py.errors import import_extra
from guagua_py.storage import hadoop_conf
from guagua_py.storage.client import ReadRange, RemoteClient, temporary_path_beside
from guagua_py.storage.store import BlockLocation, Entry

_DEFAULT_PORT = 9870
_CONNECT_TIMEOUT_S = 5
_READ_TIMEOUT_S = 60
_UNESCAPED = "/=*,@"  # some servers fail on any escape in a path


class _FileStatus(TypedDict):
    """WebHDFS describes a file with these fields, among others."""

    length: int
    type: str
    modificationTime: int


def java_error(text: str) -> OSError:
    """Return the OSError that matches the Java exception named in `text`, without the stack trace."""
    first_line = re.split(r"\n|\\n", text)[0]
    if re.search("AccessControlException|SecurityException|Permission denied", text):
        denied_access = re.search(r"user=[^,]+, access=\w+", first_line)
        return PermissionError(denied_access[0] if denied_access else first_line)
    if "FileNotFoundException" in text:
        return FileNotFoundError(first_line)
    return OSError(first_line)


class WebHdfsClient(RemoteClient):
    """The authorities are the web addresses of NameNodes that stand in for each other, or a name service."""

    def __init__(self, *authorities: str) -> None:
        self._requests = import_extra("requests", "hdfs", "webhdfs://")
        if hadoop_conf.is_name_service(authorities[0]):
            authorities = tuple(hadoop_conf.web_addresses(authorities[0])) or authorities
        self._addresses = [_with_port(authority) for authority in authorities]
        self._session = self._requests.Session()
        self._session.trust_env = False  # a cluster's own hosts are not behind the web proxy
        self.server = f"WebHDFS at {' or '.join(self._addresses)}"
        self.identity_advice = (
            f"you are {hadoop_conf.user()}; see HADOOP_USER_NAME, or with Kerberos use hdfs://"
        )

    def info(self, path: str) -> Entry:
        return _entry(path, self._request("GET", "GETFILESTATUS", path).json()["FileStatus"])

    def children(self, path: str) -> list[Entry]:
        listed = self._request("GET", "LISTSTATUS", path).json()["FileStatuses"]["FileStatus"]
        return [_entry(posixpath.join(path, status["pathSuffix"]), status) for status in listed]

    def reader(self, path: str) -> ReadRange:
        return lambda offset, length: self._request("GET", "OPEN", path, offset=offset, length=length).content

    def write(self, path: str, content: BinaryIO) -> None:
        temporary = temporary_path_beside(path)
        self._request("PUT", "CREATE", temporary, content, permission=644)
        self._request("PUT", "RENAME", temporary, destination=path, renameoptions="OVERWRITE")

    def rename(self, path: str, new_path: str) -> None:
        self._request("PUT", "MKDIRS", posixpath.dirname(new_path))
        self._request("PUT", "RENAME", path, destination=new_path, renameoptions="OVERWRITE")

    def delete(self, path: str) -> None:
        self._request("DELETE", "DELETE", path, recursive="true")

    def blocks(self, path: str) -> list[BlockLocation]:
        located = self._request("GET", "GET_BLOCK_LOCATIONS", path).json()["LocatedBlocks"]["locatedBlocks"]
        blocks = []
        for block in located:
            start = block["startOffset"]
            hosts = [location["hostName"] for location in block["locations"]]
            blocks.append(BlockLocation(start, start + block["block"]["numBytes"], hosts))
        return blocks

    def _request(
        self, method: str, operation: str, path: str, content: BinaryIO | None = None, **query: str | int
    ) -> Any:
        """Ask a NameNode, and then the DataNode that it names, if it names one."""
        query |= {"op": operation, "user.name": hadoop_conf.user()}
        response = self._ask_active_name_node(method, quote(path, safe=_UNESCAPED), query)
        if response.is_redirect:
            return self._send(method, response.headers["Location"], data=content)
        return response

    def _ask_active_name_node(self, method: str, url_path: str, query: dict[str, str | int]) -> Any:
        """Try the NameNodes in turn. The one that answers is tried first next time."""
        addresses = self._addresses
        for address in addresses:
            try:
                response = self._send(method, f"http://{address}/webhdfs/v1{url_path}", params=query)
            except OSError as error:
                is_down_or_standby = isinstance(error, ConnectionError) or "Standby" in str(error)
                if address == addresses[-1] or not is_down_or_standby:
                    raise
            else:
                self._addresses = sorted(addresses, key=lambda other: other != address)
                break
        return response

    def _send(self, method: str, url: str, **options: Any) -> Any:
        timeouts_s = (_CONNECT_TIMEOUT_S, _READ_TIMEOUT_S)
        try:
            response = self._session.request(
                method, url, timeout=timeouts_s, allow_redirects=False, **options
            )
        except self._requests.RequestException:
            raise ConnectionError(f"no answer from {url.split('/')[2]}") from None
        if response.status_code < 400:
            return response
        try:
            exception = response.json()["RemoteException"]
        except (ValueError, KeyError, TypeError):
            error_type = PermissionError if response.status_code in (401, 403) else OSError
            raise error_type(f"HTTP status {response.status_code}, and no answer of WebHDFS") from None
        raise java_error(f"{exception['exception']}: {exception['message']}")


def _with_port(authority: str) -> str:
    return authority if ":" in authority else f"{authority}:{_DEFAULT_PORT}"


def _entry(path: str, status: _FileStatus) -> Entry:
    return Entry(path, status["length"], status["type"] == "DIRECTORY", status["modificationTime"] * 10**6)
