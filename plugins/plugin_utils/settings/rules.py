"""The rules between nixlbench's flags, including those that it does not check itself."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils.contract.workload import STORAGE_BACKENDS
from ...module_utils.errors import NixlopsError
from ..model.text import show_size

Options = Mapping[str, Any]
_HUGE_PAGE = 2 << 20
_MAX_PROCESSES = 64


def _buffer_needed(options: Options) -> int:
    factors = ("max_block_size", "max_batch_size", "pipeline_depth", "num_threads")
    devices: int = max(options["num_initiator_dev"], options["num_target_dev"])
    return devices * math.prod(int(options[name]) for name in factors)


def _buffer_divisor(options: Options) -> int:
    threads: int = options["num_threads"]
    return threads * math.lcm(options["num_initiator_dev"], options["num_target_dev"])


def fitting_buffer(options: Options) -> int:
    """The smallest buffer that holds the sweep and splits into whole huge pages."""
    step = _buffer_divisor(options) * _HUGE_PAGE
    return -(-_buffer_needed(options) // step) * step


def _sweep_faults(options: Options) -> Iterator[str]:
    if options["start_block_size"] < 1:
        yield "start_block_size must be at least 1"
    for axis in ("block", "batch"):
        start, maximum = options[f"start_{axis}_size"], options[f"max_{axis}_size"]
        if start > maximum:
            yield (
                f"the sweep is empty: start_{axis}_size ({start}) "
                f"is above max_{axis}_size ({maximum})"
            )
    buffer, needed = options["total_buffer_size"], _buffer_needed(options)
    if buffer < needed:
        yield (
            f"total_buffer_size ({show_size(buffer)}) is too small: max_block_size x "
            f"max_batch_size x pipeline_depth x num_threads x devices is {show_size(needed)}"
        )
    if buffer % _buffer_divisor(options):
        yield (
            f"total_buffer_size ({buffer}) must be a multiple of "
            f"num_threads x devices ({_buffer_divisor(options)})"
        )


def _network_faults(options: Options) -> Iterator[str]:
    initiators, targets = options["num_initiator_dev"], options["num_target_dev"]
    scheme = options["scheme"]
    if scheme == "pairwise" and initiators != targets:
        yield "scheme pairwise needs num_initiator_dev equal to num_target_dev"
    if scheme == "onetomany" and initiators != 1:
        yield "scheme onetomany needs num_initiator_dev 1"
    if scheme == "manytoone" and targets != 1:
        yield "scheme manytoone needs num_target_dev 1"
    if options["mode"] == "SG" and scheme != "pairwise" and initiators + targets > 2:
        yield f"scheme {scheme} with several devices needs mode MG; in mode SG nixlbench deadlocks"
    if initiators + targets > _MAX_PROCESSES:
        yield f"a test may have {_MAX_PROCESSES} devices at most"
    if options["randomize_location_mode"] != "none":
        yield "randomize_location_mode is for storage backends only"


def _storage_faults(options: Options) -> Iterator[str]:
    files = options["num_files"]
    if (options["num_threads"] * options["num_initiator_dev"]) % files:
        yield f"num_threads x num_initiator_dev must be a multiple of num_files ({files})"
    if options["filenames"] and len(options["filenames"].split(",")) != files:
        yield f"filenames must have num_files ({files}) entries"
    if options["randomize_location_mode"] == "bytealigned" and options["storage_enable_direct"]:
        yield "randomize_location_mode bytealigned does not work with storage_enable_direct"
    if options["backend"] == "INFINIA" and options["check_consistency"]:
        yield "backend INFINIA has no consistency check"


def _other_faults(options: Options) -> Iterator[str]:
    devices = {options["num_initiator_dev"], options["num_target_dev"]}
    if options["device_list"] != "all":
        if options["scheme"] != "pairwise":
            yield "nixlbench ignores device_list unless the scheme is pairwise"
        elif devices != {len(options["device_list"].split(","))}:
            yield "device_list must have as many entries as num_initiator_dev and num_target_dev"
    if options["prepared_xfer"] and options["reregister_mem"]:
        yield "prepared_xfer and reregister_mem exclude each other"
    if options["worker_type"] == "nvshmem" and not (
        options["initiator_seg_type"] == options["target_seg_type"] == "VRAM"
        and devices == {options["num_threads"]} == {1}
        and options["scheme"] == "pairwise"
    ):
        yield "worker_type nvshmem needs VRAM on both sides, pairwise, one thread and one device"


def check(options: Options) -> None:
    """Raise on the first rule that these options, with all defaults filled in, break."""
    by_kind = _storage_faults if options["backend"] in STORAGE_BACKENDS else _network_faults
    for faults in (_sweep_faults, by_kind, _other_faults):
        for fault in faults(options):
            raise NixlopsError(fault)
