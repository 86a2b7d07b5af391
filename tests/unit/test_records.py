"""Records from a container's log, and the report of a worker that has no controller."""

import json
from types import SimpleNamespace

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract import schedule, share
from ansible_collections.nixlops.bench.plugins.module_utils.facts import memory
from ansible_collections.nixlops.bench.plugins.module_utils.worker import alone
from ansible_collections.nixlops.bench.plugins.plugin_utils.plan import unseen
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from support.fake_launcher import FakeWorker, Fleet
from support.plans import CURRENT, OLD, node, pair_plan, settings

from nixlops import NixlopsError


def line(kind, number, **fields):
    return json.dumps({"type": kind, "seq": number, **fields})


def test_a_log_may_repeat_and_cut_lines_and_the_spool_fills_its_gaps(tmp_path):
    spool = [line("facts", 0, facts={}), line("joined", 1), line("end", 2, error=None)]
    fleet = Fleet()
    fleet.spools["a"] = spool
    worker = FakeWorker(SimpleNamespace(run=RunFolder(tmp_path), node="a"), fleet)
    records = worker.records
    log = ["a banner", spool[0], spool[0], spool[1][:15], spool[1][15:]]
    assert records.take_log(text + "\n" for text in log)
    assert not records.take_log([spool[2]])
    assert not records.has("end")
    assert worker.drain() == "gone"
    assert (records.count, records.has("end")) == (3, True)


@pytest.mark.parametrize(
    ("release", "chosen"),
    [(CURRENT, ("nixlbench", "asio")), (OLD, ("nixlbench", "etcd")), (None, ("probe", "direct"))],
)
def test_a_worker_takes_the_plan_that_fits_its_image(release, chosen):
    plans = unseen.candidates(settings(), "auto", "run", {"a": 1, "b": 1}, "all")
    facts = node("a", release)["facts"]
    facts["probe"]["wheel"] = "nixl-cu12 1.5.1"
    plan = alone._choose(plans, facts)
    assert (plan["engine"], plan["cases"][0]["runtime"]) == chosen
    assert plan["cases"][0]["options"]["target_seg_type"] == "VRAM"
    facts["nixlbench"] = {"path": "/bin/nixlbench", "flags": {}, "error": "no libgflags"}
    with pytest.raises(NixlopsError, match="no libgflags"):
        alone._choose(plans, facts)


TABLE = "Block Size (B)  Batch Size  B/W (GB/Sec)\n4096  1  2.5\n"


@pytest.mark.parametrize(
    ("output", "outcomes", "said"),
    [
        (TABLE + "8192  1  4.5\n", ["ok"], "a to b: pass"),
        (TABLE, ["ok"], "the table has 1 of 2 rows"),
        (TABLE + "8192  1  4.5\n", ["ok", "failed"], "failed on the other node"),
    ],
)
def test_a_worker_alone_trusts_no_exit_code(capsys, output, outcomes, said):
    plan = pair_plan(suite=[{"max_block_size": 8192}], pairs=[["a", "b"]])
    rank = {"test": next(schedule.all_tests(plan)).id, "attempt": 1, "rank": 0}
    report = alone.Report("a")
    report.expect(share.parts(plan, ["a"])["a"])
    report.read(line("output", 0, stream="stdout", text=output, **rank))
    report.read(line("rank", 1, fields={"exit_code": 0}, **rank))
    report.read(line("round", 2, outcomes=outcomes))
    assert said in capsys.readouterr().out
    assert report.passed == [said.endswith("pass")]


@pytest.mark.parametrize(
    ("cgroup", "file"),
    [("0::/", "memory.events"), ("4:memory:/pod/x", "memory/memory.oom_control")],
)
def test_oom_kills_are_counted_in_both_versions_of_cgroups(tmp_path, cgroup, file):
    counts = "oom_kill_disable 0\noom 5\noom_kill 2\n"
    for name, text in {"proc/self/cgroup": cgroup, f"sys/fs/cgroup/{file}": counts}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert memory.oom_kills(tmp_path) == 2
