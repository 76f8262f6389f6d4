"""Which addresses the arena will connect to. Whoever registers a policy chooses its URL."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Networks = Sequence[IPv4Network | IPv6Network]

ANYWHERE: Networks = (ip_network("0.0.0.0/0"), ip_network("::/0"))

_NAT64 = IPv6Network("64:ff9b::/96")
# Not on the internet, though some Python releases call them global: protocol assignments,
# Azure's host agent, site-local addresses, and the 6to4 and Teredo tunnels.
_NOT_PUBLIC = [
    ip_network(network)
    for network in ("192.0.0.0/24", "168.63.129.16/32", "fec0::/10", "2002::/16", "2001::/32")
]


def is_allowed(address: str, listed: Networks) -> bool:
    """Whether an IP address is public, or in a network that the operator listed."""
    ip = _destination(ip_address(address))
    if any(ip in network for network in listed):
        return True
    special = ip.is_multicast or ip.is_reserved or any(ip in network for network in _NOT_PUBLIC)
    return ip.is_global and not special


def _destination(ip: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """The IPv4 address that an IPv6 one stands for, if it does."""
    if isinstance(ip, IPv6Address) and (ip.ipv4_mapped or ip in _NAT64):
        return IPv4Address(ip.packed[-4:])
    return ip
