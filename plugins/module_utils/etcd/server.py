"""A private, single-member etcd that ends by itself."""

from __future__ import annotations

import contextlib
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import NixlopsError
from ..network import host_port, listen
from ..waiting import until
from ..workspace import Workspace
from .binary import environment, obtain
from .client import Etcd, EtcdError

_START_SECONDS = 30
# For every etcd that a run starts, here or in a pod.
FLAGS = (
    # A lone member waits out one election before it serves.
    "--heartbeat-interval=20",
    "--election-timeout=200",
    # It keeps deleted keys until it compacts them, and by revision it does so only every five
    # minutes. A worker needs no history: when its watch falls behind, it reads its keys anew.
    "--auto-compaction-mode=periodic",
    "--auto-compaction-retention=2s",
    # Requests stay in memory until a snapshot, and in files of 64 MB, which may be in memory too.
    "--snapshot-count=2000",
    "--max-snapshots=1",
    "--max-wals=1",
)
ENVIRONMENT = {
    "GOGC": "50",  # by default its heap grows to twice what it needs
    # Its keys end with it, so no signal need wait for the disk. An old etcd would refuse the flag.
    "ETCD_UNSAFE_NO_FSYNC": "true",
}


def _healthy(endpoint: str) -> bool:
    with contextlib.suppress(EtcdError):
        Etcd.plain(endpoint).read("nixlops/health")
        return True
    return False


def running_endpoint(workspace: Workspace, address: str, lifetime: int) -> str | None:
    """The endpoint of the workspace's etcd, if that is healthy and fits a new request."""
    marker = workspace.path / "endpoint"
    if not (workspace.exists() and marker.exists() and workspace.processes()):
        return None
    bound, endpoint, ends = marker.read_text().split()
    fits = bound == address and float(ends) >= time.time() + lifetime
    return endpoint if fits and _healthy(endpoint) else None


def start(
    workspace: Workspace,
    binary: Path,
    address: str,
    port_range: Sequence[int] | None,
    lifetime: int,
) -> str:
    """Start etcd, wait until it is healthy, and return its endpoint. A failure leaves nothing."""
    workspace.remove()
    # The slack lets a repeated set-up keep this etcd.
    lifetime += 600
    with listen(address, port_range) as client, listen("127.0.0.1", None) as peer:
        endpoint = f"http://{host_port(address, client.getsockname()[1])}"
        peer_url = f"http://127.0.0.1:{peer.getsockname()[1]}"
    command = [
        shutil.which("timeout") or "timeout",
        "--kill-after=10",
        str(lifetime),
        str(binary),
        "--name=nixlops",
        "--data-dir=data",
        f"--listen-client-urls={endpoint}",
        f"--advertise-client-urls={endpoint}",
        f"--listen-peer-urls={peer_url}",
        f"--initial-advertise-peer-urls={peer_url}",
        f"--initial-cluster=nixlops={peer_url}",
        *FLAGS,
    ]
    workspace.create()
    log = workspace.path / "etcd.log"
    try:
        process = workspace.spawn_daemon(command, {**environment(), **ENVIRONMENT}, log)
        if not until(lambda: _healthy(endpoint), _START_SECONDS, 0.05, process):
            ending = log.read_text(errors="replace").strip()[-500:]
            raise NixlopsError(f"etcd did not become healthy at {endpoint}: {ending}")
        (workspace.path / "endpoint").write_text(f"{address} {endpoint} {time.time() + lifetime}")
    except BaseException:
        workspace.remove()
        raise
    return endpoint


def reconcile(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    workspace = Workspace(params["path"])
    if params["state"] == "absent":
        return {"changed": workspace.exists() if check_mode else workspace.remove()}
    address, lifetime = params["address"], params["lifetime"]
    endpoint = running_endpoint(workspace, address, lifetime)
    if endpoint or check_mode:
        return {"changed": not endpoint, "endpoint": endpoint}
    etcd = obtain(Path(params["cache_dir"]).absolute(), params["url"], params["sha256"])
    endpoint = start(workspace, etcd, address, params["port_range"], lifetime)
    return {"changed": True, "endpoint": endpoint}
