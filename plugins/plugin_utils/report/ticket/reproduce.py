"""Time one NIXL transfer over UCX between two machines.

It needs Python 3.10, numpy and NIXL's wheel. Start it as the initiator on one machine and as the
target on the other, in either order and with the same options. The initiator prints the rate.
"""

import argparse
import ctypes
import importlib
import importlib.util
import json
import mmap
import os
import random
import select
import socket
import struct
import sys
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

U64 = ctypes.c_uint64
PATTERN_BYTES = 1048573  # a prime, so that a misplaced block shows


class InHost:
    def __init__(self, size: int) -> None:
        pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        self.data = (ctypes.c_char * size).from_buffer(pages)
        self.address = ctypes.addressof(self.data)

    def store(self) -> None:
        """The data is the buffer itself."""

    load = store


class InGpu:
    def __init__(self, size: int, gpu: int, on_fabric: bool) -> None:
        self.data, self.driver = ctypes.create_string_buffer(size), ctypes.CDLL("libcuda.so.1")
        device, context, start = ctypes.c_int(), ctypes.c_void_p(), U64()
        self.cuda("Init", 0)
        self.cuda("DeviceGet", ctypes.byref(device), gpu)
        self.cuda("DevicePrimaryCtxRetain", ctypes.byref(context), device)
        self.cuda("CtxSetCurrent", context)
        if on_fabric:
            self.map_on_fabric(start, size, gpu)
        else:
            self.cuda("MemAlloc_v2", ctypes.byref(start), U64(size))
        self.address = start.value

    def cuda(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.driver, f"cu{name}")(*arguments):
            sys.exit(f"cu{name} failed with CUDA error {status}")

    def map_on_fabric(self, start: U64, size: int, gpu: int) -> None:
        """NVLink between machines reaches only such memory."""
        # CUmemAllocationProp: pinned, with a fabric handle, on this GPU, and open to RDMA.
        kind, unit, handle = struct.pack("4iPBB6x", 1, 8, 1, gpu, 0, 0, 1), U64(), U64()
        self.cuda("MemGetAllocationGranularity", ctypes.byref(unit), kind, 0)
        whole = U64(size + -size % unit.value)
        self.cuda("MemCreate", ctypes.byref(handle), whole, kind, U64())
        self.cuda("MemAddressReserve", ctypes.byref(start), whole, unit, U64(), U64())
        self.cuda("MemMap", start, whole, U64(), handle, U64())
        self.cuda("MemSetAccess", start, whole, struct.pack("3i", 1, gpu, 3), U64(1))

    def store(self) -> None:
        self.cuda("MemcpyHtoD_v2", U64(self.address), self.data, U64(len(self.data)))
        self.cuda("CtxSynchronize")

    def load(self) -> None:
        self.cuda("MemcpyDtoH_v2", self.data, U64(self.address), U64(len(self.data)))


def fill(buffer: InHost | InGpu, seed: str) -> None:
    pattern, size = random.Random(seed).randbytes(PATTERN_BYTES), len(buffer.data)
    for at in range(0, size, PATTERN_BYTES):
        ctypes.memmove(ctypes.addressof(buffer.data) + at, pattern, min(PATTERN_BYTES, size - at))
    buffer.store()


def checksum(buffer: InHost | InGpu) -> int:
    buffer.load()
    return zlib.crc32(buffer.data)


def meet(options: argparse.Namespace) -> socket.socket:
    place = (options.address, options.port)
    print(f"Waiting for the other end, at {options.address} port {options.port}", flush=True)
    if options.role == "initiator":
        family = socket.AF_INET6 if ":" in options.address else socket.AF_INET
        with socket.create_server(place, family=family) as server:
            return server.accept()[0]
    while True:
        try:
            return socket.create_connection(place)
        except ConnectionRefusedError:
            time.sleep(0.2)


def swap(peer: socket.socket, own: Any, meanwhile: Callable[[], object] | None = None) -> Any:
    """One message each way."""
    peer.sendall(json.dumps(own).encode() + b"\n")
    while meanwhile and not select.select([peer], [], [], 0)[0]:
        meanwhile()
    with peer.makefile("rb", buffering=0) as lines:
        return json.loads(lines.readline() or sys.exit("The other end has gone."))


