"""The whole of full.yml on four rails at once, against the same on one."""

import sys
import time

from support.runs import NIXLBENCH, Bench
from testbed import ssh_hosts
from testbed.shaping import LINK_GB_S

from .figures import Figures

HOSTS, RAILS = 2, 4


def seconds(testbed, inventory, rails, **settings):
    """With the hosts' own suite: READ and WRITE, each for three seconds on the wire."""
    bench, started = Bench(testbed, inventory), time.perf_counter()
    bench.passes(rails=[f"eth{rail}" for rail in range(rails)], **settings)
    spent, tests = time.perf_counter() - started, bench.results["tests"]
    assert [test["rails_at_once"] for test in tests] == [rails] * 2 * HOSTS * (HOSTS - 1) * rails
    shares = [test["speed"]["gb_s"] / LINK_GB_S for test in tests]
    print(f"  {rails} rail(s): {spent:.1f} s; {min(shares):.1%} to {max(shares):.1%} of the link")
    return spent


def main():
    figures, engines = Figures(), {"probe": {}}
    if figures.has_nixlbench("rails at once with nixlbench"):
        engines["nixlbench"] = {"nixlbench_path": NIXLBENCH}
    with ssh_hosts.running(HOSTS, RAILS) as (testbed, inventory):
        for engine, settings in engines.items():
            one, many = (
                seconds(testbed, inventory, n, engine=engine, **settings) for n in (1, RAILS)
            )
            figures.at_most(f"{engine}, {RAILS} rails against one", many / one, 1.5)
    return figures.missed


if __name__ == "__main__":
    sys.exit(main())
