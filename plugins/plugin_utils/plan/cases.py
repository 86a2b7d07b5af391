"""Turn a suite's entries into cases for the engine at hand: runtime, deadline and needs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...module_utils.contract import kv
from ...module_utils.contract.schedule import Case, Runtime
from ...module_utils.contract.workload import payload_bytes, process_roles, sweep_points
from ...module_utils.errors import NixlopsError
from ..settings.flags import DEFAULTS
from ..settings.groups import Settings
from ..settings.profiles import PROFILES
from ..settings.suites import Entry
from .offer import PROBE_FLAGS, Nixlbench, Offer

_WORKLOAD_FLAGS = (*PROBE_FLAGS, "mode", "num_initiator_dev", "num_target_dev", "num_threads")
# A deadline is for hung tests, not slow ones, so it allows for a link of 160 Mbit/s.
_SLOWEST_BYTES_PER_SECOND = 0.02e9
_SETUP_SECONDS = 60
_ETCD_SECONDS_PER_ROW = 20  # nixlbench polls etcd every 3 s
# Hand-overs move hundreds of gigabytes. Beyond the first few, their deadline allows for 800 Mbit/s.
_SMALL_CACHES_BYTES, _SLOWEST_FOR_LARGE_CACHES = 4e9, 0.1e9
_SECONDS_PER_RANK, _SECONDS_PER_DESCRIPTOR = 3, 100e-6


def _hand_over_deadline(options: Mapping[str, Any]) -> int:
    payload, traffic = payload_bytes(options), options["kv"]
    slow = min(payload, _SMALL_CACHES_BYTES)
    on_wire = slow / _SLOWEST_BYTES_PER_SECOND + (payload - slow) / _SLOWEST_FOR_LARGE_CACHES
    descriptors = options["num_iter"] * kv.page_count(traffic) * len(kv.legs(traffic))
    set_up = _SETUP_SECONDS + _SECONDS_PER_RANK * len(process_roles(options))
    return min(math.ceil(set_up + on_wire + descriptors * _SECONDS_PER_DESCRIPTOR), 10**6)


def _deadline(options: Mapping[str, Any], runtime: Runtime) -> int:
    if "kv" in options:
        return _hand_over_deadline(options)
    points = sweep_points(options)
    devices: int = max(options["num_initiator_dev"], options["num_target_dev"])
    transferred = devices * payload_bytes(options)
    per_row = _ETCD_SECONDS_PER_ROW if runtime == "etcd" else 2
    seconds = _SETUP_SECONDS + per_row * len(points) + transferred / _SLOWEST_BYTES_PER_SECOND
    return min(math.ceil(seconds), 10**6)


def _runtimes(
    wanted: str, processes: int, binaries: Sequence[Nixlbench], tls: bool
) -> tuple[Runtime, Runtime | None]:
    """nixlbench's runtime for the first attempt, and for a rerun if one can be needed."""
    no_asio = next(
        (f"{b.name} has no ASIO runtime" for b in binaries if not b.has_value("ASIO")), ""
    )
    if processes == 1 and not any(binary.storage_needs_etcd for binary in binaries):
        return "none", None
    if processes != 2:
        no_asio = no_asio or f"the ASIO runtime takes two processes, not {processes}"
    if wanted != "etcd" and not no_asio:
        return "asio", "asio" if tls else "etcd"
    if wanted == "asio":
        raise NixlopsError(f"runtime asio is asked for, but {no_asio}")
    if tls:
        cause = "runtime etcd is asked for" if wanted == "etcd" else no_asio
        raise NixlopsError(f"nixlbench cannot use an etcd with TLS, and {cause}")
    return "etcd", None


def _gpus_needed(entry: Entry, options: Mapping[str, Any], role: str) -> int:
    on_gpu = options[f"{role}_seg_type"] == "VRAM"
    return int(options[f"num_{role}_dev"] if on_gpu else entry.gpu_extra)


def _name(options: Mapping[str, Any], memory: Sequence[str]) -> list[str]:
    if not (traffic := options.get("kv")):
        return [options["backend"], options["op_type"], *memory]
    shape = [str(traffic["tokens"]), f"page{traffic['page_tokens']}"]
    shape += [f"x{traffic['in_flight']}"] * (traffic["in_flight"] > 1)
    return ["kv", *shape, options["op_type"], *dict.fromkeys(memory)]


def _case(number: int, entry: Entry, offers: Sequence[Offer], settings: Settings) -> Case:
    options = dict(entry.options)
    backend = options["backend"]
    lacking = next((offer for offer in offers if not offer.has_backend(backend)), None)
    skip = f"{lacking.name} has no backend {backend}" if lacking and entry.gpu_extra else None
    if not skip:
        for offer in offers:
            offer.check(options)
    binaries = [offer for offer in offers if isinstance(offer, Nixlbench)]
    if not binaries:
        options.setdefault("check_consistency", True)
    effective = {name: options.get(name, DEFAULTS[name]) for name in _WORKLOAD_FLAGS}
    effective |= {"kv": options["kv"]} if "kv" in options else {}
    roles = process_roles(effective)
    wanted = options.pop("runtime_type", settings.engine.runtime).lower()
    runtime: Runtime = "direct" if len(roles) > 1 else "none"
    rerun: Runtime | None = None
    if binaries and not skip:
        runtime, rerun = _runtimes(wanted, len(roles), binaries, settings.etcd.uses_tls)
    sides = list(dict.fromkeys(roles))
    memory = [effective[f"{role}_seg_type"] for role in sides]
    return Case(
        name="-".join([f"{number:02d}", *_name(effective, memory)]).lower(),
        options=options,
        effective=effective,
        env=entry.env,
        roles=roles,
        runtime=runtime,
        rerun_runtime=rerun,
        timeout=settings.tests.test_timeout or _deadline(effective, rerun or runtime),
        gpus={role: _gpus_needed(entry, effective, role) for role in sides},
        only_if=entry.only_if,
        skip=skip,
    )


def _on_efa(entry: Entry, env: Mapping[str, str]) -> Entry:
    """UCX reaches a fraction of EFA's rate. With its provider named, libfabric cannot fall back."""
    efa = PROFILES["efa"]
    options = entry.options | ({} if entry.names_backend else {"backend": efa.backend})
    if options["backend"] != efa.backend:
        return entry
    defaults = {name: value for name, value in efa.env.items() if name not in env}
    return replace(entry, options=options, env=defaults | entry.env)


def build_cases(
    settings: Settings, offers: Sequence[Offer], gpu_counts: set[int], on_efa: bool = False
) -> list[Case]:
    """The cases that every one of the offered engines can run on nodes with these GPU counts."""
    applies = {None: True, "gpus": any(gpu_counts), "no_gpus": 0 in gpu_counts}
    entries = [entry for entry in settings.tests.entries if applies[entry.only_if]]
    if on_efa:
        entries = [_on_efa(entry, settings.tests.env) for entry in entries]
    return [_case(number, entry, offers, settings) for number, entry in enumerate(entries, start=1)]
