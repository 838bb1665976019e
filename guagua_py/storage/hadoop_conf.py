"""The few facts that we take from Hadoop's own configuration."""

import getpass
import os
from pathlib import Path
from xml.etree import ElementTree

from guagua_py.errors import ConfigError


def folder() -> Path | None:
    if named := os.environ.get("HADOOP_CONF_DIR"):
        return Path(named)
    return Path(home, "etc/hadoop") if (home := os.environ.get("HADOOP_HOME")) else None


def settings() -> dict[str, str]:
    found = {}
    for name in ("core-site.xml", "hdfs-site.xml"):
        if (conf := folder()) and (conf / name).exists():
            try:
                for item in ElementTree.parse(conf / name).iter("property"):
                    found[item.findtext("name", "").strip()] = item.findtext("value", "").strip()
            except (ElementTree.ParseError, OSError) as error:
                raise ConfigError(f"cannot read {conf / name}: {error}") from None
    return found


def default_authority(uri: str) -> str:
    conf = settings()
    default = conf.get("fs.defaultFS") or conf.get("fs.default.name", "")
    if not default.startswith("hdfs://"):
        raise ConfigError(
            f"{uri} names no NameNode; write hdfs://HOST:PORT/…, or point HADOOP_CONF_DIR at a folder "
            "whose core-site.xml sets fs.defaultFS"
        )
    return default.removeprefix("hdfs://").strip("/")


def is_name_service(authority: str) -> bool:
    return f"dfs.ha.namenodes.{authority}" in settings()


def web_addresses(authority: str) -> list[str]:
    """Of the NameNodes behind a name service, or behind the default file system's RPC address."""
    conf = settings()
    if nodes := conf.get(f"dfs.ha.namenodes.{authority}"):
        keys = [f"dfs.namenode.http-address.{authority}.{node.strip()}" for node in nodes.split(",")]
    else:
        keys = (
            ["dfs.namenode.http-address"]
            if conf.get("fs.defaultFS", "").strip("/") == f"hdfs://{authority}"
            else []
        )
    return [conf[key].replace("0.0.0.0", authority.partition(":")[0]) for key in keys if key in conf]


def user() -> str:
    return os.environ.get("HADOOP_USER_NAME") or getpass.getuser()
