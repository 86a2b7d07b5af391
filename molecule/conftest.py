import os
from pathlib import Path

import pytest
from support.runs import read_results, read_token


@pytest.fixture
def run_folder():
    """The run that the scenario's side effect made."""
    return Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"], "results/molecule")


@pytest.fixture
def results(run_folder):
    return read_results(run_folder)


@pytest.fixture
def token(run_folder):
    return read_token(run_folder)
