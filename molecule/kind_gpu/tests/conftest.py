import pytest
from support.containers import INVENTORY, TESTBED
from support.runs import ROOT, Bench
from testbed import gpu_machine


@pytest.fixture
def bench(tmp_path):
    yield Bench(tmp_path, [ROOT / "inventories/kind_gpu", INVENTORY])
    gpu_machine.set_gpus(TESTBED, gpu_machine.GPUS)
