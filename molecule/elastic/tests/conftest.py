import pytest
from support.runs import Bench, processes_of, read_token


@pytest.fixture
def bench(tmp_path):
    """On this machine, over loopback. Whatever happens in a test, nothing may stay or run on."""
    work_dir = tmp_path / "work"
    work_dir.mkdir()
    yield Bench(tmp_path, nixlops_work_dir=work_dir)
    assert list(work_dir.iterdir()) == []
    for run in tmp_path.glob("results/*/run.json"):
        assert processes_of(read_token(run.parent)) == []
