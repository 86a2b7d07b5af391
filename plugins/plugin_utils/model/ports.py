"""What a port and its PCIe links can carry. Stored runs may lack the facts read with `get`."""

import re
from collections.abc import Collection, Mapping

from ...module_utils.facts.pcie import Link
from ...module_utils.facts.rdma import Port

RDMA_TRANSPORT = re.compile(r"(rc|dc|ud|srd|gga|ib)(_|$)")
PCIE_PAYLOAD = 0.85  # what packet headers and acknowledgements leave of a link
_LEAST_BOND = 2


def is_open(port: Port) -> bool:
    return port.get("is_open", True)


def is_usable(port: Port) -> bool:
    return port["state"] == "ACTIVE" and is_open(port)


def line_rate(port: Port) -> float | None:
    """In Gbit/s. A bond reports the rate of one member, and UCX uses them all."""
    rate, members = port["rate_gbit_s"], port.get("members", {} if "bond" in port["name"] else None)
    if members is None:
        return rate
    return sum(members.values()) or (rate and _LEAST_BOND * rate)


def allows_rdma(env: Mapping[str, str], interfaces: Collection[str]) -> bool:
    """Unless the user has kept UCX from it."""
    transports, devices = env.get("UCX_TLS", "all"), env.get("UCX_NET_DEVICES", "all")
    names_rdma = any(map(RDMA_TRANSPORT.match, re.split(r"[\\^,\s]+", transports)))
    if transports.startswith("^"):
        allowed = not {"ib", "rc"} & set(transports[1:].split(","))
    else:
        allowed = names_rdma or "all" in transports
    return allowed and not set(interfaces) >= set(devices.split(","))


def pcie_gb_s(width: int, gt_s: float) -> float:
    encoding = 8 / 10 if gt_s < 8 else 128 / 130
    return width * gt_s / 8 * encoding * PCIE_PAYLOAD


def pcie_path(links: Mapping[str, Link], card: str | None) -> list[str]:
    """From a card up to the CPU."""
    return [card, *pcie_path(links, links[card]["above"])] if card and card in links else []