def load_cuda_runtime(module: str) -> None:
    """Without it, UCX's cache of memory types would take GPU memory for the host's."""
    name = "libcudart.so." + module.partition(".")[0].removeprefix("nixl_cu")
    packaged = (path for folder in sys.path for path in Path(folder).glob(f"nvidia/*/lib/{name}"))
    try:
        ctypes.CDLL(str(next(packaged, name)))
    except OSError:
        os.environ.setdefault("UCX_MEMTYPE_CACHE", "n")


def start_agent(options: argparse.Namespace) -> Any:
    wheels = [name for name in ("nixl", "nixl_cu12", "nixl_cu13") if importlib.util.find_spec(name)]
    if not wheels:
        sys.exit(f"{sys.executable} lacks NIXL's wheel.")
    api = importlib.import_module(f"{wheels[0]}._api")
    if options.gpu is not None:
        load_cuda_runtime(api.__name__)
    config = api.nixl_agent_config(enable_prog_thread=options.progress_thread, backends=[])
    agent = api.nixl_agent(options.role, config)
    agent.create_backend("UCX", {"device_list": options.devices} if options.devices else {})
    return agent


def measure(agent: Any, options: argparse.Namespace, own: list[Any], other: list[Any]) -> float:
    """Returns GB/s of 10^9 bytes."""
    block, batch = options.block_size, options.batch_size
    sides = (
        agent.get_xfer_descs([(start + n * block, block, gpu) for n in range(batch)], memory)
        for _, memory, start, gpu in (own, other)
    )
    agent.add_remote_agent(bytes.fromhex(other[0]))
    request = agent.initialize_xfer(options.operation, *sides, "target", b"done")

    def seconds_for(count: int) -> float:
        began = time.perf_counter()
        for _ in range(count):
            state = agent.transfer(request)
            while state == "PROC":
                for _ in range(16):
                    if (state := agent.check_xfer_state(request)) != "PROC":
                        break
                else:
                    os.sched_yield()
            if state != "DONE":
                sys.exit(f"A transfer ended in the state {state}.")
        return time.perf_counter() - began

    seconds_for(options.warm_up)
    return float(block * batch * options.iterations / seconds_for(options.iterations) / 1e9)


def serve(agent: Any) -> None:
    """Without RDMA, data moves only while the target calls into NIXL."""
    for _ in range(16):
        agent.get_new_notifs()
    os.sched_yield()


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("role", choices=["initiator", "target"])
    add("--address", required=True, help="the initiator's, at which the two ends meet")
    add("--port", type=int, required=True)
    add("--operation", choices=["READ", "WRITE"], required=True)
    add("--block-size", type=int, required=True, help="in bytes")
    add("--batch-size", type=int, default=1)
    add("--iterations", type=int, default=16)
    add("--warm-up", type=int, default=1)
    add("--gpu", type=int, help="of the visible ones; without it, the buffer is in host memory")
    add("--fabric", action="store_true", help="GPU memory that another machine can map")
    add("--devices", help="NIXL's device_list")
    add("--progress-thread", action="store_true")
    return parser.parse_args()


def main() -> None:
    options = parse()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would spin on every core
    size, gpu = options.block_size * options.batch_size, options.gpu
    buffer = InHost(size) if gpu is None else InGpu(size, gpu, options.fabric)
    fill(buffer, options.role)
    agent, memory = start_agent(options), "DRAM" if gpu is None else "VRAM"
    agent.register_memory([(buffer.address, size, gpu or 0, "")], memory)
    own = [agent.get_agent_metadata().hex(), memory, buffer.address, gpu or 0]
    with meet(options) as peer:
        other = swap(peer, own)
        if options.role == "initiator":
            rate = measure(agent, options, own, other)
            print(f"{options.operation} of {size} bytes: {rate:.4g} GB/s", flush=True)
        swap(peer, "over", lambda: serve(agent))
        mine = checksum(buffer)
        is_intact = swap(peer, mine) == mine
    print("The data arrived intact." if is_intact else "The data is CORRUPT.", flush=True)
    os._exit(not is_intact)  # tearing NIXL down can hang once the other end has gone


if __name__ == "__main__":
    main()
