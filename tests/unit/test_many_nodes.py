"""The controller's work for one node must not grow with the others."""

import threading
from collections import Counter
from pathlib import Path

from ansible_collections.nixlops.bench.plugins.module_utils.contract import schedule
from ansible_collections.nixlops.bench.plugins.module_utils.parallel import in_parallel
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.progress import Progress
from ansible_collections.nixlops.bench.plugins.plugin_utils.store import events, files
from support.in_process import InProcess
from support.simulated_nodes import SimulatedHost, SimulatedNodes


def work_of_a_run(folder, size, monkeypatch):
    nodes, work = SimulatedNodes(folder, size), Counter()
    bench = InProcess(folder, nodes.names, nixlops_pairs="ring", nixlops_gpus="auto")
    bench.connect = lambda host: SimulatedHost(nodes, host)
    measurements, read, news = schedule._measurements, files.read_head, events.Follower.news

    def count(what, result, amount=1):
        work[what] += amount
        return result

    with monkeypatch.context() as patch:
        patch.setattr(schedule, "_measurements", lambda plan: count("passes", measurements(plan)))
        patch.setattr(
            files, "read_head", lambda path, size: count(Path(path).name, read(path, size))
        )
        patch.setattr(events.Follower, "news", lambda own: (count("events", e) for e in news(own)))
        bench.passes()
    assert len(bench.results["tests"]) == 2 * 8 * size
    return work


def test_the_plan_is_read_no_more_often_for_more_nodes(tmp_path_factory, monkeypatch):
    few, many = (work_of_a_run(tmp_path_factory.mktemp("run"), n, monkeypatch) for n in (2, 6))
    assert 0 < many["passes"] == few["passes"]
    assert 0 < many["plan.json"] == few["plan.json"]
    assert many["inspection.json"] <= 3 * few["inspection.json"]
    rounds = 2 * 8 * 2
    assert 0 < many["events"] <= 6 * (1 + rounds)


def test_of_many_threads_one_announces_each_round(tmp_path):
    all_there = threading.Barrier(32)

    def announce(_):
        announcer = events.Announcer(tmp_path)
        all_there.wait()
        return [n for n in range(1, 21) if announcer.add(Progress(n, 20, "case", 9))]

    announced = [n for own in in_parallel(announce, range(32), None) for n in own]
    stored = [event.round for event in events.Follower(tmp_path).news()]
    assert sorted(announced) == stored == list(range(1, 21))
