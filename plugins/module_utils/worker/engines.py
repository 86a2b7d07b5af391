"""Start one rank of a test with nixlbench or with the probe, or a whole elastic test."""

from __future__ import annotations

import json
import os
import re
import tempfile
import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol
from urllib.parse import urlsplit

from ..contract.layout import BUNDLE, Config, Stage
from ..contract.masking import Secrets
from ..contract.schedule import Case, Rail, Runtime, time_limit
from ..contract.signatures import CONFIGURATION, END_OF_TEST
from ..facts.engine import environment
from ..logs.protocols import PROTO_INFO
from ..probe.orders import AGENT_OPTIONS
from ..workspace import Workspace
from .ranks import EngineProcess, Rank
from .valve import Valve

_ALARM_MARGIN = 60
# Given as flags, nixlbench would also put them on the command line of the `aws` that it calls.
_AWS_VARIABLES = {
    "obj_access_key": "AWS_ACCESS_KEY_ID",
    "obj_secret_key": "AWS_SECRET_ACCESS_KEY",
    "obj_session_token": "AWS_SESSION_TOKEN",
}
# UCX spins for 0.35 s as it hooks mmap, for a cache that only helps who registers memory again.
_NO_HOOKS = {"UCX_MEM_MMAP_HOOK_MODE": "none"}
# With these, nixl_ep would miss the GPU's own NIC, or meet through an etcd.
_UNSET_FOR_EP = (
    "UCX_NET_DEVICES",
    "NIXL_ETCD_ENDPOINTS",
    "NIXL_ETCD_PEER_URLS",
    "NIXL_ETCD_NAMESPACE",
)


@dataclass(frozen=True)
class Launch:
    """What the ranks of one attempt share."""

    case: Case
    runtime: Runtime
    group: str
    address: str | None
    port: int | None
    scratch: dict[str, str]  # overrides `filepath`
    seconds: int  # until the deadline
    is_held: bool  # the initiator waits before its transfers
    is_flow: bool  # and keeps sending after them


class Seat(NamedTuple):
    """What one rank has of its own."""

    rank: int
    role: str
    place: int  # among the ranks of its role
    rail: Rail | None


class Engine(Protocol):
    def start(self, launch: Launch, seat: Seat, rank: Rank) -> EngineProcess: ...
    def rest(self, but: Collection[Rail | None] = ()) -> None:
        """Give back the memory that is held between tests, but for these rails'."""


def _ucx_defaults(case: Case) -> dict[str, str]:
    if not case["effective"]["backend"].startswith("UCX"):
        return {}
    options = case["options"]
    may_need_hooks = options.get("reregister_mem") or options.get("kind", "drill") != "drill"
    is_left_alone = may_need_hooks or _NO_HOOKS.keys() & os.environ.keys()
    return {**PROTO_INFO, **({} if is_left_alone else _NO_HOOKS)}


def _environment(
    stage: Stage, launch: Launch, rail: Rail | None
) -> tuple[dict[str, str], dict[str, str]]:
    """The variables that the run sets, fit to be recorded, and the whole environment."""
    chosen = {**_ucx_defaults(launch.case), **stage["env"], **launch.case["env"]}
    if rail:
        pins = {"CUDA_VISIBLE_DEVICES": rail["gpu"], "UCX_NET_DEVICES": rail["nic"]}
        chosen.update({name: device for name, device in pins.items() if device})
    return chosen, environment(stage["install_dir"], Secrets(stage["secrets"]).reveal(chosen))


