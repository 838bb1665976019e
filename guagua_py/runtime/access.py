"""Who may join: the join file, its token, and the master's certificate."""

import datetime
import json
import os
import secrets
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from guagua_py.errors import ConfigError

JOIN_FILE = "join.json"
FORMAT_VERSION = 1

# Workers trust the one certificate in the join file, so its name need not be the host's.
CERTIFIED_NAME = "guagua-master"


@dataclass(frozen=True)
class Ticket:
    """The content of a join file."""

    address: str
    token: str = field(repr=False)
    certificate: str | None

    def write(self, path: Path) -> None:
        descriptor, scratch = tempfile.mkstemp(dir=path.parent, prefix=".join-")  # mode 0600 from the start
        with os.fdopen(descriptor, "w") as file:
            json.dump({"version": FORMAT_VERSION, **asdict(self)}, file, indent=2)
        os.replace(scratch, path)

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None while there is no such file."""
        try:
            content = json.loads(path.read_text())
            if content["version"] != FORMAT_VERSION:
                raise ConfigError(f"{path} is from another release; use the same guagua-py on every host")
            return cls(str(content["address"]), str(content["token"]), content["certificate"])
        except FileNotFoundError:
            return None
        except OSError as error:
            raise ConfigError(f"cannot read the join file {path}: {error.strerror}") from None
        except (ValueError, KeyError, TypeError):
            raise ConfigError(
                f"{path} is not a join file; use the {JOIN_FILE} that guagua master wrote"
            ) from None


def new_token() -> str:
    return secrets.token_urlsafe(32)


def new_certificate() -> tuple[bytes, bytes]:
    """A private key and its self-signed certificate, as PEM. The key never leaves the master's memory."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, CERTIFIED_NAME)])
    now = datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))  # hosts' clocks differ
        .not_valid_after(now + datetime.timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(CERTIFIED_NAME)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret, certificate.public_bytes(pem)
