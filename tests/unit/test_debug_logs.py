"""UCX's debug lines are passed over in blocks, and nothing that stands among them is."""

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.logs.parser import (
    parse_lines,
    parse_text,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.results import log_files, sieve
from ansible_collections.nixlops.bench.plugins.plugin_utils.results.diagnosis import recognise
from support.stored_runs import RDMA, initiator_log, target_log

import nixlops

*HEAD, FIRST_ROW, LAST_ROW = initiator_log("a", 47.5).splitlines()


def debug(number, text="req 0x{0:x}: completed on lane {0}, status Success", level="REQ  "):
    return f"[1757492049.{number:06d}] [a:627:0]  ucp_ep.c:9  UCX  {level} {text.format(number)}"


def chatter(count=3000):
    return [debug(number) for number in range(count)]


def written(folder, lines, name="rank0.log"):
    (folder / name).write_text("\n".join(lines) + "\n")
    return folder / name


def test_only_the_first_of_a_kind_is_read(tmp_path):
    parts = list(log_files.read_lines([written(tmp_path, chatter())]))
    assert [part for part in parts if isinstance(part, str)] == chatter(1)
    assert "\n".join(part.text for part in parts[1:]).split("\n") == chatter()[1:]


@pytest.mark.parametrize(
    "line",
    [
        "Consistency check failed",
        "[1757492049.000001] [a:627:0]  ib_md.c:9  UCX  ERROR out of order",
        debug(1, "ibv_reg_mr(address=0x7f) failed: Cannot allocate memory", "DEBUG"),
        debug(1, "completed on laNIXL Xfer failed with status: -3"),
        LAST_ROW + debug(1),
    ],
    ids=["failure", "error", "signature", "spliced", "row"],
)
def test_a_line_among_them_has_its_effect_each_time(tmp_path, line):
    lines = [*HEAD, FIRST_ROW, *chatter(), line, *chatter(), line, *chatter()]
    sifted, whole = log_files.parse_files([written(tmp_path, lines)]), parse_lines(lines, recognise)
    assert sifted.tables == whole.tables and sifted.last_line == whole.last_line
    assert (sifted.signatures.keys(), sifted.first_error, bool(sifted.failures)) == (
        whole.signatures.keys(),
        whole.first_error,
        bool(whole.failures),
    )
    assert sifted.failures or sifted.signatures or sifted.first_error or sifted.tables[0].rows[2]


def test_a_failure_at_the_end_of_a_very_long_line_is_seen(tmp_path):
    lines = [*chatter(), "x" * (3 * sieve.MAX_LINE + 9) + " Segmentation fault", *chatter()]
    assert log_files.parse_files([written(tmp_path, lines)]).failures


@pytest.mark.parametrize("stranger", ["", "Consistency check failed", "Error: no", HEAD[-2]])
@pytest.mark.parametrize("place", [0, 5, 12, len(HEAD) - 2])
def test_a_remembered_configuration_reads_as_its_lines_do(stranger, place):
    lines = [*HEAD[:place], stranger, *HEAD[place:], FIRST_ROW, LAST_ROW]
    whole, by_line = parse_text("\n".join(lines), recognise), parse_lines(lines, recognise)
    assert vars(whole) | {"protocols": None} == vars(by_line) | {"protocols": None}
    assert whole.tables[-1].rows


def test_ucx_tables_read_the_same_without_their_time_stamps():
    text = initiator_log("a", 47.5, RDMA)
    logs = parse_text(text, recognise), parse_lines(text.splitlines(), recognise)
    whole, by_line = (log.protocols.chosen("WRITE", False, 1 << 20) for log in logs)
    assert whole == by_line and whole.lanes == (("rc_mlx5", "mlx5_0:1"),)


def test_an_excerpt_has_both_ends_and_counts_the_rest(tmp_path):
    lines = [*HEAD, FIRST_ROW, LAST_ROW, *chatter()]
    [test] = nixlops.analyze(written(tmp_path, lines)).tests
    gap = f"[{len(lines) - 300} lines left out]"
    expected = [line.strip() for line in (*lines[:150], gap, *lines[-150:])]
    assert (test.status, test.ranks[0].excerpt.splitlines()) == ("pass", expected)


def test_a_rank_that_has_said_nothing_else_is_still_missed(tmp_path):
    own = [f"0: {line}" for line in (*HEAD, FIRST_ROW, LAST_ROW, *chatter(5))]
    dead = [f"1: {line}" for line in chatter(5)]
    alive = [f"1: {line}" for line in target_log("b").splitlines()]
    statuses = [
        [test.status for test in nixlops.analyze(written(tmp_path, lines)).tests]
        for lines in (own + dead, own + dead + alive)
    ]
    line_by_line = [line.replace("UCX  REQ", "UCX  INFO") for line in own + dead]
    assert statuses[0] == [t.status for t in nixlops.analyze(written(tmp_path, line_by_line)).tests]
    assert statuses[1] == ["pass"]


def test_each_secret_in_such_lines_is_learnt(tmp_path):
    told = [debug(1, f"MY_TOKEN={value}") for value in ("abc123def", "fed321cba")]
    lines = [*HEAD, FIRST_ROW, LAST_ROW, *chatter(), *told, *chatter(), "using fed321cba"]
    [test] = nixlops.analyze(written(tmp_path, lines)).tests
    assert test.ranks[0].excerpt.endswith("using ********")
