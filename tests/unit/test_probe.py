import ctypes
import json
import os
import sys
from unittest import mock

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.probe import install, main, memory
from ansible_collections.nixlops.bench.plugins.module_utils.probe.transfer import Transfers
from support import standin_cuda
from support.plans import pair_plan

from nixlops import NixlopsError


def test_the_pattern_notices_one_wrong_byte_and_swapped_blocks():
    size, block = 4 << 20, 1 << 20
    buffer = memory.HostBuffer(size)
    memory.fill(buffer, 7, size)
    assert memory.holds(buffer, 7, size)
    buffer.write(size - 1, bytes([buffer.read(size - 1, 1)[0] ^ 1]))
    assert not memory.holds(buffer, 7, size)
    memory.fill(buffer, 7, size)
    ctypes.memmove(buffer.address, buffer.address + block, block)
    assert not memory.holds(buffer, 7, size)


@pytest.mark.parametrize("operation", ["READ", "WRITE"])
def test_a_transfer_that_reports_success_but_moves_nothing_gives_no_row(
    tmp_path, capsys, operation
):
    test = {"backend": "POSIX", "op_type": operation, "max_block_size": 4096, "num_iter": 1}
    [case] = pair_plan(None, suite=[test])["cases"]
    idle_agent = mock.Mock(**{"transfer.return_value": "DONE"})
    with pytest.raises(NixlopsError, match="Consistency check failed"):
        Transfers(idle_agent, case["effective"], None).on_file(tmp_path)
    assert capsys.readouterr().out == ""


def test_fabric_memory_is_mapped_whole_and_given_back(monkeypatch):
    allocated, size = {}, 3 << 20
    monkeypatch.setattr(ctypes, "CDLL", {"libcuda.so.1": standin_cuda.driver(allocated)}.get)
    buffer = memory.GpuBuffer(memory.Cuda(), size, fabric=True)
    assert allocated["mapping", buffer.address] == 4 << 20
    memory.fill(buffer, 1, size)
    assert memory.holds(buffer, 1, size)
    buffer.close()
    assert allocated == {}
    monkeypatch.setattr(ctypes, "CDLL", lambda _: standin_cuda.driver(allocated, has_channel=False))
    with pytest.raises(NixlopsError, match="cuMemCreate returned CUDA_ERROR_NOT_PERMITTED"):
        memory.GpuBuffer(memory.Cuda(), size, fabric=True)


def test_gpu_buffers_against_a_stand_in_driver(monkeypatch):
    allocated, size = {}, 3 << 20
    monkeypatch.setattr(ctypes, "CDLL", {"libcuda.so.1": standin_cuda.driver(allocated)}.get)
    cuda = memory.Cuda()
    buffer = memory.GpuBuffer(cuda, size)
    memory.fill(buffer, 1, size)
    assert memory.holds(buffer, 1, size) and not memory.holds(buffer, 2, size)
    buffer.close()
    assert allocated == {}
    with pytest.raises(
        NixlopsError, match=r"cuMemAlloc_v2 returned CUDA_ERROR_OUT_OF_MEMORY \(2\)"
    ):
        memory.GpuBuffer(cuda, 1 << 40)


@pytest.mark.parametrize(
    ("own", "wheels", "other", "chosen"),
    [
        (9, {}, 12, "python3.12"),
        (9, {}, None, None),
        (11, {}, 12, "python"),
        (15, {}, 12, "python3.12"),
        (15, {"nixl": "2.0"}, 12, "python"),
        (15, {}, None, "python"),
    ],
)
def test_the_probe_prefers_a_python_that_has_or_can_get_the_wheel(
    tmp_path, monkeypatch, own, wheels, other, chosen
):
    def stand_in(name, minor, installed):
        (tmp_path / name).write_text(
            f"#!/bin/sh\necho '{json.dumps([[3, minor], installed, False])}'\n"
        )
        (tmp_path / name).chmod(0o755)

    stand_in("python", own, wheels)
    if other:
        stand_in(f"python3.{other}", other, {})
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    found = install.find_interpreter(None, {"PATH": str(tmp_path)})
    assert found["python"] == (chosen and str(tmp_path / chosen))
    assert bool(found["error"]) is (chosen is None)


@pytest.mark.parametrize(("uses_gpu", "cache"), [(True, "n"), (False, "y")])
def test_ucx_keeps_no_registration_of_a_freed_gpu_buffer(monkeypatch, uses_gpu, cache):
    monkeypatch.setattr(os, "environ", {"UCX_RCACHE_ENABLE": "y"})
    seen = {}
    api = mock.Mock(**{"nixl_agent.side_effect": lambda *_: seen.update(os.environ) or mock.Mock()})
    monkeypatch.setitem(sys.modules, "standin._api", api)
    main.create_agent("standin", pair_plan(None)["cases"][0]["effective"], uses_gpu)
    assert seen == {"UCX_RCACHE_ENABLE": cache, "UCX_MEMTYPE_CACHE": "n"}
