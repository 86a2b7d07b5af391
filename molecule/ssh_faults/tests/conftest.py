import pytest
from support.ssh_fixtures import bench, hosts, hosts_are_left_clean, inventory  # noqa: F401


@pytest.fixture(autouse=True)
def no_speed_is_judged(request):
    """Other scenarios run beside this one."""
    request.getfixturevalue("bench").variables["nixlops_judge_speed"] = False
