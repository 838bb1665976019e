"""The master's TLS key and certificate: made for the job, or the user's own."""

import datetime
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from guagua_py.errors import ConfigError

# Workers trust the one certificate in the join file, so its name need not be the host's.
CERTIFIED_NAME = "guagua-master"


@dataclass(frozen=True)
class Credentials:
    """All but the name are PEM."""

    key: str = field(repr=False)
    certificate: str
    trusted: str
    """What workers check the certificate against."""
    name: str = CERTIFIED_NAME


def new_credentials() -> Credentials:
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
    public = certificate.public_bytes(pem).decode()
    return Credentials(secret.decode(), public, public)


def own_credentials(certificate_file: Path, key_file: Path, authority_file: Path | None) -> Credentials:
    """Checked here, because all that a worker would see of a mistake is a master that does not answer."""
    from cryptography import x509
    from cryptography.hazmat.primitives import serialization

    def certificates(file: Path) -> list[x509.Certificate]:
        try:
            return x509.load_pem_x509_certificates(_read(file))
        except ValueError:
            raise ConfigError(f"{file} holds no certificate in PEM form") from None

    def as_pem(found: list[x509.Certificate]) -> str:  # a key in the same file must not reach the join file
        return b"".join(each.public_bytes(serialization.Encoding.PEM) for each in found).decode()

    chain = certificates(certificate_file)
    trusted = certificates(authority_file) if authority_file else chain[-1:]
    try:
        key = serialization.load_pem_private_key(secret := _read(key_file), None)
    except (ValueError, TypeError):
        raise ConfigError(f"{key_file} holds no private key in PEM form without a password") from None
    if key.public_key() != chain[0].public_key():
        raise ConfigError(f"{key_file} is not the key of the first certificate in {certificate_file}")
    since, until = chain[0].not_valid_before_utc, chain[0].not_valid_after_utc
    if not since <= datetime.datetime.now(datetime.UTC) <= until:
        raise ConfigError(f"{certificate_file} is valid from {since:%Y-%m-%d} to {until:%Y-%m-%d}; renew it")
    if not any(_has_signed(authority, each) for authority in trusted for each in chain):
        raise ConfigError(
            f"{certificate_file} was issued by {chain[-1].issuer.rfc4514_string()}; "
            "pass that authority's certificate as --tls-ca"
        )
    try:
        alternatives = chain[0].extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        hosts = alternatives.get_values_for_type(x509.DNSName)
        name, *_ = hosts or map(str, alternatives.get_values_for_type(x509.IPAddress))
    except (x509.ExtensionNotFound, ValueError):
        raise ConfigError(f"{certificate_file} names no host; give it a subject alternative name") from None
    return Credentials(
        secret.decode(errors="ignore"), as_pem(chain), as_pem(trusted), name.replace("*", "master")
    )


def _has_signed(authority: Any, certificate: Any) -> bool:
    from cryptography.exceptions import InvalidSignature

    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from None
