"""The verdict on logs that users already have."""

import gzip
import itertools
import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.verdict import diagnosis
from support.runs import SCHEMA
from support.stored_runs import initiator_log, target_log

import nixlops

GOOD, SLOW, TARGET = initiator_log("a", 47), initiator_log("a", 10), target_log("b")
STAMP = "2026-05-01T12:00:00.123456789Z "


@pytest.fixture
def analyze(tmp_path):
    def analyze(*logs, **settings):
        for number, log in enumerate(logs):
            (tmp_path / f"pod{number}.log").write_text(log)
        return nixlops.analyze(*sorted(tmp_path.glob("pod*")), **settings)

    return analyze


def prefixed(prefix, log):
    return [prefix + line for line in log.splitlines(True)]


def interleaved(*logs):
    return "".join(itertools.chain(*itertools.zip_longest(*logs, fillvalue="")))


@pytest.mark.parametrize(
    "prefix",
    [
        "[pod/bench-{}/main] " + STAMP,
        STAMP + "[pod/bench-{}/main] ",
        "[1,{}]<stdout>:",
        "{}: ",
        "rank-{}  | ",
        STAMP,
        "",
    ],
)
@pytest.mark.parametrize("join", [interleaved, lambda *logs: "".join(itertools.chain(*logs))])
@pytest.mark.parametrize("order", [1, -1])
def test_two_ranks_in_one_file_are_one_test(analyze, prefix, join, order):
    ranks = [prefixed(prefix.format(rank), log) for rank, log in enumerate([SLOW, TARGET])]
    [test] = analyze(join(*ranks[::order]), expected_gb_s=50).tests
    assert (test.status, test.initiator, test.target, len(test.rows)) == ("slow", "a", "b", 2)


def test_several_runs_of_two_pods_keep_their_own_failures(analyze):
    bad_data = target_log("b", "Consistency check failed for iov 0:0")
    ranks = prefixed("[pod/x/c] ", GOOD * 3) + prefixed("[pod/y/c] ", TARGET + bad_data + TARGET)
    assert [test.status for test in analyze("".join(ranks)).tests] == ["pass", "failed", "pass"]


@pytest.mark.parametrize("before", ["", GOOD], ids=["alone", "after a whole run"])
def test_a_log_that_is_cut_anywhere_is_no_pass(analyze, before):
    whole = len(GOOD.rstrip())
    cuts = [*range(len("Connecting to ETCD"), whole, 37), *range(whole - 20, whole)]
    assert [cut for cut in cuts if analyze(before + GOOD[:cut]).passed] == []
    assert analyze(before + GOOD[:whole]).passed


@pytest.mark.parametrize("other", ["", "sh: nixlbench: not found\n", GOOD[:150], GOOD[:60]])
@pytest.mark.parametrize("good", [1, 2])
def test_a_log_without_a_result_fails_beside_good_ones(analyze, other, good):
    assert analyze(*[GOOD] * good, other).status == "fail"


def test_a_bare_table_that_ends_in_a_row_is_no_pass(analyze):
    assert analyze(GOOD[GOOD.index("Block Size (B)") : -60]).status == "fail"


@pytest.mark.parametrize("layout", ["{0}-{1}/{2}.log", "{0}-{1}-{2}.log"])
def test_logs_of_all_pairs_name_the_node(tmp_path, layout):
    for a, b in itertools.permutations("wxyz", 2):
        logs = {"initiator": initiator_log(a, 9 if b == "y" else 47, op_type="READ")}
        for role, log in (logs | {"target": target_log(b)}).items():
            path = tmp_path / layout.format(a, b, role)
            path.parent.mkdir(exist_ok=True)
            path.write_text(log)
    (tmp_path / "README").write_text("Logs of Monday.\n")
    results = nixlops.analyze(tmp_path)
    [finding] = results.findings
    assert (finding.kind, finding.nodes, finding.side) == ("node", ["y"], "send")
    assert "not retested" in finding.message and "README" in results.coverage[0]


def test_a_target_is_not_guessed(analyze):
    results = analyze(GOOD, initiator_log("c", 47), TARGET, target_log("d"))
    assert [test.target for test in results.tests] == [None, None]


