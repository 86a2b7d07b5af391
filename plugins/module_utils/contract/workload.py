"""What a set of nixlbench options asks for: its rows, iterations and processes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from . import kv

FILE_BACKENDS = ("POSIX", "GDS", "GDS_MT", "HF3FS")
STORAGE_BACKENDS = (*FILE_BACKENDS, "OBJ", "GUSLI", "AZURE_BLOB", "INFINIA")
NETWORK_BACKENDS = ("UCX", "UCX_MO", "LIBFABRIC", "GPUNETIO", "Mooncake", "UCCL")
CHOICES = {
    "backend": (*NETWORK_BACKENDS, *STORAGE_BACKENDS),
    "initiator_seg_type": ("DRAM", "VRAM"),
    "mode": ("SG", "MG"),
    "obj_req_checksum": ("supported", "required"),
    "obj_scheme": ("http", "https"),
    "op_type": ("READ", "WRITE"),
    "posix_api_type": ("AIO", "URING", "POSIXAIO"),
    "randomize_location_mode": ("none", "blockaligned", "bytealigned"),
    "runtime_type": ("ETCD", "ASIO"),
    "scheme": ("pairwise", "manytoone", "onetomany", "tp"),
    "target_seg_type": ("DRAM", "VRAM"),
    "worker_type": ("nixl", "nvshmem"),
}
LARGE_BLOCK = 1 << 20


def _doublings(start: int, maximum: int) -> Iterator[int]:
    while 0 < start <= maximum:
        yield start
        start *= 2


def sweep_points(options: Mapping[str, Any]) -> list[tuple[int, int]]:
    """The (block size, batch size) of each row, in the order of the table."""
    return [
        (block, batch)
        for block in _doublings(options["start_block_size"], options["max_block_size"])
        for batch in _doublings(options["start_batch_size"], options["max_batch_size"])
    ]


def iterations(options: Mapping[str, Any], flag: str, block_size: int) -> int:
    """How often `num_iter` or `warmup_iter` really transfers a block of this size."""
    factor: int = options["large_blk_iter_ftr"]
    step = factor * options["num_threads"]
    rounded_up: int = -(-options[flag] // step) * step
    return rounded_up // factor if block_size > LARGE_BLOCK else rounded_up


def payload_bytes(options: Mapping[str, Any]) -> int:
    """What one device moves in a whole test."""
    return sum(
        block * batch * iterations(options, flag, block)
        for block, batch in sweep_points(options)
        for flag in ("num_iter", "warmup_iter")
    )


def process_roles(options: Mapping[str, Any]) -> list[str]:
    """The role of each rank, in rank order."""
    if options["backend"] in STORAGE_BACKENDS:
        return ["initiator"]
    if options["mode"] == "MG":
        return ["initiator", "target"]
    initiators: int = options["num_initiator_dev"]
    targets: int = options["num_target_dev"]
    return ["initiator"] * initiators + ["target"] * targets


def target_verifies(options: Mapping[str, Any]) -> bool:
    """In a checked network WRITE only the target knows whether the data arrived intact."""
    return (
        bool(options.get("check_consistency"))
        and options.get("op_type") == "WRITE"
        and options.get("backend") not in STORAGE_BACKENDS
    )


MEMORY_SHARE = 0.9  # the rest stays with the node
# An ample allowance for a process beside its buffer, with and without CUDA.
ENGINE_BYTES = {True: 2048 << 20, False: 384 << 20}


def _buffer_bytes(options: Mapping[str, Any], role: str) -> int:
    if "kv" in options:
        return kv.pool_bytes(options["kv"], kv.side_of(role, options["op_type"]))
    return int(options["total_buffer_size"])


def bytes_needed(options: Mapping[str, Any], memory: str, both_sides: bool) -> int:
    """Every process allocates a whole buffer; with VRAM, each on a GPU of its own."""
    roles = process_roles(options)
    needs = [
        _buffer_bytes(options, role) * (roles.count(role) if memory == "DRAM" else 1)
        for role in set(roles)
        if options[f"{role}_seg_type"] == memory
    ]
    beside = kv.bookkeeping_bytes(options["kv"]) if "kv" in options and memory == "DRAM" else 0
    return beside + (sum(needs) if both_sides else max(needs, default=0))
