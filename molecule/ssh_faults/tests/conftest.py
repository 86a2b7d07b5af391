from support.ssh_fixtures import bench, hosts, hosts_are_left_clean, inventory  # noqa: F401
