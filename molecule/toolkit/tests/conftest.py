import pytest
from support.gpu_hosts import GpuHost, inventory
from support.runs import Bench


@pytest.fixture
def configured():
    """As the scenario's converge has left it."""
    return GpuHost("a")


@pytest.fixture
def fresh():
    """Without the toolkit, before and after a test."""
    host = GpuHost("b")
    host.remember_stock()
    yield host
    host.reset()


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, inventory("b"), nixlops_gpus="auto", nixlops_toolkit_manage=True)
