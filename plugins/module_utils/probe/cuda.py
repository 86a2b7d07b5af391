"""A GPU and its memory, with nothing but the driver."""

from __future__ import annotations

import contextlib
import ctypes
import os
from typing import Any

from ..errors import NixlopsError

# From cuda.h
_PINNED, _FABRIC_HANDLE, _ON_DEVICE, _READ_WRITE = 1, 8, 1, 3


class Cuda:
    """One of the visible GPUs, through the driver's own library."""

    def __init__(self, ordinal: int = 0) -> None:
        self.ordinal = ordinal
        os.environ["CUDA_CACHE_DISABLE"] = "1"  # or it would leave what it compiles in ~/.nv
        try:
            self._driver = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise NixlopsError(f"VRAM needs the NVIDIA driver: {error}") from error
        device, context = ctypes.c_int(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", ctypes.byref(device), ordinal)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self.call("cuCtxSetCurrent", context)

    def call(self, function: str, *arguments: Any) -> None:
        status = getattr(self._driver, function)(*arguments)
        if status != 0:
            name = ctypes.c_char_p()
            self._driver.cuGetErrorName(status, ctypes.byref(name))
            raise NixlopsError(f"{function} returned {(name.value or b'').decode()} ({status})")

    def upload(self, address: int, data: bytes) -> None:
        self.call("cuMemcpyHtoD_v2", ctypes.c_uint64(address), data, ctypes.c_size_t(len(data)))

    def download(self, address: int, length: int) -> bytes:
        copy = ctypes.create_string_buffer(length)
        self.call("cuMemcpyDtoH_v2", copy, ctypes.c_uint64(address), ctypes.c_size_t(length))
        return copy.raw


class _Allocation(ctypes.Structure):
    """CUmemAllocationProp"""

    _fields_ = (
        ("type", ctypes.c_int),
        ("handle_types", ctypes.c_int),
        ("location_type", ctypes.c_int),
        ("device", ctypes.c_int),
        ("win32_metadata", ctypes.c_void_p),
        ("compression", ctypes.c_ubyte),
        ("allows_rdma", ctypes.c_ubyte),
        ("reserved", ctypes.c_ubyte * 6),
    )


def allocate(cuda: Cuda, size: int, undo: contextlib.ExitStack) -> int:
    address = ctypes.c_uint64()
    cuda.call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size))
    undo.callback(cuda.call, "cuMemFree_v2", address)
    return address.value


def allocate_on_fabric(cuda: Cuda, size: int, undo: contextlib.ExitStack) -> int:
    """Only such memory can be mapped by another node. With any other, UCX takes the NIC."""
    place = (_ON_DEVICE, cuda.ordinal)
    wanted = ctypes.byref(_Allocation(_PINNED, _FABRIC_HANDLE, *place, allows_rdma=1))
    granule, handle, address = ctypes.c_size_t(), ctypes.c_uint64(), ctypes.c_uint64()
    cuda.call("cuMemGetAllocationGranularity", ctypes.byref(granule), wanted, 0)
    padded, zero = ctypes.c_size_t(-(-size // granule.value) * granule.value), ctypes.c_uint64(0)
    cuda.call("cuMemCreate", ctypes.byref(handle), padded, wanted, zero)
    undo.callback(cuda.call, "cuMemRelease", handle)
    cuda.call("cuMemAddressReserve", ctypes.byref(address), padded, granule, zero, zero)
    undo.callback(cuda.call, "cuMemAddressFree", address, padded)
    cuda.call("cuMemMap", address, padded, zero, handle, zero)
    undo.callback(cuda.call, "cuMemUnmap", address, padded)
    access = (ctypes.c_int * 3)(*place, _READ_WRITE)  # CUmemAccessDesc
    cuda.call("cuMemSetAccess", address, padded, access, ctypes.c_size_t(1))
    return address.value
