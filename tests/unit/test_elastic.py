"""Plan files, and the judge on logs of NIXL's own elastic test, which a stand-in prints."""

import json
import subprocess
import sys

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.plugin_utils.kube.demand import Demand
from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers.registry import TRAITS
from ansible_collections.nixlops.bench.plugins.plugin_utils.results import elastic_trace as trace
from ansible_collections.nixlops.bench.plugins.plugin_utils.results.elastic_judge import Judge
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings import plan_file
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.groups import Settings
from ansible_collections.nixlops.bench.plugins.plugin_utils.workers import bundle
from hypothesis import given
from hypothesis import strategies as st
from support import standin_elastic

PLAN = [[0, 1], [0, 1, 2, 3], [0, -1, 2, 3], [0, 3]]


def elastic(**given):
    variables = {f"nixlops_{name}": value for name, value in given.items()}
    return Settings({"_nixlops_elastic": True, **variables}, TRAITS)


def faults(lines, phases=PLAN):
    return Judge(phases, trace.read(lines)).faults()


def printed(fault=("none",), phases=PLAN):
    output, errors = standin_elastic.log(phases, fault)
    return output + errors


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[0, 1], [-0, 1]]", "kills rank 0"),
        ("[[0, 1],", "not valid JSON"),
        ("", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "a JSON list of phases"),
        ('{"phases": [[0]]}', "a JSON list of phases"),
        ("[0, 1]", "phase 0 is not a list"),
        ('[[0], ["1"]]', 'phase 1 holds "1", which is no rank'),
        ("[[0, 1.0]]", "holds 1.0"),
        ("[[0, true]]", "holds true"),
        ("[[0], []]", "phase 1 has no rank"),
        ("[[0, 1], [0, 1, -1]]", "lists rank 1 twice"),
        ("[[0, -1]]", "phase 0 kills rank 1, which has not joined"),
        ("[[0, 1], [0, -1], [0, -1]]", "phase 2 kills rank 1, which has not joined"),
        ("[[1], [0, -1]]", "keeps no rank that could see the kill"),
        (f"[[0, {'9' * 5000}]]", "a rank above 63"),
        ("[[0, 4]]", r"needs 5 processes \(one for each of ranks 0 to 4\)"),
        ("[[0, 3], [0], [0, 3]]", "and 1 for the ranks that return"),
    ],
    ids=lambda value: value[:24],
)
def test_a_plan_that_could_not_pass_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "plan.json").write_text(text)
    with pytest.raises(NixlopsError, match=f"plan.json: .*{cause}"):
        plan_file.load(str(tmp_path / "plan.json"), 4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_plan_is_read_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "my plan.json"
    path.write_text(json.dumps(PLAN, indent="\t").replace("\n", "\r\n"), encoding)
    assert list(elastic(elastic_plans=str(path)).elastic["plans"].values()) == [PLAN]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"elastic_plans": "no_expansoin"}, "did you mean no_expansion"),
        ({"elastic_plans": "[[0, 1]]"}, "takes plan files"),
        ({"elastic_processes": "3"}, "needs 4 processes"),
        ({"elastic_tests": "drill", "elastic_require_ep": "yes"}, "holds only the drill"),
        ({"elastic_options": {"num_processes": 8}}, "must set itself"),
        ({"elastic_options": {"etcd-server": "http://me:secret@etcd"}}, "holds a login"),
    ],
)
def test_bad_variables_are_refused(variables, cause):
    with pytest.raises(NixlopsError, match=cause):
        elastic(**variables).check("elastic")


def test_a_pod_claims_every_gpu_only_for_nixl_ep():
    def claimed(**variables):
        pod = Demand(elastic(**variables))
        return pod.resources(None, False, pod.all_devices({"nvidia.com/gpu": "8"}, []))["limits"]

    assert (claimed()["nvidia.com/gpu"], claimed()["memory"]) == ("8", "10240Mi")
    assert claimed(elastic_tests="drill")["nvidia.com/gpu"] == "1"


