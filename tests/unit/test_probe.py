import ctypes
import json
import os
import subprocess
import sys
from unittest import mock

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.probe import install, memory
from ansible_collections.nixlops.bench.plugins.module_utils.probe.transfer import Transfers
from support.plans import pair_plan

from nixlops import NixlopsError

# A stand-in driver over host memory, with the signatures of cuda.h.
LIBCUDA = """
#include <stdlib.h>
#include <string.h>
typedef unsigned long long ptr;
int cuInit(unsigned flags) { return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = malloc(1); return 0; }
int cuCtxSetCurrent(void *context) { return context ? 0 : 1; }
int cuCtxSynchronize(void) { return 0; }
int cuMemAlloc_v2(ptr *p, size_t n) { return n >> 32 ? 2 : (*p = (ptr)calloc(n, 1), 0); }
int cuMemFree_v2(ptr p) { free((void *)p); return 0; }
int cuMemcpyHtoD_v2(ptr to, void *from, size_t n) { memcpy((void *)to, from, n); return 0; }
int cuMemcpyDtoH_v2(void *to, ptr from, size_t n) { memcpy(to, (void *)from, n); return 0; }
int cuGetErrorName(int code, const char **name) { *name = "CUDA_ERROR_OUT_OF_MEMORY"; return 0; }
"""
ON_GPU = f"""
from {memory.__name__} import *
cuda = Cuda()
buffer = GpuBuffer(cuda, 3 << 20)
fill(buffer, 1, 3 << 20)
print(holds(buffer, 1, 3 << 20), holds(buffer, 2, 3 << 20))
buffer.close()
GpuBuffer(cuda, 1 << 40)
"""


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


def test_gpu_buffers_against_a_stand_in_driver(tmp_path):
    (tmp_path / "cuda.c").write_text(LIBCUDA)
    cc = [sys.executable, "-m", "ziglang", "cc"]
    subprocess.run([*cc, "-shared", "cuda.c", "-o", "libcuda.so.1"], cwd=tmp_path, check=True)
    env = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}
    ran = subprocess.run([sys.executable, "-c", ON_GPU], env=env, capture_output=True, text=True)
    assert ran.stdout == "True False\n"
    assert "cuMemAlloc_v2 returned CUDA_ERROR_OUT_OF_MEMORY (2)" in ran.stderr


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
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{json.dumps([[3, minor], installed])}'\n")
        (tmp_path / name).chmod(0o755)

    stand_in("python", own, wheels)
    if other:
        stand_in(f"python3.{other}", other, {})
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    found = install.find_interpreter(None, {"PATH": str(tmp_path)})
    assert found["python"] == (chosen and str(tmp_path / chosen))
    assert bool(found["error"]) is (chosen is None)
