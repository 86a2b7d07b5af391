"""On the kind testbed: a run against plain kubectl, and how soon each fault is named."""

import os
import statistics
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

from testbed import engines

REPEATS = 3
MAX_RATIO = 3
MAX_SECONDS = 30
QUICK = {"options": {}}  # suite quick as it comes


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def ratio(bench, namespace):
    def with_controller():
        bench.passes("deploy", **QUICK)
        bench.passes("collect")

    def with_kubectl():
        namespace.kubectl("apply", "--filename", file)
        namespace.kubectl("wait", "--for=condition=Complete", "jobs", "--all", "--timeout=600s")

    timings = []
    for _ in range(REPEATS):
        bench.passes(steps="render", **QUICK)
        file = bench.latest.resolve() / "manifests/nixlbench-x86_64.yaml"
        plain = seconds(with_kubectl)
        namespace.kubectl("delete", "--filename", file, "--cascade=foreground")
        timings.append((plain, seconds(with_controller)))
        bench.passes("cleanup")
    plain, ours = map(statistics.median, zip(*timings, strict=True))
    print(f"kubectl apply and wait {plain:.1f} s, deploy and collect {ours:.1f} s")
    print(f"ratio {ours / plain:.2f} (at most {MAX_RATIO})")
    return ours / plain


def fault_delays(bench, namespace):
    """Seconds from when the cluster knew until the cause was shown, and until the run ended."""
    from support.cluster import NODES, fault_settings
    from support.containers import BIG_BUFFER, TOO_LITTLE_MEMORY, read
    from support.runs import AROUND_A_FAULT, wait_until

    def first_event(reasons):
        events = read(bench.latest / "events.json")
        times = (e["first"] for e in events if e["reason"] in reasons)
        return datetime.fromisoformat(min(times)).timestamp()

    def delays(playbook, cause, known):
        wait_until(lambda: cause in " ".join(bench.output.split()), 300)
        shown = time.time()
        assert playbook.wait(300) != 0
        return shown - known(), time.time() - known()

    for name, (settings, cause) in fault_settings(namespace, engines.REGISTRY).items():
        known = ("Failed", "FailedScheduling")
        yield name, delays(bench.start(**settings), cause, lambda: first_event(known))  # noqa: B023

    # The kill comes after the plan is handed over, so this figure is an upper bound.
    playbook = bench.start(
        pairs=[NODES[:2]], pod_resources={"memory": TOO_LITTLE_MEMORY}, **BIG_BUFFER
    )
    wait_until(lambda: "Start the workers" in bench.output, 300)
    handed = time.time()
    yield "OOM kill", delays(playbook, "OOMKilled", lambda: handed)

    playbook = bench.start(pairs=[NODES[:2]], suite=AROUND_A_FAULT)
    bench.await_round(1)
    pod, deleted = namespace.pod_on(NODES[1]), time.time()
    namespace.kubectl("delete", "pod", pod, "--wait=false")
    yield "pod deleted", delays(playbook, "was deleted", lambda: deleted)


def inside(folder):
    from support.cluster import Namespace, make_cluster

    bench = make_cluster(folder)
    namespace = Namespace("bench")
    bench.variables["nixlops_namespace"] = namespace.name
    too_slow = ratio(bench, namespace) > MAX_RATIO
    bench.variables["nixlops_steps"] = "deploy"
    for name, (shown, ended) in fault_delays(bench, namespace):
        print(
            f"{name}: named after {shown:.1f} s, ended after {ended:.1f} s (at most {MAX_SECONDS})"
        )
        too_slow |= ended > MAX_SECONDS
    return too_slow


def main():
    if "NIXLOPS_TESTBED" in os.environ:
        with tempfile.TemporaryDirectory() as folder:
            sys.exit(inside(Path(folder)))
    sys.exit(engines.run_inside("kubernetes", __spec__.name))


if __name__ == "__main__":
    main()
