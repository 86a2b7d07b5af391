import secrets

import pytest
from support.cluster import INVENTORIES, Namespace, kubectl
from support.runs import Bench, wait_until


@pytest.fixture
def namespace():
    namespace = Namespace(f"test-{secrets.token_hex(3)}")
    yield namespace
    try:
        wait_until(lambda: namespace.run_objects() == [], 30)
    finally:
        kubectl("delete", "namespace", namespace.name, "--wait=false")


@pytest.fixture
def new_bench(tmp_path_factory, namespace):
    """Runs use the image that the scenario's own run has built."""

    def make(inventory=INVENTORIES):
        folder = tmp_path_factory.mktemp("user")
        return Bench(folder, inventory, nixlops_namespace=namespace.name, nixlops_steps="deploy")

    return make


@pytest.fixture
def bench(new_bench):
    return new_bench()
