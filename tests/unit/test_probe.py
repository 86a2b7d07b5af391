import ctypes
import json
import os
import sys
from unittest import mock

import markupsafe._speedups
import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.probe import install, main, memory
from ansible_collections.nixlops.bench.plugins.module_utils.probe.cuda import Cuda
from ansible_collections.nixlops.bench.plugins.module_utils.probe.registered import Keeper
from ansible_collections.nixlops.bench.plugins.module_utils.probe.transfer import Transfers
from support import standin_cuda
from support.plans import pair_plan

from nixlops import NixlopsError


def test_the_pattern_notices_one_wrong_byte_and_swapped_blocks():
    size, block = 4 << 20, 1 << 20
    buffer = memory.HostBuffer(size)
    buffer.fill(7, size)
    assert buffer.holds(7, size)
    buffer.write(size - 1, bytes([buffer.read(size - 1, 1)[0] ^ 1]))
    assert not buffer.holds(7, size)
    buffer.fill(7, size)
    ctypes.memmove(buffer.address, buffer.address + block, block)
    assert not buffer.holds(7, size)


@pytest.mark.parametrize("operation", ["READ", "WRITE"])
def test_a_transfer_that_reports_success_but_moves_nothing_gives_no_row(
    tmp_path, capsys, operation
):
    test = {"backend": "POSIX", "op_type": operation, "max_block_size": 4096, "num_iter": 1}
    [case] = pair_plan(None, suite=[test])["cases"]
    idle_agent = mock.Mock(**{"transfer.return_value": "DONE"})
    with pytest.raises(NixlopsError, match="Consistency check failed"):
        Transfers(Keeper(idle_agent, None), case["effective"]).on_file(tmp_path)
    assert capsys.readouterr().out == ""


def test_what_an_earlier_test_has_left_in_a_kept_buffer_proves_no_later_one(tmp_path):
    test = {"backend": "POSIX", "op_type": "READ", "max_block_size": 4096, "num_iter": 1}
    [case] = pair_plan(None, suite=[test])["cases"]
    agent, options = mock.Mock(), case["effective"]
    keeper = Keeper(agent, None)
    buffer = keeper.buffer("DRAM", options["total_buffer_size"], False)
    agent.transfer = lambda _: buffer.write(0, (tmp_path / "probe.data").read_bytes()) or "DONE"
    Transfers(keeper, options).on_file(tmp_path)
    (tmp_path / "probe.data").unlink()
    agent.transfer = lambda _: "DONE"
    with pytest.raises(NixlopsError, match="Consistency check failed"):
        Transfers(keeper, options).on_file(tmp_path)


def test_a_buffer_is_registered_once_and_given_back_before_another_is_made():
    agent = mock.Mock()
    keeper = Keeper(agent, None)
    first, again, other = (keeper.buffer("DRAM", size, False) for size in (4096, 4096, 8192))
    calls = [name for name, *_ in agent.method_calls]
    assert first is again is not other
    assert calls == ["register_memory", "deregister_memory", "register_memory"]


def test_fabric_memory_is_mapped_whole_and_given_back(monkeypatch):
    allocated, size = {}, 3 << 20
    monkeypatch.setattr(ctypes, "CDLL", {"libcuda.so.1": standin_cuda.driver(allocated)}.get)
    buffer = memory.GpuBuffer(Cuda(), size, fabric=True)
    assert allocated["mapping", buffer.address] == 4 << 20
    buffer.fill(1, size)
    assert buffer.holds(1, size)
    buffer.close()
    assert allocated == {}
    monkeypatch.setattr(ctypes, "CDLL", lambda _: standin_cuda.driver(allocated, has_channel=False))
    with pytest.raises(NixlopsError, match="cuMemCreate returned CUDA_ERROR_NOT_PERMITTED"):
        memory.GpuBuffer(Cuda(), size, fabric=True)


def test_gpu_buffers_against_a_stand_in_driver(monkeypatch):
    allocated, size = {}, 3 << 20
    monkeypatch.setattr(ctypes, "CDLL", {"libcuda.so.1": standin_cuda.driver(allocated)}.get)
    cuda = Cuda()
    buffer = memory.GpuBuffer(cuda, size)
    buffer.fill(1, size)
    assert buffer.holds(1, size) and not buffer.holds(2, size)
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


@pytest.mark.parametrize(
    ("uses_gpu", "runtime", "caches"),
    [
        (False, None, {"UCX_RCACHE_ENABLE": "y"}),
        (True, "libcudart.so.99", {"UCX_RCACHE_ENABLE": "n"}),
        (True, "libcudart.so.98", {"UCX_RCACHE_ENABLE": "n", "UCX_MEMTYPE_CACHE": "n"}),
        (True, None, {"UCX_RCACHE_ENABLE": "n", "UCX_MEMTYPE_CACHE": "n"}),
    ],
)
def test_ucx_caches_only_what_it_can_follow(monkeypatch, tmp_path, uses_gpu, runtime, caches):
    if runtime:
        (folder := tmp_path / "nvidia/cu99/lib").mkdir(parents=True)
        (folder / runtime).symlink_to(markupsafe._speedups.__file__)  # any library
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(os, "environ", {"UCX_RCACHE_ENABLE": "y"})
    seen = {}
    api = mock.Mock(**{"nixl_agent.side_effect": lambda *_: seen.update(os.environ) or mock.Mock()})
    api.__name__ = "nixl_cu99._api"
    monkeypatch.setitem(sys.modules, "standin._api", api)
    main.create_agent("standin", pair_plan(None)["cases"][0]["effective"], uses_gpu)
    assert seen == caches
