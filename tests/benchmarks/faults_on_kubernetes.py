"""Every fault once under the launcher `kubernetes`."""

import os
import sys
import tempfile
from pathlib import Path

from faults import campaign
from testbed import engines

LANES = 2


def main():
    names, seed = campaign.choose("kubernetes")
    if "NIXLOPS_TESTBED" not in os.environ:
        return engines.run_inside("kubernetes", __spec__.name, *sys.argv[1:])
    from faults.on_kubernetes import Cluster
    from support.cluster import Namespace, make_cluster

    with tempfile.TemporaryDirectory() as folder:
        make_cluster(Path(folder))
    sites = [Cluster(Namespace(f"lane-{lane}")) for lane in range(LANES)]
    partitions = [name for name in names if "partitioned" in name]  # they would hit every lane
    others = [name for name in names if name not in partitions]
    return campaign.inject(sites, others, seed) + campaign.inject(sites[:1], partitions, seed) > 0


if __name__ == "__main__":
    sys.exit(main())