@st.composite
def plans(draw):
    phases, alive = [], set()
    for _ in range(draw(st.integers(1, 5))):
        ranks = draw(st.sets(st.integers(1, 5)))
        killed = draw(st.sets(st.sampled_from(sorted(alive)))) - ranks if alive else set()
        phases.append([0, *ranks, *(-rank for rank in killed)])
        alive = ranks
    return phases


@given(plans())
def test_any_plan_that_is_carried_out_passes_and_none_does_without_a_line_that_counts(phases):
    assert plan_file.parse(json.dumps(phases)) == phases
    lines = printed(phases=phases)
    assert faults(lines, phases) == []
    assert faults(["".join(lines)], phases) == []  # processes print into each other's lines
    for place, line in enumerate(lines):
        if any(word in line for word in ("end phase", "done", "SIGTERM", "detected")):
            assert faults(lines[:place] + lines[place + 1 :], phases), line


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("crash 3 1", ["rank 3 died in phase 1 (SIGSEGV), which the plan does not mark"]),
        (
            "sigterm 3 3",  # which NIXL's own test would let pass
            [
                "rank 3 died in phase 3, which the plan does not mark",
                "2 process(es) ended by SIGTERM, and the plan kills 1",
            ],
        ),
        (
            "crash 1 2",
            [
                "rank 1 died in phase 2 (SIGSEGV), not by the planned SIGTERM",
                "0 process(es) ended by SIGTERM, and the plan kills 1",
            ],
        ),
        (
            "spare 1 2",
            [
                "rank 1 was to be killed in phase 2, and was not",
                "0 process(es) ended by SIGTERM, and the plan kills 1",
            ],
        ),
    ],
)
def test_only_marked_ranks_may_die_and_they_must(fault, expected):
    assert faults(printed(fault.split())) == expected


def test_a_marked_rank_may_die_only_in_its_phase():
    assert faults(printed(["sigterm", 1, 1]))[0].startswith("rank 1 died in phase 1, which")


def test_an_empty_log_passes_no_plan():
    assert faults([], [[0]]) == ["rank 0 never began phase 0"]


@pytest.fixture
def run_ep(tmp_path):
    def run(flags=standin_elastic.CURRENT, **changes):
        request = {"kind": "rdma", "phases": PLAN, "processes": 4, "gpus": 4, "has_ports": True}
        request |= {"script": str(script), "options": {}, **changes}
        env = {"PYTHONPATH": str(packages), "STANDIN_FLAGS": flags}
        command = [sys.executable, "worker.zip", "ep", json.dumps(request)]
        output = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        return trace.read(output.stdout.splitlines())

    script, packages = standin_elastic.install(tmp_path)
    (tmp_path / "worker.zip").write_bytes(bundle.build())
    return run


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (standin_elastic.CURRENT, "--timeout-ms=10000 --validate-phase-failures"),
        ("--disable-ll-nvlink --validate-plan", "--validate-plan"),
        ("--disable-ll-nvlink", ""),
    ],
)
def test_each_version_gets_the_flags_that_it_has(run_ep, flags, expected):
    seen = run_ep(flags)
    assert seen.command[6:] == [*expected.split(), "--disable-ll-nvlink", "--num-processes=4"]
    assert seen.validates == ("validate" in flags)
    assert Judge(PLAN, seen).faults() == []


def test_a_version_that_needs_an_etcd_is_not_left_to_find_one(run_ep):
    flags = "--nvlink-backend= --etcd-server="
    assert "needs an etcd" in run_ep(flags).errors[0]
    assert "--nvlink-backend=none" in run_ep(flags, options={"etcd-server": "unused"}).command


def test_a_rank_that_returns_gets_a_spare_process(run_ep):
    phases = [[0, 1, 2], [0, -1], [0, 1]]
    seen = run_ep(phases=phases)
    assert seen.command[-1] == "--num-processes=3"
    assert Judge(phases, seen).faults() == []


def test_too_few_gpus_keep_the_test_from_running(run_ep):
    assert run_ep(gpus=2).lack == ("ep", "it needs 4 GPU(s), and the worker has 2")
