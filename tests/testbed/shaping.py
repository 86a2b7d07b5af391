"""Slow down the links of the SSH hosts, from outside them."""

import subprocess
from pathlib import Path

from .ssh_hosts import LINK, addresses

LINK_GB_S = 0.025
_BURSTS = "burst 256kb cburst 256kb quantum 60000"


class Links:
    def __init__(self, testbed, count=6, slow_mbit=120):
        self._switch = int((testbed / "pid").read_text())
        self._addresses = addresses(count)
        self._slow_rate = f"{slow_mbit}mbit"
        self._slow = LINK.replace("200mbit", self._slow_rate)
        self._repairs = []

    def process_in(self, host):
        """Each host's `unshare` is a child of the first process, in the order of the hosts."""
        [first] = Path(f"/proc/{self._switch}/task/{self._switch}/children").read_text().split()
        children = Path(f"/proc/{first}/task/{first}/children").read_text().split()
        return children[list(self._addresses).index(host)]

    def _run(self, host, script):
        pid = self.process_in(host) if host else self._switch
        subprocess.run(["nsenter", f"--net=/proc/{pid}/ns/net", "sh", "-ec", script], check=True)

    def _change(self, host, script, repair):
        self._run(host, script)
        self._repairs.append((host, repair))

    def _replace(self, host, device, script):
        root = f"tc qdisc del dev {device} root; tc qdisc add dev {device} root"
        self._change(host, f"{root} {script}", f"{root} {LINK}")

    def slow_sending(self, host, device="eth0"):
        self._replace(host, device, self._slow)

    def slow_receiving(self, host, device="eth0"):
        port = f"dev {'rail-' * (device == 'eth1')}to-{host} root"
        self._change(None, f"tc qdisc add {port} {self._slow}", f"tc qdisc del {port}")

    def slow_node(self, host, device="eth0"):
        self.slow_sending(host, device)
        self.slow_receiving(host, device)

    def slow_link(self, sender, receiver):
        to = self._addresses[receiver]
        self._replace(
            sender,
            "eth0",
            f"""handle 1: htb default 1
            tc class add dev eth0 parent 1: classid 1:1 htb rate 200mbit {_BURSTS}
            tc class add dev eth0 parent 1: classid 1:2 htb rate {self._slow_rate} {_BURSTS}
            tc filter add dev eth0 parent 1: protocol ip u32 match ip dst {to} flowid 1:2""",
        )

    def two_leaves(self, second, uplink_mbit):
        """Move these hosts' eth0 to a second bridge. Every port is then shaped both ways."""
        uplink = LINK.replace("200mbit", f"{uplink_mbit}mbit")
        moves = "".join(f"; ip link set to-{host} master {{bridge}}" for host in second)
        self._change(
            None,
            f"""ip link add leaf2 up type bridge
            ip link add up1 up master switch type veth peer name up2
            ip link set up2 master leaf2 up
            tc qdisc add dev up1 root {uplink}
            tc qdisc add dev up2 root {uplink} {moves.format(bridge="leaf2")}""",
            f"ip link del up1 {moves.format(bridge='switch')}; ip link del leaf2",
        )
        for host in self._addresses:
            port = f"dev to-{host} root"
            self._change(None, f"tc qdisc add {port} {LINK}", f"tc qdisc del {port}")

    def flap(self, host):
        self._run(None, f"ip link set to-{host} down; sleep 0.5; ip link set to-{host} up")

    def unshape(self, host, device):
        root = f"dev {device} root"
        self._change(host, f"tc qdisc del {root}", f"tc qdisc add {root} {LINK}")

    def unplug(self, host):
        self._change(None, f"ip link set to-{host} down", f"ip link set to-{host} up")

    def cut_off(self, host):
        """Beyond its own port, which keeps its carrier."""
        port = f"ip link set to-{host}"
        self._change(None, f"{port} nomaster", f"{port} master switch")

    def repair(self):
        while self._repairs:
            self._run(*self._repairs.pop())
