import pytest
from testbed import ssh_hosts
from testbed.shaping import Links


@pytest.fixture(scope="module")
def testbed():
    with ssh_hosts.running(6) as (folder, _):
        yield folder


@pytest.fixture
def links(testbed):
    shaped = Links(testbed)
    yield shaped
    shaped.repair()
