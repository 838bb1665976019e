"""A worker needs the join file to connect. A master keeps its identity, so the file survives a restart."""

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
    """A join file says where the master listens, and holds the token and the certificate to trust."""

    address: str
    token: str = field(repr=False)
    certificate: str | None
    name: str = CERTIFIED_NAME
    timeout_s: float = 15.0

    def write(self, path: Path) -> None:
        _write_privately(path, asdict(self))

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """Read a join file. Return None while there is none."""
        try:
            content = json.loads(path.read_text())
            if content["version"] != FORMAT_VERSION:
                raise ConfigError(f"{path} is from another release; use the same guagua-py on every host")
            return cls(
                address=str(content["address"]),
                token=str(content["token"]),
                certificate=content["certificate"],
                name=str(content["name"]),
                timeout_s=float(content["timeout_s"]),
            )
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
    """A restarted master takes up this token, address and certificate, so that its workers find it again."""

    token: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)
    listen: str | None = None
    """This address has the port that was bound, also where the user asked for any free one."""
    credentials: Credentials | None = None
    private_dir: str | None = None

    def write(self, path: Path) -> None:
        _write_privately(path, asdict(self))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read an earlier master's identity. Return a new one if there is none that can be used."""
        try:
            content = json.loads(path.read_text())
            credentials = Credentials(**content["credentials"]) if content["credentials"] else None
            return cls(content["token"], content["listen"], credentials, content["private_dir"])
        except (OSError, ValueError, KeyError, TypeError):
            return cls()


def _write_privately(path: Path, content: dict[str, Any]) -> None:
    with writing(path):
        # mkstemp gives the file mode 0600 from the start.
        descriptor, scratch = tempfile.mkstemp(suffix=".partial", prefix=".", dir=path.parent)
        with os.fdopen(descriptor, "w") as file:
            json.dump({"version": FORMAT_VERSION, **content}, file, indent=2)
        os.replace(scratch, path)
