from collections import ChainMap

import pytest
from support import standin_nixlbench
from support.in_process import InProcess
from support.runs import SMALL, Bench, processes_of, read_token


@pytest.fixture
def work_dir(tmp_path):
    """Stands for the node's /tmp. Whatever happens in a test, nothing may stay in it or run on."""
    folder = tmp_path / "work dir"
    folder.mkdir()
    yield folder
    assert list(folder.iterdir()) == []
    for run in tmp_path.glob("results/*/run.json"):
        assert processes_of(read_token(run.parent)) == []


@pytest.fixture
def bench(tmp_path, work_dir):
    return Bench(tmp_path, nixlops_work_dir=work_dir, nixlops_options=SMALL, nixlops_engine="probe")


@pytest.fixture
def standin(bench, tmp_path):
    binary = standin_nixlbench.install(tmp_path)
    bench.variables.update(nixlops_engine="auto", nixlops_nixlbench_path=binary)
    return bench


@pytest.fixture
def direct(bench):
    """Real workers on this machine, without the cost of Ansible. It shares `bench`'s variables."""
    hosts = {name: {"nixlops_env": {"UCX_NET_DEVICES": "lo"}} for name in "ab"}
    direct = InProcess(bench.folder, hosts)
    direct.variables = ChainMap(bench.variables, direct.variables)
    return direct
