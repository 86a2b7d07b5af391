"""The launcher `slurm` with 512 simulated nodes. The relay's CPU time counts too."""

import contextlib
import sys

from support import standin_slurm

from . import many_nodes

IDLE_SECONDS = 15  # less than it takes to judge them
MOST_SRUNS = 65  # with etcd's


@contextlib.contextmanager
def cluster(bench, nodes):
    bench.variables["nixlops_slurm_idle_timeout"] = IDLE_SECONDS
    with standin_slurm.cluster(bench, nodes) as login:
        bench.cpu_elsewhere = login.cpu_seconds
        yield
    print(f"At most {login.most_sruns()} sruns on one host", flush=True)
    assert login.most_sruns() <= MOST_SRUNS
    assert not (login.folder / "job").exists()


if __name__ == "__main__":
    sys.exit(many_nodes.main("slurm", cluster))
