"""Every fault under the launcher `kubernetes`."""

import os
import sys
import tempfile
from pathlib import Path

from faults import campaign
from testbed import engines


def main():
    trials = campaign.choose("kubernetes")
    if "NIXLOPS_TESTBED" not in os.environ:
        return engines.run_inside("kubernetes", __spec__.name, *sys.argv[1:])
    from faults.on_kubernetes import Cluster
    from support.cluster import Namespace, make_cluster

    with tempfile.TemporaryDirectory() as folder:
        make_cluster(Path(folder))
    # One trial at a time, since preflight refuses nodes on which another run is going on.
    return campaign.inject([Cluster(Namespace("faults"))], trials) > 0


if __name__ == "__main__":
    sys.exit(main())
