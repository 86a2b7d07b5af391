"""The margins are so wide that a busy machine changes no outcome.

A healthy link has eight times the expected rate, and its shaping holds a slow one to half of it.
`make bench-on_links` judges smaller faults, by the default thresholds.
"""

import os
from pathlib import Path

import pytest
from support.runs import ENGINE, NIXLBENCH, Bench
from testbed.shaping import LINK_GB_S, Links

TESTBED = Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"], "testbed")


@pytest.fixture
def links():
    shaped = Links(TESTBED, slow_mbit=12)
    yield shaped
    shaped.repair()


@pytest.fixture
def bench(tmp_path):
    return Bench(
        tmp_path,
        TESTBED / "hosts.yml",
        nixlops_engine=ENGINE,
        nixlops_nixlbench_path=NIXLBENCH,
        nixlops_options={"max_block_size": "1MiB", "num_iter": 3, "warmup_iter": 1},
        nixlops_expected_gb_s=LINK_GB_S / 8,
        nixlops_ceiling_percent=100_000,
        nixlops_judge_fleet=False,
    )
