"""Reads HOST:PORT and unix:PATH."""

import ipaddress
import os
import re
from dataclasses import dataclass
from urllib.parse import quote

from ._error import invalid

DEFAULT_ADDRESS = "127.0.0.1:7411"

_HOST_PORT = re.compile(
    r"(?:\[(?P<ipv6>[0-9a-f:.]+(?:%[\w.-]+)?)\]|(?P<name>[\w.-]+)):(?P<port>\d{1,5})",
    re.ASCII | re.IGNORECASE,
)


@dataclass(frozen=True)
class Target:
    """An address as gRPC takes it. It is local if no byte sent to it leaves the machine."""

    uri: str
    local: bool


def parse_address(address: str) -> Target:
    """Always gives the scheme, or gRPC would take a host named dns or xds for one."""
    if not isinstance(address, str):
        raise invalid(f"the address {address!r} is not a string, such as {DEFAULT_ADDRESS!r}")
    if address.startswith("unix:") and address != "unix:":
        path = re.sub("^/+", "/", address.removeprefix("unix:"))
        return Target(f"unix:{quote(os.fsencode(path))}", local=True)
    match = _HOST_PORT.fullmatch(address)
    if not match or not 0 < int(match["port"]) < 65536:
        raise invalid(f"the address {address!r} is not HOST:PORT, [IPV6]:PORT or unix:PATH")
    host = match["ipv6"] or match["name"]
    return Target(f"dns:///{address.replace('%', '%25')}", local=_is_loopback(host))


def _is_loopback(host: str) -> bool:
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    mapped = ip.ipv4_mapped if isinstance(ip, ipaddress.IPv6Address) else None
    return (mapped or ip).is_loopback
