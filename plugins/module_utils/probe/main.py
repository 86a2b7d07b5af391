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
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .channel import Channel
from .memory import Cuda
from .orders import Orders
from .transfer import Manner, Transfers, say

END_OF_TEST = '{"probe": "end"}'
# The options that are fixed once the agent exists.
AGENT_OPTIONS = ("backend", "enable_pt", "device_list", "posix_api_type")
_POSIX_PARAMETERS = {"AIO": "use_aio", "URING": "use_uring", "POSIXAIO": "use_posix_aio"}


def create_agent(module: str | None, options: Mapping[str, Any], uses_gpu: bool) -> Any:
    # UCX's caches learn of freed GPU memory through hooks that need libcudart, which may be absent.
    # A new buffer at an old address would then get the old one's registration.
    os.environ.setdefault("UCX_MEMTYPE_CACHE", "n")
    if uses_gpu:
        os.environ["UCX_RCACHE_ENABLE"] = "n"
    installed = filter(importlib.util.find_spec, ("nixl", "nixl_cu12", "nixl_cu13"))
    api = importlib.import_module(f"{module or next(installed, 'nixl')}._api")
    config = api.nixl_agent_config(enable_prog_thread=options["enable_pt"], backends=[])
    agent = api.nixl_agent(f"nixlops-{secrets.token_hex(8)}", config)
    parameters = {}
    if options["backend"] == "POSIX":
        parameters[_POSIX_PARAMETERS[options["posix_api_type"]]] = "true"
    elif options["device_list"] != "all":
        parameters["device_list"] = options["device_list"]
    agent.create_backend(options["backend"], parameters)
    return agent


def _run(transfers: Transfers, request: Mapping[str, Any]) -> None:
    if request["options"]["backend"] == "POSIX":
        transfers.on_file(Path(request["options"]["filepath"]))
        return
    meeting = (request["address"], request["port"], request["group"])
    if request["role"] == "initiator":
        with contextlib.closing(Channel.accept(*meeting, lambda: say("listening"))) as channel:
            transfers.as_initiator(channel)
    else:
        with contextlib.closing(Channel.connect(*meeting)) as channel:
            transfers.as_target(channel)


def main() -> None:
    # numpy, which NIXL imports, would start a spinning thread for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    agent = cuda = None
    orders = Orders()
    try:
        for request in map(json.loads, iter(orders.take, b"")):
            say("start", role=request["role"], options=request["options"])
            if agent is None:
                # The context comes first, so that UCX sees the GPU when it sets itself up.
                cuda = Cuda() if request["uses_gpu"] else None
                agent = create_agent(request["module"], request["options"], request["uses_gpu"])
            manner = Manner(orders, request["is_flow"]) if request["is_held"] else None
            _run(Transfers(agent, request["options"], cuda, manner), request)
            for stream in (sys.stderr, sys.stdout):
                print(END_OF_TEST, file=stream, flush=True)
    except Exception as error:
        say("error", message=f"{type(error).__name__}: {error}")
        os._exit(1)  # tearing NIXL down can hang on a dead peer
