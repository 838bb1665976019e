"""This module takes a remote address apart, and refuses those that no client can reach."""

import re
from typing import NamedTuple

from guagua_py.errors import ConfigError
from guagua_py.storage import hadoop_conf

_SCHEMES = ("hdfs", "webhdfs", "s3")
_SCHEME_ALIASES = {"s3a": "s3", "s3n": "s3"}


class Uri(NamedTuple):
    """A parsed URI always names its server, so that it means the same on a host with other settings."""

    scheme: str
    authority: str
    path: str

    @property
    def root(self) -> str:
        return f"{self.scheme}://{self.authority}"

    def __str__(self) -> str:
        return self.root + self.path


def parse_uri(address: str) -> Uri:
    """Split an address. `urlsplit` will not do, because it takes a glob's ? for the start of a query."""
    scheme, _, rest = address.partition("://")
    authority, _, path = rest.partition("/")
    scheme = scheme.lower()
    scheme = _SCHEME_ALIASES.get(scheme, scheme)
    if "@" in authority:
        raise ConfigError(f"a {scheme}:// address cannot hold a name or key; set them in the environment")
    if scheme in ("hive", "thrift"):
        raise ConfigError(
            f"{address}: metastore tables are not read; name the folder that DESCRIBE FORMATTED shows"
        )
    if scheme not in _SCHEMES:
        raise ConfigError(
            f"{address}: only local paths, hdfs://, webhdfs:// and s3:// are known; copy or mount it"
        )
    if not authority:
        if scheme == "s3":
            raise ConfigError(f"{address} names no bucket")
        authority = hadoop_conf.default_authority(address)
    path = re.sub("/+", "/", path).strip("/")
    return Uri(scheme, authority, f"/{path}")
