"""The files in a worker's workspace, and what the controller tells a worker."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:  # control.py starts for every poll, and a zip file keeps no bytecode
    from .schedule import Plan

BUNDLE = "worker.zip"
CONFIG = "config.json"
HELD = "held"  # there until the controller follows the worker's tests
LOCK = "worker.lock"  # locked while the worker lives, and touched while it is awake
LOG = "worker.log"
SOCKET = "stage.sock"
SPOOL = "records.jsonl"

# In a container
CODE_DIR = "/nixlops"  # holds the bundle and the plans
PLANS = "plans.json"
START = "NIXLOPS_START"
POD_ADDRESS = "NIXLOPS_POD_ADDRESS"
CONTAINER_DIR = "/tmp"

# Runs the bundle that comes as its first line of input, so that nodes need no shared file system.
LOADER = """\
import base64, runpy, sys, tempfile
if sys.version_info < (3, 9):
    sys.exit(sys.executable + " is older than Python 3.9; set nixlops_slurm_python")
code = tempfile.TemporaryFile()
code.write(base64.b64decode(sys.stdin.buffer.readline()))
code.flush()
runpy.run_path("/proc/self/fd/%d" % code.fileno(), run_name="__main__")
"""

# The argument that may hold secrets. A pipe carries it, but no module: Ansible may store those.
PIPED_ONLY = "stage"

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
    key: str  # with which the run's workers sign their signals
    claim: Claim | None
    finished: list[str]  # the tokens of runs whose idle workers may still be on the node


class Stage(TypedDict):
    """Handed to a waiting worker through a socket, so that its secrets reach no disk."""

    plan: Plan  # the node's part of it
    executable: str  # nixlbench, or the probe's Python
    probe_packages: str | None
    probe_module: str | None
    install_dir: str | None
    env: dict[str, str]
    secrets: dict[str, str]
    reads_config_file: bool  # of nixlbench
    is_held: bool  # its peers may not have been started yet


class Alone(TypedDict):
    """What a controller would otherwise tell the worker."""

    etcd: Access | None
    port_range: list[int] | None
    key: str
    overwrites_files: bool


class Start(TypedDict):
    """Given to a container, as JSON in the variable START."""

    token: str
    node: str
    patience: int  # seconds that the other containers may take to start
    request: dict[str, Any]  # what to inspect
    alone: Alone | None


class Candidate(TypedDict):
    """A plan for an image that nobody has inspected. The first that fits is run."""

    flag: str | None  # that the image's nixlbench must have; None for the probe
    plan: Plan


def container_folder(token: str) -> str:
    return f"{CONTAINER_DIR}/nixlops-{token}"


def container_command(python: str) -> list[str]:
    return [python, "-I", f"{CODE_DIR}/{BUNDLE}", "container"]


class Access(TypedDict):
    """How a node gets to etcd. The files are paths on that node."""

    endpoints: list[str]
    ca_file: str | None
    cert_file: str | None
    key_file: str | None


class Claim(TypedDict):
    token: str
    scope: str  # EVERYTHING, or for a run that uses no link a mark of its work folder
    run_id: str  # perhaps cut short
