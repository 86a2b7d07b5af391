"""Real output, against the readings that come with it. The samples lie outside the repository."""

import csv

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.logs import judge
from ansible_collections.nixlops.bench.plugins.plugin_utils.results.log_files import parse_files
from support.runs import ROOT

import nixlops

SAMPLES = ROOT.parent / "shared/samples"
if not SAMPLES.is_dir():
    pytest.skip("the optional sample logs are not there", allow_module_level=True)


def listed(index):
    with (SAMPLES / index).open() as table:
        return [
            pytest.param(*row, id=row[0]) for row in list(csv.reader(table, delimiter="\t"))[1:]
        ]


@pytest.mark.parametrize(("case", "ends", "verdict"), listed("nixlbench-runs/INDEX.tsv"))
def test_runs(case, ends, verdict):
    folder = SAMPLES / "nixlbench-runs" / case
    processes = []
    for rank, end in enumerate(ends.split()):
        code, _, rows = end.split("/")
        log = parse_files(sorted(folder.glob(f"rank{rank}.*"), reverse=True))
        assert f"{sum(len(table.rows) for table in log.tables)}rows" == rows
        processes.append(judge.Process(str(rank), log, 137 if code == "HUNG" else int(code)))
    if verdict == "-":
        return
    shown = [judge.shown_options(table) for process in processes for table in process.log.tables]
    reasons, notes = judge.judge(processes, shown[0] if shown else {})
    assert (not reasons) == verdict.startswith("pass")
    assert bool(notes) == ("with a note" in verdict)
    if "invalid value" in verdict:
        assert "invalid value" in reasons[0]
    # The logs alone, without exit codes, must give the same verdict.
    for paths in filter(None, ([folder], list(folder.glob("rank*")))):
        [test] = nixlops.analyze(*paths).tests
        assert (test.status, test.notes) == ("failed" if reasons else "pass", notes)


@pytest.mark.parametrize(
    ("name", "url", "notable", "rows", "peak", "block"), listed("nixlbench-field/SOURCES.tsv")
)
def test_field_reports(name, url, notable, rows, peak, block):
    path = SAMPLES / "nixlbench-field" / name
    if "TARGET" in notable:
        assert not nixlops.analyze(path).tests
        [test] = nixlops.analyze(path, *path.parent.glob("01-*")).tests
        assert (test.status, test.target) == ("pass", "node-b.example.internal")
        return
    [test] = nixlops.analyze(path).tests
    assert len(test.rows) == int(rows)
    assert test.passed is not notable.startswith("FAILURE")
    if test.rows:
        assert (test.peak.bandwidth_gb_s, test.peak.block_size) == (float(peak), int(block))


@pytest.mark.parametrize(
    ("name", "rate", "status", "signature"),
    [
        ("01", 50, "pass", None),
        ("03", 50, "slow", "host-staging"),
        ("03", None, "warn", "host-staging"),
        ("05", 12.5, "pass", None),
        ("06", 12.5, "slow", "host-staging"),
        ("07", 50, "failed", "wrong-path"),
        ("13", None, "failed", "plugin-missing"),
        ("15", None, "failed", "stale-etcd"),
    ],
)
def test_the_verdict_on_field_reports(name, rate, status, signature):
    [path] = (SAMPLES / "nixlbench-field").glob(f"{name}-*")
    results = nixlops.analyze(path, expected_gb_s=rate)
    assert [test.status for test in results.tests] == [status]
    diagnoses = [finding.message for finding in results.findings if finding.kind == "diagnosis"]
    assert [f"({signature}," in text for text in diagnoses] == [True] * bool(signature)


@pytest.mark.parametrize(
    ("name", "status", "shown"),
    [
        ("dynamo-350-erdma-ud-qp", "failed", "erdma_0: iface 0x1000 failed to create UD QP"),
        ("ucx-4742-unreachable", "failed", "no active messages transport"),
        ("ucx-9306-remote-access-mid-table", "failed", "Remote access on mlx5_0:1"),
        ("nixl-docs-ais-storage", "pass", None),
    ],
)
def test_the_real_error_comes_first(name, status, shown):
    results = nixlops.analyze(SAMPLES / "faults" / f"{name}.log")
    [test] = results.tests
    assert test.status == status
    if shown:
        assert shown in test.reasons[0] and shown in test.error
        assert [finding.kind for finding in results.findings] == ["diagnosis"]
