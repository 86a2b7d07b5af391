"""The probe process: one NIXL agent that runs a test for each JSON line on standard input.

It reports in JSON lines, and ends at the first failure, so that no test inherits a broken agent.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import json
import os
import secrets
import socket
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..contract.signatures import END_OF_TEST
from ..contract.workload import process_roles
from . import ucx_caches
from .channel import Channel
from .cuda import Cuda
from .orders import Orders
from .registered import Keeper
from .transfer import Manner, Transfers, say

_POSIX_PARAMETERS = {"AIO": "use_aio", "URING": "use_uring", "POSIXAIO": "use_posix_aio"}


def _count_descriptors() -> dict[str, bool]:
    """A serving image may turn telemetry off, or export it on a port that all ranks would want."""
    for name in [name for name in os.environ if name.startswith("NIXL_TELEMETRY_")]:
        del os.environ[name]
    return {"capture_telemetry": True}


def create_agent(module: str | None, options: Mapping[str, Any], uses_gpu: bool) -> Any:
    installed = filter(importlib.util.find_spec, ("nixl", "nixl_cu12", "nixl_cu13"))
    api = importlib.import_module(f"{module or next(installed, 'nixl')}._api")
    if uses_gpu:
        ucx_caches.prepare_for_gpu(api.__name__)
    counting = _count_descriptors() if "kv" in options else {}
    config = api.nixl_agent_config(enable_prog_thread=options["enable_pt"], backends=[], **counting)
    agent = api.nixl_agent(f"nixlops-{secrets.token_hex(8)}", config)
    parameters = {}
    if options["backend"] == "POSIX":
        parameters[_POSIX_PARAMETERS[options["posix_api_type"]]] = "true"
    elif options["device_list"] != "all":
        parameters["device_list"] = options["device_list"]
    agent.create_backend(options["backend"], parameters)
    return agent


def _meet(request: Mapping[str, Any], closing: contextlib.ExitStack) -> list[Channel]:
    """Rank 0 has a channel to each other rank."""
    address, port, group = request["address"], request["port"], request["group"]
    if request["rank"]:
        channels = [Channel.connect(address, port, group)]
    else:
        others = len(process_roles(request["options"])) - 1
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        with socket.create_server((address, port), family=family) as server:
            say("listening")
            channels = Channel.accept(server, group, others)
    return [closing.enter_context(contextlib.closing(channel)) for channel in channels]


def _hand_over(keeper: Keeper, request: Mapping[str, Any], channels: list[Channel]) -> None:
    from .hand_over import Leader, follow  # only here, since each start has to compile its imports
    from .kv_rank import KvRank

    own = KvRank(keeper.agent, request["options"], keeper.gpu, request["rank"])
    if request["rank"]:
        follow(own, channels[0])
    else:
        Leader(own, channels, request["options"]).lead()


def _run(keeper: Keeper, request: Mapping[str, Any], orders: Orders) -> None:
    options, leads = request["options"], not request["rank"]
    manner = Manner(orders, request["is_flow"]) if request["is_held"] else None
    transfers = Transfers(keeper, options, manner)
    if options["backend"] == "POSIX":
        transfers.on_file(Path(options["filepath"]))
        return
    with contextlib.ExitStack() as closing:
        channels = _meet(request, closing)
        if "kv" in options:
            _hand_over(keeper, request, channels)
        else:
            (transfers.as_initiator if leads else transfers.as_target)(channels[0])


def main() -> None:
    # numpy, which NIXL imports, would start a spinning thread for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    keeper = None
    orders = Orders()
    try:
        for request in map(json.loads, iter(orders.take, b"")):
            say("start", role=request["role"], rank=request["rank"], options=request["options"])
            if keeper is None:
                # The context comes first, so that UCX sees the GPU when it sets itself up.
                cuda = Cuda(request["gpu"]) if request["uses_gpu"] else None
                agent = create_agent(request["module"], request["options"], request["uses_gpu"])
                keeper = Keeper(agent, cuda)
            _run(keeper, request, orders)
            for stream in (sys.stderr, sys.stdout):
                print(END_OF_TEST, file=stream, flush=True)
    except Exception as error:
        say("error", message=f"{type(error).__name__}: {error}")
        os._exit(1)  # tearing NIXL down can hang on a dead peer
