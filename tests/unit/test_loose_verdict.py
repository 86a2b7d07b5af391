"""The verdict on logs that users already have."""

import bz2
import gzip
import itertools
import json
import lzma
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.results import diagnosis
from support.runs import SCHEMA
from support.stored_runs import initiator_log, target_log

import nixlops
from nixlops.cli import main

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


def test_without_a_rate_the_headline_says_that_speed_is_not_judged(tmp_path, capsys):
    (tmp_path / "a.log").write_text(SLOW)
    assert main(["analyze", str(tmp_path)]) == 0
    assert capsys.readouterr().out.splitlines()[-1] == "PASS: 1 pass; speed not judged"
    assert main(["analyze", str(tmp_path), "--expected-gb-s=10"]) == 0
    assert capsys.readouterr().out.splitlines()[-1] == "PASS: 1 pass"


@pytest.mark.parametrize("nic", ["all", "mlx5_{}"])
def test_one_slow_log_of_eight_fails(analyze, nic):
    logs = (initiator_log("a", 4.7 if n == 5 else 47, device_list=nic.format(n)) for n in range(8))
    results = analyze(*logs)
    assert (results.status, [t.status for t in results.tests].index("slow")) == ("fail", 5)


def test_a_log_that_moved_nothing_fails(analyze):
    [test] = analyze(GOOD.replace("47.000000", "0.000000")).tests
    assert test.status == "failed" and "no valid measurement" in test.reasons[0]


WHOLE = prefixed("[pod/a/c] ", GOOD) + prefixed("[pod/b/c] ", TARGET)
CANCELLED = "slurmstepd: error: *** STEP 7.1 ON a CANCELLED AT 2026-05-01 DUE TO TIME LIMIT ***\n"
BESIDE_A_GOOD_TEST = {
    "a lone target elsewhere": {"1/i.log": GOOD, "1/t.log": TARGET, "2/t.log": TARGET},
    "the same, and no other target": {"1/i.log": GOOD, "2/t.log": TARGET},
    "a second target": {"i.log": GOOD, "t.log": TARGET, "u.log": target_log("c")},
    "a pod without nixlbench": {"k.log": [*WHOLE, "[pod/c/c] sh: 1: nixlbench: not found\n"]},
    "a pod that says nothing of use": {"k.log": [*WHOLE, "[pod/c/c] waiting\n"]},
    "a time limit": {"slurm-7.out": [*prefixed("0: ", GOOD), *prefixed("1: ", TARGET), CANCELLED]},
    "a time limit, without labels": {"slurm-7.out": GOOD + CANCELLED},
    "an error in a file of any name": {"i.log": GOOD, "2/output": "srun: error: no such node\n"},
    "a hidden log": {"i.log": GOOD, ".second.log": GOOD[:200]},
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("".join(text))
    return folder


@pytest.mark.parametrize("case", BESIDE_A_GOOD_TEST)
def test_a_dead_test_beside_a_good_one_is_no_pass(tmp_path, case):
    results = nixlops.analyze(write(tmp_path, BESIDE_A_GOOD_TEST[case]))
    assert (results.passed, results.bad_nodes) == (False, [])


@pytest.mark.parametrize(
    "files",
    [
        {"initiator/x.log": GOOD, "target/x.log": TARGET},
        {"k.log": [*WHOLE, "[pod/etcd-0/etcd] error: slow disk\n", "[pod/a/proxy] ready\n"]},
    ],
    ids=["ranks in folders by role", "etcd and a sidecar"],
)
def test_what_belongs_to_a_good_test_does_not_fail_it(tmp_path, files):
    assert nixlops.analyze(write(tmp_path, files)).passed


@pytest.mark.parametrize(("suffix", "packer"), [("xz", lzma), ("bz2", bz2)])
def test_a_packed_log_is_read(tmp_path, suffix, packer):
    (write(tmp_path, {"a.log": GOOD}) / f"b.log.{suffix}").write_bytes(
        packer.compress(SLOW.encode())
    )
    assert [test.status for test in nixlops.analyze(tmp_path).tests] == ["pass", "slow"]


def test_links_are_followed_once_and_none_may_dangle(tmp_path):
    logs = write(tmp_path, {"logs/a.log": GOOD, "elsewhere/b.log": SLOW}) / "logs"
    (logs / "more").symlink_to(tmp_path / "elsewhere")
    (logs / "loop").symlink_to(logs)
    assert [test.status for test in nixlops.analyze(logs).tests] == ["pass", "slow"]
    (logs / "c.log").symlink_to("gone")
    with pytest.raises(nixlops.NixlopsError, match=r"c\.log: it is a link to nothing"):
        nixlops.analyze(logs)


@pytest.mark.parametrize("name", ["b.log.zst", "b.tar.gz", "b.zip"])
def test_an_archive_is_refused_and_not_skipped(tmp_path, name):
    with pytest.raises(nixlops.NixlopsError, match="unpack it first"):
        nixlops.analyze(write(tmp_path, {"a.log": GOOD, name: "packed"}))


@pytest.mark.parametrize(
    "error",
    [
        "[1.5] [a:1:0] cuda_ipc.c:7 UCX  ERROR a new kind of trouble",
        "E0501 12:00:00.000000 7 agent.cpp:9] a new kind of trouble",
        "could not open a new kind of device",
    ],
)
def test_the_first_error_is_quoted_without_a_signature(analyze, error):
    cut = "".join(GOOD.splitlines(True)[:-1])
    log = f"{cut}UCX  DEBUG failed to try\n{error}\nlater, this failed too\nSegmentation fault\n"
    [test] = analyze(log).tests
    assert (test.reasons[0], test.error) == (f"pod0.log: {error}", error)


def test_a_storage_backend_of_any_name_needs_no_target(analyze):
    log = initiator_log("a", 1, backend="NEW_FS", op_type="WRITE", check_consistency=1)
    log = log.replace("Connecting to ETCD", "Using null runtime for storage backend")
    assert [test.status for test in analyze(log).tests] == ["pass"]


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
    "job-ended": CANCELLED,
    "engine-missing": "bash: nixlbench: command not found",
    "disk-full": "write: No space left on device",
    "queue-pair": "UCX  ERROR mlx5_0: iface 0x1 failed to create RC QP TX wr:256",
    "no-transport": "UCX  ERROR no active messages transport to b: self/memory",
    "remote-access": "ib_mlx5_log.c:171  Remote access on mlx5_3:1/RoCE (synd 0x13)",
    "retries-exceeded": "ib_mlx5_log.c:171  Transport retry count exceeded on mlx5_3:1/IB",
    "registration": "UCX  ERROR ibv_reg_mr(address=0x7f00, length=64) failed: Bad address",
    "address-handle": "UCX  ERROR ibv_create_ah(dlid=1 sl=0) on mlx5_3 failed: No such device",
    "gpu-memory": "CUDA: Failed to allocate CUDA buffer: out of memory",
    "gpu-busy": "CUDA: no CUDA-capable device is detected",
    "gpu-ecc": "CUDA: uncorrectable ECC error encountered",
    "port-taken": "bind: Address already in use",
    "peer-ended": "NixlopsError: the peer closed the connection",
    "peer-silent": "  what():  ASIO Receive timeout",
}


@pytest.mark.parametrize("name", SIGNED)
def test_a_known_failure_gets_its_cause_and_fix(analyze, name):
    entry = diagnosis.signatures()[name]
    [finding] = analyze(SIGNED[name]).findings
    assert finding.message.startswith(entry.cause) and finding.next_step == entry.fix
