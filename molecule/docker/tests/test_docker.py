import itertools
import time

import pytest
from support import tickets
from support.containers import (
    BIG_BUFFER,
    INVENTORY,
    SCENARIO_RUN,
    TESTBED,
    TOO_LITTLE_MEMORY,
    assert_secret,
    docker,
    login,
    read,
    standin_release,
)
from support.hand_overs import assert_hands_over
from support.runs import AROUND_A_FAULT, Bench, processes_of, read_results
from testbed.engines import HOSTS, REGISTRY

import nixlops


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path, INVENTORY, nixlops_steps="deploy")
    yield bench
    assert processes_of(bench.token) == []
    for host in HOSTS:
        assert docker("ps", "--all", "--quiet", "--filter=label=nixlops.bench/run", host=host) == ""


def times_of(since, *filters):
    """Of such events on the hosts a and b."""
    asked = [f"--since={since:.6f}", f"--until={time.time():.6f}", "--format={{.TimeNano}}"]
    asked += [f"--filter={each}" for each in filters]
    return [int(at) for host in "ab" for at in docker("events", *asked, host=host).split()]


def test_every_pair_was_measured_in_the_image_that_the_run_built():
    results = read_results(SCENARIO_RUN)
    tested = {(t["initiator"], t["target"], t["op_type"]) for t in results["tests"]}
    pairs = itertools.permutations(HOSTS, 2)
    assert tested == {(*pair, op) for pair in pairs for op in ("READ", "WRITE")}
    assert results["status"] == "pass"
    assert "one machine" not in " ".join(results["coverage"])
    assert read(SCENARIO_RUN / "image/x86_64.json")["tested"]
    digest = read(SCENARIO_RUN / "image.json")["architectures"]["x86_64"].split("@")[1]
    for host in HOSTS:
        listing = ["images", "--digests", "--format={{.Digest}}", f"{REGISTRY}/nixl-probe"]
        assert docker(*listing, host=host).split() == [digest]
        assert docker("ps", "--all", "--quiet", host=host) == ""


def test_containers_stay_for_retests(bench):
    bench.fails(expected_gb_s=1000, judge_speed=True, suite=[{"start_block_size": "4MiB"}])
    assert [finding["kind"] for finding in bench.results["findings"]] == ["cluster"]
    assert [test["status"] for test in bench.results["retests"]] == ["slow"] * 3

    files = tickets.unpacked(nixlops.ticket(bench.latest, to=bench.folder))
    (bench.folder / "reproduce.py").write_text(files["reproduce.py"])

    def on_host(host, command):
        engine = f"DOCKER_HOST=unix://{TESTBED}/sockets/{host}.sock"
        return ["env", "-C", bench.folder, engine, "sh", "-c", command]

    assert tickets.reproduce(files["ticket.txt"], on_host)[0] > 0


def test_a_kv_cache_crosses_between_containers(bench):
    assert assert_hands_over(bench, "--limit=a,b", kv_prefill="a") == {("a", "b")}


def test_the_elastic_drill_runs_in_the_image(bench):
    (bench.folder / "plan.json").write_text("[[0, 1], [0, -1]]")
    bench.passes("elastic", "--limit=a", elastic_plans="plan.json", elastic_processes=2)
    assert [test["status"] for test in bench.results["tests"]] == ["pass", "skipped", "skipped"]
    assert "has no nixl_ep" in bench.told


def test_a_build_host_of_the_inventory_builds_a_nixlbench_image_that_is_then_run(bench, tmp_path):
    bench.inventory = read(INVENTORY) | {"nixl_build_hosts": {"hosts": {"c": {}}}}
    release = standin_release(tmp_path / "nixl")
    settings = {"engine": "auto", "steps": "1,3", "nixl_source": release, "build_disk": "1GB"}
    began = time.time()
    bench.passes("full", "--limit=a,b", "--forks=1", load="duplex", **settings)
    # No container waits for a pull, however long those of later batches take.
    pulls = times_of(began, "event=pull")
    containers = times_of(began, "event=create", "label=nixlops.bench/run")
    assert len(pulls) == len(containers) == 2 and max(pulls) < min(containers)
    assert (bench.results["engine"], len(bench.statuses)) == ("nixlbench", 2)
    assert [flow["status"] for flow in bench.results["load"]["duplex"]["flows"]] == ["pass"] * 2
    assert f"{REGISTRY}/nixlbench" in docker("images", host="c")
    assert f"{REGISTRY}/nixlbench" not in docker("images")


def test_a_container_killed_mid_run_is_named_and_finished_results_stay(bench):
    image = read(SCENARIO_RUN / "image.json")["architectures"]["x86_64"]
    docker("create", "--name=nixlops-bystander", image, host="b")
    playbook = bench.start("full", "-vvv", "--limit=a,b", pairs=[["a", "b"]], suite=AROUND_A_FAULT)
    bench.await_round(1)
    docker("kill", f"nixlops-{bench.token}-b", host="b")
    assert playbook.wait(300) != 0
    assert [test["status"] for test in bench.results["tests"]] == [
        "pass",
        "failed",
        "pass",
        "failed",
    ]
    [finding] = bench.results["findings"]
    assert (finding["nodes"], finding["message"]) == (
        ["b"],
        "its container ended with exit code 137",
    )
    assert_secret(bench, login()["nixlops_registry_password"])
    assert docker("rm", "nixlops-bystander", host="b")


def test_an_engine_that_runs_out_of_memory_is_named(bench):
    limits = dict.fromkeys(("mem_limit", "memswap_limit"), TOO_LITTLE_MEMORY)
    bench.fails("full", "--limit=a,b", pairs=[["a", "b"]], docker_options=limits, **BIG_BUFFER)
    assert "OOMKilled" in bench.told


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"image": f"{REGISTRY}/nixl-prob:1.5.1"}, "the registry has no image"),
        ({"image": "python:no-such-tag"}, "cannot pull the image docker.io/library/python:no-such"),
        ({"image": "python:3.12-slim"}, "has no NIXL wheel"),
        ({"image_python": "python4"}, '"python4": executable file not found'),
        ({"registry_password": "n0t-the-passw0rd"}, "refuses the login of user tester"),
        ({"docker_host": "unix:///nowhere.sock"}, "cannot reach Docker"),
    ],
    ids=["no such image", "not pulled", "no engine", "no python", "password", "no docker"],
)
def test_a_container_that_cannot_work_is_named(bench, settings, cause):
    bench.fails("full", "--limit=a,b", **settings)
    assert cause in bench.told
    assert bench.results["status"] == "error"
    assert_secret(bench, "n0t-the-passw0rd")
