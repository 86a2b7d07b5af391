"""nixlbench's flags from 0.6.0 on: their defaults, their values and the release that added them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils.contract.workload import CHOICES
from ...module_utils.errors import NixlopsError
from . import values

Release = tuple[int, int, int]
AFTER_1_4: Release = (1, 5, 0)  # upstream's main branch

_DEFAULTS_BY_RELEASE: dict[Release, dict[str, Any]] = {
    (0, 6, 0): {
        "backend": "UCX",
        "benchmark_group": "default",
        "check_consistency": False,
        "device_list": "all",
        "enable_pt": False,
        "enable_vmm": False,
        "etcd_endpoints": "",
        "filepath": "",
        "gds_batch_limit": 128,
        "gds_batch_pool_size": 32,
        "gds_mt_num_threads": 1,
        "gpunetio_device_list": "0",
        "hf3fs_iopool_size": 64,
        "initiator_seg_type": "DRAM",
        "large_blk_iter_ftr": 16,
        "max_batch_size": 1,
        "max_block_size": 64 << 20,
        "mode": "SG",
        "num_files": 1,
        "num_initiator_dev": 1,
        "num_iter": 1000,
        "num_target_dev": 1,
        "num_threads": 1,
        "obj_access_key": "",
        "obj_bucket_name": "",
        "obj_endpoint_override": "",
        "obj_region": "eu-central-1",
        "obj_req_checksum": "supported",
        "obj_scheme": "http",
        "obj_secret_key": "",
        "obj_session_token": "",
        "obj_use_virtual_addressing": False,
        "op_type": "WRITE",
        "posix_api_type": "AIO",
        "progress_threads": 0,
        "runtime_type": "ETCD",
        "scheme": "pairwise",
        "start_batch_size": 1,
        "start_block_size": 4096,
        "storage_enable_direct": False,
        "target_seg_type": "DRAM",
        "total_buffer_size": 8 << 30,
        "warmup_iter": 100,
        "worker_type": "nixl",
    },
    (0, 6, 1): {"obj_ca_bundle": ""},
    (0, 7, 0): {
        "gpunetio_oob_list": "",
        "gusli_bdev_byte_offset": 1 << 20,
        "gusli_client_name": "NIXLBench",
        "gusli_config_file": "",
        "gusli_device_security": "",
        "gusli_max_simultaneous_requests": 32,
    },
    (0, 10, 0): {
        "azure_blob_account_url": "",
        "azure_blob_container_name": "",
        "config_file": "",
        "filenames": "",
        "gusli_device_byte_offsets": "",
        "obj_accelerated_enable": False,
        "obj_accelerated_type": "",
        "obj_crt_min_limit": 0,
    },
    (1, 0, 0): {
        "azure_blob_connection_string": "",
        "posix_ios_pool_size": 65536,
        "posix_kernel_queue_size": 256,
        "recreate_xfer": False,
    },
    (1, 1, 0): {"asio_address": "127.0.0.1", "asio_port": 12345},
    (1, 2, 0): {"pipeline_depth": 1, "reregister_mem": False, "use_hugepages": False},
    (1, 3, 0): {"infinia_config_file": "", "prepared_xfer": False},
    AFTER_1_4: {
        "gusli_try_use_uring": False,
        "randomize_location_mode": "none",
        "randomize_location_mode_seed": 0,
        "use_device_api": False,
    },
}
_SIZES = (
    "gusli_bdev_byte_offset",
    "max_block_size",
    "obj_crt_min_limit",
    "start_block_size",
    "total_buffer_size",
)
_MAY_BE_ZERO = ("gds_mt_num_threads", "progress_threads", "warmup_iter")
_SET_BY_WORKERS = {
    "asio_address": "set nixlops_address instead",
    "asio_port": "set nixlops_port_range instead",
    "benchmark_group": "every attempt gets a fresh group",
    "etcd_endpoints": "set nixlops_etcd_endpoint instead",
}


@dataclass(frozen=True)
class Flag:
    default: Any
    since: Release


FLAGS = {
    name: Flag(default, since)
    for since, defaults in _DEFAULTS_BY_RELEASE.items()
    for name, default in defaults.items()
}
DEFAULTS = {name: flag.default for name, flag in FLAGS.items()}


def _normalise_value(name: str, value: Any) -> Any:
    if name in CHOICES:
        return values.choice(name, value, CHOICES[name])
    if name in _SIZES:
        return values.size(name, value)
    if name == "randomize_location_mode_seed":
        return values.count(name, value, maximum=2**63 - 1)
    # A flag of a newer nixlbench has no default here, and is passed on as it is written.
    default = DEFAULTS.get(name, value if isinstance(value, bool) else "")
    if isinstance(default, bool):
        return values.boolean(name, value)
    if isinstance(default, int):
        return values.count(name, value, minimum=0 if name in _MAY_BE_ZERO else 1)
    items = value if isinstance(value, list) else [value]
    return ",".join(values.text(name, item) for item in items)


def normalise(options: Mapping[str, Any]) -> dict[str, Any]:
    """Names and values exactly as nixlbench needs them: it takes `read` for WRITE."""
    normalised = {}
    for written, value in options.items():
        name = written.strip().lstrip("-").replace("-", "_").lower()
        if name in _SET_BY_WORKERS:
            raise NixlopsError(f"{name} cannot be an option: {_SET_BY_WORKERS[name]}")
        if name in normalised:
            raise NixlopsError(f"{name} is given twice")
        normalised[name] = _normalise_value(name, value)
    return {name: value for name, value in normalised.items() if value != ""}
