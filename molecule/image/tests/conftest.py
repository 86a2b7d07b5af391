from pathlib import Path

import pytest
from support.containers import INVENTORY, docker
from support.runs import Bench


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path, INVENTORY, nixlops_cache_dir=tmp_path / "cache")
    yield bench
    assert docker("ps", "--all", "--quiet") == ""
    assert "nixlops-" not in docker("images", "--format={{.Repository}}")
    assert list(Path("/tmp").glob(f"nixlops-{bench.token}*")) == []
