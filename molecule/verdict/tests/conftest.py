import os
from pathlib import Path

import pytest
import yaml
from support.runs import ENGINE, NIXLBENCH, Bench
from testbed.shaping import LINK_GB_S, Links

TESTBED = Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"], "testbed")


@pytest.fixture
def links():
    shaped = Links(TESTBED)
    yield shaped
    shaped.repair()


@pytest.fixture
def bench(tmp_path):
    """A third of a second on the wire for each test."""
    inventory = yaml.safe_load((TESTBED / "hosts.yml").read_text())
    inventory["nixl_nodes"]["vars"]["ansible_pipelining"] = True
    return Bench(
        tmp_path,
        inventory,
        nixlops_engine=ENGINE,
        nixlops_nixlbench_path=NIXLBENCH,
        nixlops_options={"max_block_size": "2MiB", "num_iter": 4, "warmup_iter": 1},
        nixlops_expected_gb_s=LINK_GB_S,
    )
