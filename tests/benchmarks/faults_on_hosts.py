"""Every fault once under the launcher `host`."""

import sys

from faults import campaign
from faults.on_hosts import Hosts
from testbed import ssh_hosts

LANES = 3


def main():
    names, seed = campaign.choose(Hosts.name)
    with ssh_hosts.running(3 * LANES) as (testbed, _):
        return campaign.inject([Hosts(testbed, lane) for lane in range(LANES)], names, seed) > 0


if __name__ == "__main__":
    sys.exit(main())
