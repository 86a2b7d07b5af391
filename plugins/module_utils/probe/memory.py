"""Buffers in host memory, GPU memory or a file, which hold a pattern or do not."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path

from . import cuda, gpu_check, pattern
from .cuda import Cuda
from .pattern import PERIOD, Span


class Buffer(ABC):
    kind: str
    address = 0
    device = 0
    filled = 0  # up to here, its pages exist

    @abstractmethod
    def write(self, offset: int, data: bytes) -> None: ...
    @abstractmethod
    def read(self, offset: int, length: int) -> bytes | memoryview: ...
    @abstractmethod
    def close(self) -> None: ...

    def _repeat(self, period: bytes, start: int, length: int) -> None:
        for offset in range(0, length, PERIOD):
            self.write(start + offset, period[: length - offset])

    def _differences(self, period: bytes, pieces: Sequence[Span]) -> Iterable[bool]:
        twice = 2 * period
        for start, length, origin in pieces:
            found = self.read(start, length)
            yield len(found) < length or not twice.startswith(found, origin)

    def fill(self, seed: int, length: int, start: int = 0) -> None:
        self._repeat(pattern.period(seed), start, length)
        self.filled = max(self.filled, 0 if start else length)

    def first_wrong(self, seed: int, spans: Iterable[Span]) -> int | None:
        """The number of the first span that is not of this seed's pattern."""
        numbers, pieces = zip(*pattern.pieces(spans))
        differences = self._differences(pattern.period(seed), pieces)
        return next((number for number, differs in zip(numbers, differences) if differs), None)

    def holds(self, seed: int, length: int, start: int = 0) -> bool:
        return self.first_wrong(seed, [Span(start, length)]) is None


class HostBuffer(Buffer):
    kind = "DRAM"

    def __init__(self, size: int) -> None:
        self._map = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._map))

    def write(self, offset: int, data: bytes) -> None:
        self._map[offset : offset + len(data)] = data

    def read(self, offset: int, length: int) -> memoryview:
        return memoryview(self._map)[offset : offset + length]

    def close(self) -> None:
        self._map.close()


class GpuBuffer(Buffer):
    kind = "VRAM"

    def __init__(self, gpu: Cuda, size: int, fabric: bool = False) -> None:
        self._gpu, self.device = gpu, gpu.ordinal
        self._undo = contextlib.ExitStack()
        self.address = (cuda.allocate_on_fabric if fabric else cuda.allocate)(gpu, size, self._undo)

    def write(self, offset: int, data: bytes) -> None:
        self._gpu.upload(self.address + offset, data)
        # A copy may return before the data is on the GPU, where the NIC will read it.
        self._gpu.call("cuCtxSynchronize")

    def read(self, offset: int, length: int) -> bytes:
        return self._gpu.download(self.address + offset, length)

    def close(self) -> None:
        self._undo.close()

    def _repeat(self, period: bytes, start: int, length: int) -> None:
        self.write(start, period[:length])
        first, done = self.address + start, PERIOD
        while done < length:
            ends = (ctypes.c_uint64(first + done), ctypes.c_uint64(first))
            self._gpu.call("cuMemcpyDtoD_v2", *ends, ctypes.c_size_t(min(done, length - done)))
            done *= 2
        self._gpu.call("cuCtxSynchronize")

    def _differences(self, period: bytes, pieces: Sequence[Span]) -> Iterable[bool]:
        on_gpu = gpu_check.differences(self._gpu, self.address, period, pieces)
        return super()._differences(period, pieces) if on_gpu is None else on_gpu


class FileBuffer(Buffer):
    kind = "FILE"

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


def allocate(kind: str, size: int, gpu: Cuda | None, fabric: bool) -> Buffer:
    if kind == "DRAM":
        return HostBuffer(size)
    assert gpu is not None
    return GpuBuffer(gpu, size, fabric)