def _add_probe_packages(stage: Stage, env: dict[str, str]) -> None:
    if stage["probe_packages"]:
        search_path = (stage["probe_packages"], env.get("PYTHONPATH"))
        env["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))


def _cpus(rail: Rail | None) -> set[int]:
    """Those of the rail's CPUs that this worker may use, or else all that it may."""
    allowed = os.sched_getaffinity(0)
    spans = re.findall(r"(\d+)(?:-(\d+))?", (rail and rail["cpus"]) or "")
    near = {cpu for cpu in allowed for low, high in spans if int(low) <= cpu <= int(high or low)}
    return near or allowed


def _arguments(options: Mapping[str, Any]) -> list[str]:
    # Always with "=": after a space, gflags takes any boolean as true.
    return [
        f"--{name}={json.dumps(value) if isinstance(value, bool) else value}"
        for name, value in options.items()
    ]


class Nixlbench:
    def __init__(self, workspace: Workspace, config: Config, stage: Stage) -> None:
        self._workspace = workspace
        self._stage = stage
        self._endpoints = config["etcd"]["endpoints"] if config["etcd"] else []

    def _take_secrets(self, options: dict[str, Any], env: dict[str, str]) -> str:
        """Out of the arguments, which any user can list. Returns what goes into a config file."""
        secrets = self._stage["secrets"]
        if "obj_access_key" in options:
            env.pop(_AWS_VARIABLES["obj_session_token"], None)  # it belongs to another key
        for flag in _AWS_VARIABLES.keys() & options.keys():
            env[_AWS_VARIABLES[flag]] = secrets[options.pop(flag)]
        flags = [flag for flag, value in options.items() if value in secrets]
        if not (flags and self._stage["reads_config_file"]):
            return ""
        options["config_file"] = "/dev/stdin"
        # A JSON string is a TOML string.
        texts = {flag: json.dumps(secrets[options.pop(flag)], ensure_ascii=False) for flag in flags}
        return "".join(f"{flag} = {text}\n" for flag, text in texts.items())

    def start(self, launch: Launch, seat: Seat, rank: Rank) -> EngineProcess:
        options = {**launch.case["options"], **launch.scratch}
        shown_env, env = _environment(self._stage, launch, seat.rail)
        if launch.runtime == "asio":
            options.update(runtime_type="ASIO", asio_address=launch.address, asio_port=launch.port)
        elif launch.runtime == "etcd":
            options.update(etcd_endpoints=",".join(self._endpoints), benchmark_group=launch.group)
            # gRPC would send even a cluster address to the proxy in `http_proxy`.
            hosts = [urlsplit(endpoint).hostname for endpoint in self._endpoints]
            env["no_grpc_proxy"] = ",".join(filter(None, [env.get("no_grpc_proxy"), *hosts]))
        in_file = self._take_secrets(options, env)
        command = [self._stage["executable"], *_arguments(options)]
        rank.describe(command=command, env=shown_env)
        command[1:] = _arguments(Secrets(self._stage["secrets"]).reveal(options))
        lifetime, cpus = launch.seconds + _ALARM_MARGIN, _cpus(seat.rail)
        valve = Valve(CONFIGURATION) if launch.is_held and seat.role == "initiator" else None
        with tempfile.TemporaryFile(dir=self._workspace.path) as nameless:
            nameless.write(in_file.encode())
            nameless.seek(0)
            return EngineProcess(
                self._workspace, command, env, rank, lifetime, cpus, stdin=nameless, valve=valve
            )

    def rest(self, but: Collection[Rail | None] = ()) -> None:
        """Each nixlbench ends with its test."""


class _Kept(NamedTuple):
    rail: Rail | None
    gpu: int
    setup: object
    process: EngineProcess


class Probe:
    """Keeps its processes from test to test, since a NIXL agent takes a second to start."""

    def __init__(self, workspace: Workspace, stage: Stage) -> None:
        self._workspace = workspace
        self._stage = stage
        self._lifetime = time_limit(stage["plan"]) + _ALARM_MARGIN
        self._kept: list[_Kept] = []
        self._lock = threading.Lock()

    def _drop(self, is_unwanted: Callable[[_Kept], bool]) -> None:
        for kept in [kept for kept in self._kept if kept.process.exited or is_unwanted(kept)]:
            kept.process.kill()
            self._kept.remove(kept)

    def start(self, launch: Launch, seat: Seat, rank: Rank) -> EngineProcess:
        case, rail = launch.case, seat.rail
        uses_gpu = case["gpus"][seat.role] > 0
        gpu = seat.place if uses_gpu and not (rail and rail["gpu"]) else 0
        shown_env, env = _environment(self._stage, launch, seat.rail)
        _add_probe_packages(self._stage, env)
        request = {
            "role": seat.role,
            "rank": seat.rank,
            "options": {**case["effective"], **launch.scratch},
            "address": launch.address,
            "port": launch.port,
            "group": launch.group,
            "module": self._stage["probe_module"],
            "uses_gpu": uses_gpu,
            "gpu": gpu,
            "is_held": launch.is_held,
            "is_flow": launch.is_flow,
        }
        # Without -u, UCX's tables of the path stay in C's buffer until a later test fills it.
        command = [self._stage["executable"], "-u", str(self._workspace.path / BUNDLE), "probe"]
        rank.describe(command=command, request=request, env=shown_env)
        options = case["effective"]
        setup = (env, uses_gpu, "kv" in options, [options[name] for name in AGENT_OPTIONS])
        with self._lock:
            self._drop(
                lambda kept: (
                    kept[:2] == (rail, gpu) and kept.setup != setup and kept.process.is_idle
                )
            )
            alike = (kept.process for kept in self._kept if kept[:3] == (rail, gpu, setup))
            idle = (process for process in alike if process.is_idle)
            if not (process := next(idle, None)):
                process = EngineProcess(
                    self._workspace, command, env, rank, self._lifetime, _cpus(rail), END_OF_TEST
                )
                self._kept.append(_Kept(rail, gpu, setup, process))
            process.serve(rank, json.dumps(request))
        return process

    def rest(self, but: Collection[Rail | None] = ()) -> None:
        with self._lock:
            self._drop(lambda kept: kept.rail not in but)


class Elastic:
    """One process leads all ranks of a test. They share its process group, and end with it."""

    def __init__(self, workspace: Workspace, config: Config, stage: Stage) -> None:
        self._workspace = workspace
        self._stage = stage
        self._node = next(n for n in stage["plan"]["nodes"] if n["name"] == config["node"])

    def start(self, launch: Launch, seat: Seat, rank: Rank) -> EngineProcess:
        request = {**launch.case["options"], "gpus": self._node["gpus"]}
        shown_env, env = _environment(self._stage, launch, seat.rail)
        if request["kind"] == "drill":
            entry, request["module"], unset = "drill", self._stage["probe_module"], [*PROTO_INFO]
            _add_probe_packages(self._stage, env)
        else:
            entry, unset = "ep", [*PROTO_INFO, *_UNSET_FOR_EP]
            request["has_ports"] = self._node["name"] in request.pop("nodes_with_ports")
        for name in unset:
            shown_env.pop(name, None)
            env.pop(name, None)
        code = str(self._workspace.path / BUNDLE)
        command = [self._stage["executable"], code, entry, json.dumps(request)]
        rank.describe(command=command, env=shown_env)
        lifetime = launch.seconds + _ALARM_MARGIN
        return EngineProcess(self._workspace, command, env, rank, lifetime, _cpus(None))

    def rest(self, but: Collection[Rail | None] = ()) -> None:
        """All ranks end with their test."""


def for_stage(workspace: Workspace, config: Config, stage: Stage) -> Engine:
    if stage["plan"].get("elastic"):
        return Elastic(workspace, config, stage)
    is_probe = stage["plan"]["engine"] == "probe"
    return Probe(workspace, stage) if is_probe else Nixlbench(workspace, config, stage)
