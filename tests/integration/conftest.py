import pytest
from support import standin_nixlbench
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
