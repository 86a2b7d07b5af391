"""Clean-up tells the truth, and two runs keep out of each other's way."""

from support.runs import local_nodes, processes_of

HANGS = {"env": {"STANDIN": "hang"}}


def test_clean_up_claims_nothing_while_workers_live(standin, direct):
    hosts = direct.hosts
    direct.passes("deploy", run_id="left")
    token = direct.token
    direct.passes("preflight")
    assert direct.latest.resolve().name == "left"
    direct.fails("preflight", nixlbench_path="/absent")
    assert direct.results["status"] == "error"

    direct.hosts = {"localhost": {}}
    assert "Run left still has files or processes on a, b;" in direct.fails("cleanup")
    direct.hosts = hosts
    direct.passes(run_id="next")  # the idle workers of a finished run spoil nothing
    assert "Run left still has files or processes on a;" in direct.fails("cleanup", limit=["b"])
    assert processes_of(token)
    direct.passes("cleanup")
    assert processes_of(token) == []


def test_a_second_run_is_refused_and_a_clean_up_stops_the_first_without_blame(standin, direct):
    standin.inventory = local_nodes("a", "b")
    playbook = standin.start(run_id="first", **HANGS)
    standin.await_test()

    assert f"run first is going on (process {playbook.pid}); wait" in direct.fails(run_id="first")
    assert f"run first is going on (process {playbook.pid}) on a, b" in direct.fails()
    assert standin.latest.resolve().name == "first"
    direct.fails(output_dir=standin.folder / "of another user")
    assert "a: run first has a worker here" in direct.output

    direct.passes("cleanup")
    assert playbook.wait(120) != 0
    assert (standin.results["status"], standin.results["bad_nodes"]) == ("error", [])
    [finding] = standin.results["findings"]
    assert finding["message"] == "the run was stopped before it had finished"
    standin.passes(resume="first", env={})
