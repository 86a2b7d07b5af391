"""What only a real GPU can show."""

import random
import shutil

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.probe import memory
from ansible_collections.nixlops.bench.plugins.module_utils.probe.cuda import Cuda
from ansible_collections.nixlops.bench.plugins.module_utils.probe.pattern import PERIOD, Span

pytestmark = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="this machine has no GPU")
SIZE = (4 << 30) + 12345  # past what 32 bits count


@pytest.fixture(scope="module")
def buffer():
    buffer = memory.GpuBuffer(Cuda(), SIZE)
    buffer.fill(7, SIZE)
    yield buffer
    buffer.close()


def test_the_gpu_compares_by_itself(buffer, monkeypatch):
    monkeypatch.setattr(buffer, "read", lambda *_: pytest.fail("the data came to the host"))
    assert buffer.holds(7, SIZE) and not buffer.holds(8, SIZE)


def test_the_gpu_finds_one_wrong_bit_wherever_it_is(buffer):
    edges = [0, 1023, 1024, PERIOD - 1, PERIOD, 2**32 - 1, 2**32, SIZE - 1]
    halves = [Span(0, 2**31), Span(2**31, SIZE - 2**31, 2**31)]
    for offset in edges + random.Random(0).sample(range(SIZE), 24):
        right = buffer.read(offset, 1)
        buffer.write(offset, bytes([right[0] ^ 1 << offset % 8]))
        assert buffer.first_wrong(7, halves) == int(offset >= 2**31)
        buffer.write(offset, right)
    assert buffer.first_wrong(7, halves) is None


def test_one_probe_goes_back_and_forth_between_gpu_and_host_memory(bench):
    """UCX must forget each buffer that is freed, since the next may get its address."""
    kinds = [("VRAM", "VRAM"), ("VRAM", "DRAM"), ("DRAM", "VRAM")]
    suite = [
        {"op_type": op, "initiator_seg_type": ours, "target_seg_type": theirs}
        for op in ("READ", "WRITE")
        for ours, theirs in kinds
    ]
    bench.passes(gpus="auto", suite=suite, options={"start_block_size": "4MiB", "num_iter": 4})
    assert [test["status"] for test in bench.results["tests"]] == ["pass"] * 6
