import pytest
from support.containers import INVENTORY, TESTBED, read
from support.runs import ROOT, Bench


@pytest.fixture
def bench(tmp_path):
    """With the images that the scenario has built."""
    image = read(TESTBED / "results/fake-gpu/latest/image.json")["reference"]
    inventories = [ROOT / "inventories/fake_gpu", INVENTORY]
    return Bench(tmp_path, inventories, nixlops_gpus="auto", nixlops_fake_gpu_image=image)
