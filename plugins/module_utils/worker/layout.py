"""The files in a worker's workspace, and what the controller tells a worker."""

from __future__ import annotations

from typing import TypedDict

from ..etcd.client import Access
from ..schedule import Plan

BUNDLE = "worker.zip"
CONFIG = "config.json"
LOCK = "worker.lock"  # locked while the worker lives, and touched while it is awake
LOG = "worker.log"
SOCKET = "stage.sock"
SPOOL = "records.jsonl"

HEARTBEAT_SECONDS = 3
SILENCE_SECONDS = 20


class Config(TypedDict):
    """Given at start."""

    token: str
    node: str
    address: str | None
    port_range: list[int] | None
    etcd: Access | None
    patience: int  # seconds to wait for a stage


class Stage(TypedDict):
    """Handed to a waiting worker through a socket, so that its secrets reach no disk."""

    plan: Plan
    executable: str  # nixlbench, or the probe's Python
    probe_packages: str | None
    probe_module: str | None
    install_dir: str | None
    env: dict[str, str]
    secrets: dict[str, str]
