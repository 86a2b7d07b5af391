import gzip

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.logs.judge import (
    HANGUP_NOTE,
    Process,
    judge,
)
from ansible_collections.nixlops.bench.plugins.module_utils.logs.parser import parse_lines
from hypothesis import given
from hypothesis import strategies as st

import nixlops

HEADER = (
    "Block Size (B)      Batch Size     B/W (GB/Sec)   Avg Lat. (us)  Avg Prep (us)  "
    "P99 Prep (us)  Avg Post (us)  P99 Post (us)  Avg Tx (us)    P99 Tx (us)"
)
ROWS = [
    "4096 1 1.500000 2.7 3.0 4.0 5.0 6.0 7.0 8.0",
    "8192 1 2.500000 3.3 3.0 4.0 5.0 6.0 7.0 8.0",
]
TARGET = "Init nixl worker, dev all rank 1, type target, hostname b\n"
HANGUP = "terminate called after throwing\n  what():  ASIO Read head failed: End of file\n"


def initiator(rows=ROWS, **changes):
    config = {"backend": "UCX", "op_type": "WRITE", "scheme": "pairwise", "check_consistency": 0}
    config |= {"start_block_size": 4096, "max_block_size": 8192}
    config |= {"start_batch_size": 1, "max_batch_size": 1, **changes}
    lines = ["Init nixl worker, dev mlx5_0 rank 0, type initiator, hostname a"]
    lines += ["NIXLBench Configuration", *(f"Label (--{k}=[x,y]): {v}" for k, v in config.items())]
    return "\n".join([*lines, HEADER, "-" * 40, *rows]) + "\n"


@pytest.fixture
def analyze(tmp_path):
    def analyze(*logs):
        paths = [tmp_path / f"pod{number}.log" for number in range(len(logs))]
        for path, log in zip(paths, logs, strict=True):
            path.write_bytes(log if isinstance(log, bytes) else log.encode())
        return nixlops.analyze(*paths)

    return analyze


def test_two_ranks_are_one_test(analyze):
    [test] = analyze(TARGET, initiator()).tests
    assert (test.status, test.initiator, test.target, test.op_type) == ("pass", "a", "b", "WRITE")
    assert test.rows[0] == nixlops.Row(4096, 1, 1.5, None, None, 2.7, 3, 4, 5, 6, 7, 8)


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        (
            "Block Size (B) Batch Size B/W (GB/Sec) Aggregate B/W (GB/Sec) Network Util (%) "
            + HEADER[HEADER.index("Avg Lat") :],
            "4096 2 1.5 3.1 3.2 2.7 3.0 4.0 5.0 6.0 7.0 8.0",
            nixlops.Row(4096, 2, 1.5, 3.1, 3.2, 2.7, 3, 4, 5, 6, 7, 8),
        ),
        (
            "Block Size (B) Batch Size Avg Lat. (us) B/W (MiB/Sec) B/W (GiB/Sec) B/W (GB/Sec)",
            "4096 2 12 1430.51 1.39698 1.5e+00",
            nixlops.Row(4096, 2, 1.5, avg_latency_us=12),
        ),
    ],
    ids=["twelve columns", "before 0.5.1"],
)
def test_the_other_layouts(header, row, expected):
    assert parse_lines([header, row]).tables[0].rows == [expected]


