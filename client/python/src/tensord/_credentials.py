"""Reads and checks what a client proves itself with, and what it trusts."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from ._error import invalid

File = str | os.PathLike[str]


@dataclass(frozen=True)
class Credentials:
    """As the user gave them."""

    token: str | None = field(repr=False)
    ca: File | None
    cert: File | None
    key: File | None


def authorization(token: str | None) -> tuple[tuple[str, str], ...]:
    """The header that carries a token, or none."""
    if not isinstance(token, str | None):
        raise invalid(f"the token must be a string, not {type(token).__name__}")
    token = (token or "").strip()  # One read from a file ends in a newline.
    if not (token.isascii() and token.isprintable()):
        raise invalid("the token has a character that is not printable ASCII")
    return (("authorization", f"Bearer {token}"),) if token else ()


def tls_texts(given: Credentials) -> tuple[bytes | None, bytes | None, bytes | None]:
    """The roots, the client's key and its certificate, in PEM form."""
    roots = _system_roots() if given.ca is None else _read_certificates("ca", "CA", given.ca)
    if given.cert is None:
        if given.key is not None:
            raise invalid("a key was given without its certificate (cert= or TENSORD_CERT)")
        return roots, None, None
    certificate = _read_certificates("cert", "certificate", given.cert)
    key_path = given.cert if given.key is None else given.key
    key = _read("key", "key", key_path)
    if b"PRIVATE KEY-----" not in key:
        cure = "; give the key's file too (key= or TENSORD_KEY)" if given.key is None else ""
        raise invalid(f"{key_path} holds no private key in PEM form{cure}")
    if b"4,ENCRYPTED" in key or b"BEGIN ENCRYPTED" in key:
        raise invalid(
            f"the key in {key_path} has a passphrase; `openssl pkey` writes a copy without one"
        )
    _check_pair(given.cert, key_path)
    return roots, key, certificate


def _read(argument: str, kind: str, path: File) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise invalid(f"{argument} must be the path of a PEM file, not {type(path).__name__}")
    try:
        # grpcio would pass over a first line that begins with a byte order mark.
        return Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise invalid(f"cannot read the {kind} file {path}: {error.strerror}") from None


def _read_certificates(argument: str, kind: str, path: File) -> bytes:
    text = _read(argument, kind, path)
    if b"-----BEGIN CERTIFICATE-----" not in text:
        raise invalid(f"the {kind} file {path} holds no PEM certificate")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(
            cadata=text.decode("ascii", "ignore")
        )
    except ssl.SSLError:
        raise invalid(f"a certificate in the {kind} file {path} is damaged or cut off") from None
    return text


def _check_pair(certificate: File, key: File) -> None:
    """grpcio's calls would fail for no clear cause. A pipe cannot be read again."""
    if not (Path(certificate).is_file() and Path(key).is_file()):
        return
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(certificate, key, password="")
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise invalid(
                f"the key in {key} does not belong to the certificate in {certificate}"
            ) from None
        raise invalid(f"cannot use the key in {key}: {error.reason or 'it is damaged'}") from None


def _system_roots() -> bytes | None:
    """grpcio trusts a list of its own, which lacks the CAs that an administrator has added.

    None, where Python finds no roots, leaves that list in use.
    """
    roots = ssl.create_default_context().get_ca_certs(binary_form=True)
    return "".join(map(ssl.DER_cert_to_PEM_cert, roots)).encode() or None
