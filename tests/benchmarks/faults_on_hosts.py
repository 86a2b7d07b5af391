"""Every fault under the launcher `host`."""

import sys

from faults import campaign
from faults.on_hosts import NODES, Hosts
from testbed import ssh_hosts

LANES = 4


def main():
    trials = campaign.choose(Hosts.name)
    lifetime = ssh_hosts.LIFETIME + 60 * len(trials)
    with ssh_hosts.running(NODES * LANES, lifetime=lifetime) as (testbed, _):
        return campaign.inject([Hosts(testbed, lane) for lane in range(LANES)], trials) > 0


if __name__ == "__main__":
    sys.exit(main())
