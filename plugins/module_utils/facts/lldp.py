"""The switches at the other end of the node's Ethernet ports, as lldpd has heard of them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from .. import commands
from . import pcie
from .machine import Machine, children, read
from .rdma import Port

_ANSWER_SECONDS = 5
_LONGEST = 255  # that LLDP allows
_IDS = ("mac", "local", "ip", "ifname", "ifalias", "unhandled")
_PORT_NAMES = ("ifname", "local", "ifalias", "descr", "mac")


class Chassis(TypedDict):
    id: str
    name: str  # may be empty
    port: str  # the switch's own name for the port, or else its id; may be empty


def _records(text: str) -> list[tuple[str, dict[str, str]]]:
    """An interface's name may hold dots, so each record's first line gives the prefix."""
    records: list[tuple[str, dict[str, str]]] = []
    for line in text.split("\n"):
        key, _, value = line.partition("=")
        if start := re.fullmatch(r"lldp\.(\S+)\.via", key):
            records.append((start[1], {}))
        if records and key.startswith(prefix := f"lldp.{records[-1][0]}."):
            records[-1][1].setdefault(key[len(prefix) :], value.strip()[:_LONGEST])
    return records


def _is_switch(fields: Mapping[str, str]) -> bool:
    """Hosts and NICs announce themselves too."""
    enabled = {key for key, value in fields.items() if key.endswith(".enabled") and value == "on"}
    return not enabled or bool(enabled & {"chassis.Bridge.enabled", "chassis.Router.enabled"})


def read_neighbours(text: str) -> dict[str, Chassis]:
    """`lldpctl -f keyvalue`. An interface that hears several switches is on none for certain."""
    heard: dict[str, dict[str, Chassis]] = {}
    records = [(interface, fields) for interface, fields in _records(text) if _is_switch(fields)]
    # A switch may also speak CDP, under another id.
    speak_lldp = {interface for interface, fields in records if fields["via"] == "LLDP"}
    for interface, fields in records:
        name = fields.get("chassis.name", "")
        identity = next(filter(None, (fields.get(f"chassis.{kind}") for kind in _IDS)), name)
        if identity and (fields["via"] == "LLDP" or interface not in speak_lldp):
            port = next(filter(None, (fields.get(f"port.{kind}") for kind in _PORT_NAMES)), "")
            heard.setdefault(interface, {})[identity] = Chassis(id=identity, name=name, port=port)
    return {interface: own.popitem()[1] for interface, own in heard.items() if len(own) == 1}


def _behind(net: Path, names: Iterable[str], heard: Mapping[str, Chassis]) -> list[Chassis]:
    """Through bonds and VLANs. Of a bond with a standby, only the active member counts."""
    found = []
    for name in names:
        entries = (entry.name for entry in children(net / name))
        lower = [entry[len("lower_") :] for entry in entries if entry.startswith("lower_")]
        active = read(net / name / "bonding/active_slave")
        beneath = _behind(net, [active] if active else lower, heard)
        found += beneath or ([heard[name]] if name in heard else [])
    return found


def _interfaces(root: Path, port: Port) -> list[str]:
    if port["members"]:
        return [name for name, rate in port["members"].items() if rate]
    device, number = root / "sys/class/infiniband" / port["device"], port["name"].split(":")[-1]
    # A virtual function hears no LLDP, and shares the cable of its physical one.
    functions = (device / "device", pcie.physical(device / "device"))
    own = [interface for function in functions for interface in children(function / "net")]
    if len(children(device / "ports")) > 1:
        own = [entry for entry in own if read(entry / "dev_port") == str(int(number) - 1)]
    named = read(device / "ports" / number / "gid_attrs/ndevs/0")
    return list(dict.fromkeys(entry.name for entry in own)) or [named] * bool(named)


def switches(machine: Machine, ports: Sequence[Port]) -> dict[str, list[Chassis]]:
    """By interface and by RDMA port. Empty unless lldpd runs, and answers this user."""
    path = machine.which("lldpctl")
    answer = path and commands.run([path, "-f", "keyvalue"], _ANSWER_SECONDS, machine.env)
    if not (answer and answer.code == 0 and (heard := read_neighbours(answer.stdout))):
        return {}
    net = machine.root / "sys/class/net"
    wires = {entry.name: [entry.name] for entry in children(net)}
    wires.update((p["name"], _interfaces(machine.root, p)) for p in ports if p["kind"] == "RoCE")
    found = {name: _behind(net, own, heard) for name, own in wires.items()}
    return {name: own for name, own in found.items() if own}
