"""This module reads the few facts that we take from Hadoop's own configuration."""

import getpass
import os
from pathlib import Path
from xml.etree import ElementTree

from guagua_py.errors import ConfigError


def folder() -> Path | None:
    """Return Hadoop's configuration folder, if the environment names one."""
    if conf_dir := os.environ.get("HADOOP_CONF_DIR"):
        return Path(conf_dir)
    if home := os.environ.get("HADOOP_HOME"):
        return Path(home, "etc/hadoop")
    return None


def settings() -> dict[str, str]:
    """Return the properties in core-site.xml and hdfs-site.xml."""
    conf_dir = folder()
    if conf_dir is None:
        return {}
    return _properties(conf_dir / "core-site.xml") | _properties(conf_dir / "hdfs-site.xml")


def default_authority(uri: str) -> str:
    """Return the NameNode of the default file system, for a `uri` that names none."""
    conf = settings()
    default = conf.get("fs.defaultFS") or conf.get("fs.default.name", "")
    if not default.startswith("hdfs://"):
        raise ConfigError(
            f"{uri} names no NameNode; write hdfs://HOST:PORT/…, or point HADOOP_CONF_DIR at a folder "
            "whose core-site.xml sets fs.defaultFS"
        )
    return default.removeprefix("hdfs://").strip("/")


def is_name_service(authority: str) -> bool:
    """Return whether the name stands for several NameNodes, of which one is active."""
    return f"dfs.ha.namenodes.{authority}" in settings()


def web_addresses(authority: str) -> list[str]:
    """Return the HTTP addresses of the NameNodes behind a name service or the default file system."""
    conf = settings()
    if nodes := conf.get(f"dfs.ha.namenodes.{authority}"):
        keys = [f"dfs.namenode.http-address.{authority}.{node.strip()}" for node in nodes.split(",")]
    elif conf.get("fs.defaultFS", "").strip("/") == f"hdfs://{authority}":
        keys = ["dfs.namenode.http-address"]
    else:
        keys = []
    host = authority.partition(":")[0]
    return [conf[key].replace("0.0.0.0", host) for key in keys if key in conf]


def user() -> str:
    """Return the name by which HDFS knows this user."""
    return os.environ.get("HADOOP_USER_NAME") or getpass.getuser()


def _properties(file: Path) -> dict[str, str]:
    if not file.exists():
        return {}
    try:
        items = ElementTree.parse(file).iter("property")
    except (ElementTree.ParseError, OSError) as error:
        raise ConfigError(f"cannot read {file}: {error}") from None
    return {item.findtext("name", "").strip(): item.findtext("value", "").strip() for item in items}
