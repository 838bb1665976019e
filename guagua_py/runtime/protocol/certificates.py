"""The master's TLS key and certificate are made for the job, or read from the user's files."""

import datetime
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from guagua_py.errors import ConfigError

if TYPE_CHECKING:  # most jobs use no TLS, and the library is slow to import
    from cryptography.x509 import Certificate

# Workers trust the one certificate in the join file, so its name need not be the host's.
CERTIFIED_NAME = "guagua-master"


@dataclass(frozen=True)
class Credentials:
    """A master proves who it is with these. The key and the certificates are in PEM form."""

    key: str = field(repr=False)
    certificate: str
    trusted: str
    """Workers check the master's certificate against this one."""
    name: str = CERTIFIED_NAME


def new_credentials() -> Credentials:
    """Make a key and a self-signed certificate."""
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
    key_pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    certificate_pem = _to_pem([certificate])
    return Credentials(key_pem.decode(), certificate_pem, trusted=certificate_pem)


def own_credentials(certificate_file: Path, key_file: Path, authority_file: Path | None) -> Credentials:
    """Read and check the user's files. To a worker, any mistake in them looks like a silent master."""
    chain = _read_certificates(certificate_file)
    trusted = _read_certificates(authority_file) if authority_file else chain[-1:]
    key_pem = _read_key(key_file, chain[0], certificate_file)
    _check_dates(chain[0], certificate_file)
    if not any(_has_signed(authority, certificate) for authority in trusted for certificate in chain):
        raise ConfigError(
            f"{certificate_file} was issued by {chain[-1].issuer.rfc4514_string()}; "
            "pass that authority's certificate as --tls-ca"
        )
    name = _host_name(chain[0], certificate_file)
    # The certificates are encoded again, so that a key in the same file does not reach the join file.
    return Credentials(key_pem, _to_pem(chain), _to_pem(trusted), name)


def _read_certificates(file: Path) -> "list[Certificate]":
    from cryptography import x509

    try:
        return x509.load_pem_x509_certificates(_read(file))
    except ValueError:
        raise ConfigError(f"{file} holds no certificate in PEM form") from None


def _read_key(key_file: Path, certificate: "Certificate", certificate_file: Path) -> str:
    from cryptography.hazmat.primitives import serialization

    key_pem = _read(key_file)
    try:
        key = serialization.load_pem_private_key(key_pem, None)
    except (ValueError, TypeError):
        raise ConfigError(f"{key_file} holds no private key in PEM form without a password") from None
    if key.public_key() != certificate.public_key():
        raise ConfigError(f"{key_file} is not the key of the first certificate in {certificate_file}")
    return key_pem.decode(errors="ignore")


def _check_dates(certificate: "Certificate", file: Path) -> None:
    since = certificate.not_valid_before_utc
    until = certificate.not_valid_after_utc
    if not since <= datetime.datetime.now(datetime.UTC) <= until:
        raise ConfigError(f"{file} is valid from {since:%Y-%m-%d} to {until:%Y-%m-%d}; renew it")


def _host_name(certificate: "Certificate", file: Path) -> str:
    """Return a name or an address that the certificate is valid for."""
    from cryptography import x509

    with suppress(x509.ExtensionNotFound, ValueError):
        alternatives = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        names = alternatives.get_values_for_type(x509.DNSName)
        if names:
            return names[0].replace("*", "master")
        addresses = alternatives.get_values_for_type(x509.IPAddress)
        if addresses:
            return str(addresses[0])
    raise ConfigError(f"{file} names no host; give it a subject alternative name")


def _has_signed(authority: "Certificate", certificate: "Certificate") -> bool:
    from cryptography.exceptions import InvalidSignature

    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def _to_pem(certificates: "Sequence[Certificate]") -> str:
    from cryptography.hazmat.primitives.serialization import Encoding

    return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in certificates)


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from None