PREFIXES = [
    "2026-05-01T12:00:00.123456789Z ",
    "[pod/bench-0/main] ",
    "[1,0]<stdout>:",
    " 0: ",
    "1757492049.543 ",
    "May  1 12:00:00 ",
    "node-1 | \x1b[32m",
]
VARIANTS = {
    **{p: lambda log, p=p: "".join(p + line for line in log.splitlines(True)) for p in PREFIXES},
    "warnings": lambda log: log.replace(
        "\n", "\n[17.5] [a:1:0] sock.c:3 UCX  WARN  retry 1 of 2\n"
    ),
    "crlf": lambda log: log.replace("\n", "\r\n"),
    "tabs": lambda log: log.replace("  ", "\t"),
    "no-break spaces": lambda log: log.replace(" ", "\N{NO-BREAK SPACE}"),
    "bom": lambda log: log.encode("utf-8-sig"),
    "utf-16": lambda log: log.encode("utf-16"),
    "gzip": lambda log: gzip.compress(log.encode()),
    "binary noise": lambda log: b"\xff\x00\xfe\n" + log.encode(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_log_reads_the_same_however_it_was_captured(analyze, variant):
    [test] = analyze(VARIANTS[variant](initiator())).tests
    assert (test.status, test.rows) == ("pass", analyze(initiator()).tests[0].rows)


@pytest.mark.parametrize(
    ("logs", "reason"),
    [
        ([initiator(ROWS[:1])], "1 of 2 rows"),
        ([initiator([])], "no rows"),
        ([initiator(ROWS[::-1])], "other rows than asked"),
        ([initiator([ROWS[0], "17 " + ROWS[1][:-4]])], "1 of 2 rows"),
        ([initiator([ROWS[0], ROWS[1].replace("3.3", "inf")])], "no valid measurement"),
        ([initiator(op_type="read")], "invalid value: op_type read"),
        ([initiator(), TARGET + "Consistency check failed for iov 0:0\n"], "Consistency"),
        ([initiator() + "Timeout waiting for reduction contributions\n"], "Timeout"),
        (["ETCD Runtime: Registered as rank 4 item 5 of 2\n" + TARGET], "stale keys"),
        ([initiator(ROWS[:1]), TARGET + HANGUP], "End of file"),
        ([initiator(check_consistency=1), TARGET + HANGUP], "End of file"),
        ([initiator() + HANGUP], "End of file"),
        (["ERROR: unknown command line flag 'x'\n"], "unknown command line flag"),
        ([""], "no table"),
    ],
)
def test_no_false_pass(analyze, logs, reason):
    results = analyze(*logs)
    assert results.status == "fail"
    assert reason in " ".join(results.tests[0].reasons)


def test_an_asio_target_that_aborts_after_a_full_table_passes_with_a_note(analyze):
    [test] = analyze(initiator(), TARGET + HANGUP).tests
    assert (test.status, test.notes) == ("pass", [HANGUP_NOTE])


@pytest.mark.parametrize(("target_exit", "passes"), [(0, True), (139, False), (None, False)])
def test_so_does_an_initiator_if_its_target_has_ended_well(target_exit, passes):
    logs = (parse_lines(log.splitlines()) for log in (initiator() + HANGUP, TARGET))
    reasons, _ = judge(list(map(Process, "ab", logs, (134, target_exit))), {})
    assert (not reasons) == passes


@pytest.mark.parametrize("log", ["\n".join([HEADER, *ROWS]), initiator(check_consistency=1)])
def test_what_cannot_be_confirmed_is_a_warning(analyze, log):
    assert [test.status for test in analyze(log).tests] == ["warn"]


def test_a_target_alone_is_neither_a_pass_nor_a_failure(analyze):
    results = analyze(TARGET)
    assert (results.status, results.tests) == ("error", [])


def test_two_runs_in_one_file_are_two_tests(analyze):
    assert [t.status for t in analyze(initiator(ROWS[:1]) + initiator()).tests] == [
        "failed",
        "pass",
    ]


def test_an_unreadable_log_is_an_error(analyze, tmp_path):
    with pytest.raises(nixlops.NixlopsError, match="cannot read"):
        analyze(gzip.compress(initiator().encode())[:-20])
    with pytest.raises(nixlops.NixlopsError, match="does not exist"):
        nixlops.analyze(tmp_path / "absent")


@given(st.lists(st.one_of(st.text(), st.sampled_from(initiator().splitlines())), max_size=30))
def test_the_parser_invents_no_row(lines):
    rows = [row for table in parse_lines(lines).tables for row in table.rows]
    assert {row.bandwidth_gb_s for row in rows} <= {1.5, 2.5}