@pytest.mark.parametrize("encode", [str.encode, lambda s: gzip.compress(s.encode("utf-16"))])
def test_standard_input(encode):
    command = [Path(sys.executable).with_name("nixlops"), "analyze", "-", "--json"]
    done = subprocess.run([*command, "--expected-gb-s=50"], input=encode(SLOW), capture_output=True)
    document = json.loads(done.stdout)
    jsonschema.validate(document, SCHEMA)
    assert (done.returncode, document["tests"][0]["status"]) == (1, "slow")


def test_a_rate_that_nothing_can_be_held_against_is_no_pass(analyze):
    small = initiator_log("a", 0.3, start_block_size=4096, max_block_size=8192)
    assert analyze(small).status == "pass"
    assert analyze(small, expected_gb_s=50).status == "error"
    assert analyze(small, expected_gb_s=0.3, judge_block_size="4KiB").status == "pass"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"expected_gb_s": "400Gb/s"}, "such as 50 for a link of 400"),
        ({"expected_gb_s": "nan"}, "gigabytes a second"),
        ({"expected_gb_s": 0}, "gigabytes a second"),
        ({"pass_percent": 0.9}, "a percentage from 2 to 100"),
        ({"pass_percent": "70%"}, r"slow_percent \(80\) is above"),
        ({"pass_precent": 70}, "did you mean pass_percent"),
        ({"baseline": "nowhere"}, "the baseline nowhere does not exist"),
    ],
)
def test_bad_settings_are_refused(analyze, settings, message):
    with pytest.raises(nixlops.NixlopsError, match=message):
        analyze(GOOD, **settings)


def test_the_root_cause_comes_before_its_consequence_on_the_other_rank(analyze):
    waited = GOOD[: GOOD.index("NIXLBench")] + "Error in barrier wait\nFailed to synchronize\n"
    memlock = (
        "UCX  ERROR ibv_reg_mr failed. Please set max locked memory (ulimit -l) to 'unlimited'"
    )
    results = analyze(waited, target_log("b", memlock))
    assert results.tests[0].reasons[0] == f"pod1.log: {memlock}"
    [finding] = [finding for finding in results.findings if finding.kind == "diagnosis"]
    assert finding.nodes == ["b"] and "ulimit -l" in finding.next_step


def test_harmless_warnings_stay_harmless(analyze):
    noise = [
        "WARNING: Adjusting num_iter to 1008 to allow equal distribution to 1 threads",
        "UCX  WARN  invalid configuration: RC_GDA_NUM_CHANNELS=4",
        "NOTE: Mellanox network driver detected, but NVIDIA peer memory driver not",
    ]
    at_exit = (
        "UCX  ERROR cuDevicePrimaryCtxGetState(cuda_device, &flags, &active) failed: "
        "unrecognized error code 4"
    )
    results = analyze("\n".join([*noise, GOOD, at_exit]))
    [test] = results.tests
    assert (test.status, test.reasons, results.findings, len(test.signatures)) == (
        "pass",
        [],
        [],
        4,
    )


SIGNED = {
    "wrong-data": "Consistency check failed for iov 3:0",
    "ucx-without-cuda": "8 NVIDIA GPU(s) were detected, but UCX CUDA support was not found!",
    "engine-without-cuda": "VRAM not supported without CUDA, ROCm or Neuron",
    "plugin-missing": "getPluginParams: backend 'UCX' not found",
    "library-missing": "nixlbench: error while loading shared libraries: libgflags.so.2.2",
    "runtime-missing": "Invalid runtime: ETCD",
    "bad-flag": "Invalid segment type: dram",
    "device-missing": "UCX  WARN  network device 'mxl5_0' is not available, please use one of",
    "efa-registration": "fi_mr_reg failed on rail 2: Bad address",
    "bonded-gpunetio": "failed to extract sockaddr_in",
    "stale-cdi": "error: cannot stat `/lib64/libEGL_nvidia.so.550.54.14`: No such file",
    "driver-mismatch": "nvml error: driver/library version mismatch",
    "stale-etcd": "Rank 2 is greater than or equal to global size 2",
    "etcd-unreachable": "Failed to acquire lock: connections to all backends failing",
    "asio-order": "  what():  ASIO Connection failed: Connection refused",
    "peer-ended": "NixlopsError: the peer closed the connection",
    "peer-silent": "  what():  ASIO Receive timeout",
}


@pytest.mark.parametrize("name", SIGNED)
def test_a_known_failure_gets_its_cause_and_fix(analyze, name):
    entry = diagnosis.signatures()[name]
    [finding] = analyze(SIGNED[name]).findings
    assert finding.message.startswith(entry.cause) and finding.next_step == entry.fix
