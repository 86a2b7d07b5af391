"""Clean-up tells the truth, and two runs keep out of each other's way."""

from support.runs import Bench, local_nodes, processes_of, wait_until

HANGS = {"env": {"STANDIN": "hang"}}


def beside(bench, name):
    """The same nodes and settings, with a terminal of its own."""
    (bench.folder / name).mkdir()
    return Bench(bench.folder / name, bench.inventory, **bench.variables)


def test_clean_up_claims_nothing_while_workers_live(standin):
    inventory = standin.inventory = local_nodes("a", "b")
    standin.passes("deploy", run_id="left")
    token = standin.token
    standin.passes("preflight")
    assert standin.latest.resolve().name == "left"
    standin.fails("preflight", nixlbench_path="/absent")
    assert standin.results["status"] == "error"

    standin.inventory = local_nodes("localhost")
    standin.fails("cleanup")
    assert "Run left still has files or processes on a, b;" in standin.output
    standin.inventory = inventory
    standin.passes(run_id="next")  # the idle workers of a finished run spoil nothing
    standin.fails("cleanup", "--limit=b")
    assert "Run left still has files or processes on a;" in standin.output
    assert processes_of(token)
    standin.passes("cleanup")
    assert processes_of(token) == []


def test_a_second_run_is_refused_and_a_clean_up_stops_the_first_without_blame(standin):
    standin.inventory = local_nodes("a", "b", "c")
    playbook = standin.start(run_id="first", **HANGS)
    wait_until(lambda: "Run the tests" in standin.output)
    second, results = beside(standin, "second"), standin.latest.parent

    second.fails(output_dir=results, run_id="first")
    assert f"run first is going on (process {playbook.pid}); wait" in second.output
    second.fails(output_dir=results)
    assert f"run first is going on (process {playbook.pid}) on a, b, c" in second.output
    assert standin.latest.resolve().name == "first"
    second.fails()  # from another folder, as another user would
    assert "a: run first has a worker here" in second.output

    second.passes("cleanup", output_dir=results)
    assert playbook.wait(120) != 0
    assert (standin.results["status"], standin.results["bad_nodes"]) == ("error", [])
    [finding] = standin.results["findings"]
    assert finding["message"] == "the run was stopped before it had finished"
    standin.passes(resume="first", env={})
