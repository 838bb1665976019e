"""Who may join: the join file with its token, and what a master keeps to be the same one after a restart."""

import json
import os
import secrets
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from guagua_py.errors import ConfigError
from guagua_py.filenames import JOIN_FILE
from guagua_py.runtime.protocol.certificates import CERTIFIED_NAME, Credentials
from guagua_py.storage.atomic import writing

FORMAT_VERSION = 1


@dataclass(frozen=True)
class JoinFile:
    """The content of a join file."""

    address: str
    token: str = field(repr=False)
    certificate: str | None
    name: str = CERTIFIED_NAME
    timeout_s: float = 15.0

    def write(self, path: Path) -> None:
        _write_privately(path, asdict(self))

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None while there is no such file."""
        try:
            content = json.loads(path.read_text())
            if content["version"] != FORMAT_VERSION:
                raise ConfigError(f"{path} is from another release; use the same guagua-py on every host")
            address, token, name = (str(content[key]) for key in ("address", "token", "name"))
            return cls(address, token, content["certificate"], name, float(content["timeout_s"]))
        except FileNotFoundError:
            return None
        except OSError as error:
            raise ConfigError(f"cannot read the join file {path}: {error.strerror}") from None
        except (ValueError, KeyError, TypeError):
            raise ConfigError(
                f"{path} is not a join file; use the {JOIN_FILE} that guagua master wrote"
            ) from None


@dataclass(frozen=True)
class Identity:
    token: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)
    listen: str | None = None
    """With the port that was bound."""
    credentials: Credentials | None = None
    private_dir: str | None = None

    def write(self, path: Path) -> None:
        _write_privately(path, asdict(self))

    @classmethod
    def read(cls, path: Path) -> Self:
        """A new one, where no master left a usable one."""
        try:
            content = json.loads(path.read_text())
            credentials = content["credentials"] and Credentials(**content["credentials"])
            return cls(content["token"], content["listen"], credentials, content["private_dir"])
        except (OSError, ValueError, KeyError, TypeError):
            return cls()


def _write_privately(path: Path, content: dict[str, Any]) -> None:
    with writing(path):
        descriptor, scratch = tempfile.mkstemp(".partial", ".", path.parent)  # mode 0600 from the start
        with os.fdopen(descriptor, "w") as file:
            json.dump({"version": FORMAT_VERSION, **content}, file, indent=2)
        os.replace(scratch, path)
