import secrets

import pytest
from support.cluster import INVENTORIES, KUBECONFIG, Namespace, kubectl
from support.runs import Bench, wait_until
from support.throttling_proxy import Proxy


@pytest.fixture
def namespace():
    namespace = Namespace(f"test-{secrets.token_hex(3)}")
    yield namespace
    try:
        wait_until(lambda: namespace.run_objects() == [], 30)
    finally:
        kubectl("delete", "namespace", namespace.name, "--wait=false")


@pytest.fixture
def proxy(tmp_path_factory):
    with Proxy(KUBECONFIG, tmp_path_factory.mktemp("proxy")) as proxy:
        yield proxy
        proxy.shutdown()


@pytest.fixture
def new_bench(tmp_path_factory, namespace, proxy):
    """Runs use the image that the scenario's own run has built, and go through the proxy."""

    def make(inventory=INVENTORIES):
        folder = tmp_path_factory.mktemp("user")
        own = {"nixlops_namespace": namespace.name, "nixlops_kubeconfig": proxy.kubeconfig}
        return Bench(folder, inventory, nixlops_steps="deploy", **own)

    return make


@pytest.fixture
def bench(new_bench):
    return new_bench()
