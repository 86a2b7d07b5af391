"""The comparison on a GPU, against a stand-in driver."""

import ctypes

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.probe import memory
from ansible_collections.nixlops.bench.plugins.module_utils.probe.cuda import Cuda
from ansible_collections.nixlops.bench.plugins.module_utils.probe.pattern import Span
from support import standin_cuda


def filled(monkeypatch, size, launch):
    allocated, downloads = {}, []
    monkeypatch.setattr(ctypes, "CDLL", lambda _: standin_cuda.driver(allocated, launch=launch))
    gpu = Cuda()
    download = gpu.download
    gpu.download = lambda address, length: downloads.append(length) or download(address, length)
    buffer = memory.GpuBuffer(gpu, size)
    buffer.fill(7, size)
    return buffer, allocated, downloads


def flip(buffer, offset):
    ctypes.c_uint8.from_address(buffer.address + offset).value ^= 0x80


@pytest.mark.parametrize("offset", [None, 0, 1023, 1024, 2999, 3000, 5999])
def test_the_kernel_as_written_finds_one_wrong_bit(monkeypatch, offset):
    buffer, _, downloads = filled(monkeypatch, 6001, standin_cuda.interpreted)
    flip(buffer, 6000 if offset is None else offset)
    wrong = buffer.first_wrong(7, [Span(0, 3000), Span(3000, 3000, 3000)])
    assert (wrong, len(downloads)) == (offset and offset // 3000, 1)


def test_only_the_answers_come_to_the_host_and_nothing_stays(monkeypatch):
    size = 9 << 20
    buffer, allocated, downloads = filled(monkeypatch, size, standin_cuda.modelled)
    assert buffer.holds(7, size) and not buffer.holds(8, size)
    flip(buffer, size - 1)
    assert not buffer.holds(7, size)
    assert max(downloads) < 1000 and list(allocated) == [buffer.address]


def _finds_nothing(source, table, rows, threads):
    for row in range(rows):
        ctypes.c_uint64.from_address(table + 40 * row + 24).value = 1


@pytest.mark.parametrize(
    "launch",
    [
        None,
        lambda *_: None,
        _finds_nothing,
        lambda source, table, rows, threads: standin_cuda.modelled(source, table, 2, threads),
    ],
    ids=["no compiler", "does not run", "finds nothing", "stops early"],
)
def test_the_host_compares_where_the_gpu_cannot_be_trusted_to(monkeypatch, launch):
    size = 3 << 20
    buffer, _, _ = filled(monkeypatch, size, launch)
    assert buffer.holds(7, size)
    flip(buffer, size - 1)
    assert not buffer.holds(7, size)
