"""Buffers in host memory, GPU memory or a file, and the pattern that proves a transfer."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import random
from pathlib import Path
from typing import Any, Protocol

from ..errors import NixlopsError

# A prime, so that a block that lands at the wrong offset does not match.
_PATTERN_BYTES = 1048573
# From cuda.h
_PINNED, _FABRIC_HANDLE, _ON_DEVICE, _READ_WRITE = 1, 8, 1, 3


class Buffer(Protocol):
    kind: str
    address: int
    device: int

    def write(self, offset: int, data: bytes) -> None: ...
    def read(self, offset: int, length: int) -> bytes: ...
    def close(self) -> None: ...


class HostBuffer:
    kind = "DRAM"
    device = 0

    def __init__(self, size: int) -> None:
        self._map = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._map))

    def write(self, offset: int, data: bytes) -> None:
        self._map[offset : offset + len(data)] = data

    def read(self, offset: int, length: int) -> bytes:
        return self._map[offset : offset + length]

    def close(self) -> None:
        self._map.close()


class Cuda:
    """One of the visible GPUs, through the driver's own library."""

    def __init__(self, ordinal: int = 0) -> None:
        self.ordinal = ordinal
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


def _allocate(cuda: Cuda, size: int, undo: contextlib.ExitStack) -> int:
    address = ctypes.c_uint64()
    cuda.call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size))
    undo.callback(cuda.call, "cuMemFree_v2", address)
    return address.value


def _allocate_on_fabric(cuda: Cuda, size: int, undo: contextlib.ExitStack) -> int:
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


class GpuBuffer:
    kind = "VRAM"

    def __init__(self, cuda: Cuda, size: int, fabric: bool = False) -> None:
        self._cuda, self.device = cuda, cuda.ordinal
        self._undo = contextlib.ExitStack()
        self.address = (_allocate_on_fabric if fabric else _allocate)(cuda, size, self._undo)

    def write(self, offset: int, data: bytes) -> None:
        start = ctypes.c_uint64(self.address + offset)
        self._cuda.call("cuMemcpyHtoD_v2", start, data, ctypes.c_size_t(len(data)))
        # The copy may return before the data is on the GPU, where the NIC will read it.
        self._cuda.call("cuCtxSynchronize")

    def read(self, offset: int, length: int) -> bytes:
        copy = ctypes.create_string_buffer(length)
        start = ctypes.c_uint64(self.address + offset)
        self._cuda.call("cuMemcpyDtoH_v2", copy, start, ctypes.c_size_t(length))
        return copy.raw

    def close(self) -> None:
        self._undo.close()


class FileBuffer:
    kind = "FILE"
    address = 0

    def __init__(self, path: Path, size: int, direct: bool) -> None:
        self._file = path.open("x+b", buffering=0)
        self._file.truncate(size)
        self.device = os.open(path, os.O_RDWR | (os.O_DIRECT if direct else 0))

    def write(self, offset: int, data: bytes) -> None:
        os.pwrite(self._file.fileno(), data, offset)

    def read(self, offset: int, length: int) -> bytes:
        return os.pread(self._file.fileno(), length, offset)

    def close(self) -> None:
        os.close(self.device)
        self._file.close()


def allocate(kind: str, size: int, cuda: Cuda | None, fabric: bool) -> Buffer:
    if kind == "DRAM":
        return HostBuffer(size)
    assert cuda is not None
    return GpuBuffer(cuda, size, fabric)


def _piece(seed: int, length: int) -> bytes:
    return random.Random(seed).randbytes(min(length, _PATTERN_BYTES))


def fill(buffer: Buffer, seed: int, length: int, start: int = 0) -> None:
    piece = _piece(seed, length)
    for offset in range(0, length, len(piece)):
        buffer.write(start + offset, piece[: length - offset])


class Pattern:
    """What `fill` has written to a buffer of this length."""

    def __init__(self, seed: int, length: int = _PATTERN_BYTES) -> None:
        self._twice = 2 * _piece(seed, length)

    def is_in(self, buffer: Buffer, start: int, length: int, origin: int = 0) -> bool:
        """Whether these bytes are those that were written from `origin` on."""
        for offset in range(0, length, _PATTERN_BYTES):
            size = min(_PATTERN_BYTES, length - offset)
            found = buffer.read(start + offset, size)
            if len(found) < size or not self._twice.startswith(found, origin % _PATTERN_BYTES):
                return False
        return True


def holds(buffer: Buffer, seed: int, length: int, start: int = 0) -> bool:
    return Pattern(seed, length).is_in(buffer, start, length)
