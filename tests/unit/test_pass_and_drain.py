"""A pass needs a reference, and a node is drained only on evidence of its own."""

import random
import shutil
from dataclasses import asdict

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis import suspects
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.checks import Check
from ansible_collections.nixlops.bench.plugins.plugin_utils.plan.suspects import (
    pairs as suspect_pairs,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.report import terminal
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.files import (
    update_json,
    write_json,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from support.plans import new_run
from support.stored_runs import nodes, slow_sender, store

import nixlops

VIRTUAL = {"nics": 0, "interfaces": {"eth0": None}}
OVER_TCP = {"protocol": "zero-copy | tcp/eth0", "gb_s": 0.3}
WRITES = {"suite": [{"op_type": "WRITE", "start_block_size": "64MiB"}]}
MISTAKES = [
    "UCX  WARN  network device 'mxl5_0' is not available",
    "nixlbench: error while loading shared libraries: libgflags.so.2.2",
    "UCX  ERROR ibv_reg_mr failed. Please set max locked memory (ulimit -l)",
    "Failed to write to file: 3 with error: No space left on device",
]
PROBLEMS = [
    "unreachable: root@10.0.0.{number}: Permission denied (publickey).",
    "the worker died before it had finished",
    "lost contact with the worker: the worker is not waiting for tests",
    "[Errno 28] No space left on device: '/tmp/nixlops-1-node-{node}'",
    "its pod nixlops-1-{number} was deleted",
    "Slurm lists it as drained",
]


def test_a_cluster_without_a_reference_is_not_judged(tmp_path):
    run = store(tmp_path / "run", nodes("abc", **VIRTUAL), lambda _: OVER_TCP)
    results = nixlops.analyze(run)
    [finding] = results.findings
    assert terminal.verdict_line(results) == "ERROR: 12 pass; speed not judged"
    assert finding.message.startswith("not judged: no line rate or baseline is known for 12 test")
    assert "0.3 to 0.3 GB/s" in finding.message and "nixlops_expected_gb_s" in finding.next_step
    assert nixlops.analyze(run, expected_gb_s=0.3).status == "pass"
    assert nixlops.analyze(run, expected_gb_s=50).status == "fail"


def test_without_judging_speed_only_completion_counts_until_a_rate_is_given(tmp_path):
    run = store(tmp_path / "run", nodes("abcd"), slow_sender("a", 1), judge_speed=False)
    results = nixlops.analyze(run)
    assert (terminal.verdict_line(results), results.retests) == (
        "PASS: 24 pass; speed not judged",
        [],
    )
    assert nixlops.analyze(run, expected_gb_s=50).bad_nodes == ["a"]


def test_small_blocks_judge_no_speed_unless_a_size_is_asked_for(tmp_path):
    small = {"options": {"max_block_size": 4096}}
    run = store(tmp_path / "run", nodes("ab", **VIRTUAL), lambda _: OVER_TCP, **small)
    assert terminal.verdict_line(nixlops.analyze(run)) == "PASS: 4 pass; speed not judged"
    assert nixlops.analyze(run, judge_block_size="1MiB").status == "error"


def test_a_node_whose_tests_were_all_skipped_is_no_pass(tmp_path):
    suite = [{**WRITES["suite"][0], "initiator_seg_type": "VRAM", "target_seg_type": "VRAM"}]
    results = nixlops.analyze(
        store(tmp_path / "run", nodes("ab", gpus=1) | nodes("c"), suite=suite)
    )
    assert (results.status, [finding.nodes for finding in results.findings]) == ("error", [["c"]])


def unlaunched(folder, names):
    return new_run(folder, "run", names)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_the_same_error_on_many_nodes_is_one_finding_about_the_set_up(tmp_path, problem):
    run = unlaunched(tmp_path, "abc")
    for number, name in enumerate("abc"):
        run.add_problem(name, problem.format(number=number, node=name))
    results = nixlops.analyze(run.path)
    assert (results.status, results.bad_nodes) == ("error", [])
    assert [(f.kind, f.nodes) for f in results.findings if f.nodes] == [("setup", list("abc"))]
    assert terminal.next_step(results) == "correct that, and run again"
    assert ("the disk is full" in results.findings[0].message) == ("Errno 28" in problem)


def test_both_of_ansibles_wordings_are_one_error(tmp_path):
    run, denied = unlaunched(tmp_path, "ab"), "me@gpu: Permission denied (publickey)."
    run.add_problem("a", f"unreachable: Failed to connect to the host via ssh: {denied}")
    run.add_problem("b", f"unreachable: Make sure this host can be reached over ssh: {denied}")
    assert nixlops.analyze(run.path).findings[0].nodes == ["a", "b"]


def fail_check(run, broken):
    checks = [Check("disk", "pass", "fine", node=name) for name in run.info["nodes"]]
    for name, message in broken.items():
        checks.append(Check("gpu-lost", "fail", message, "reset it", name, faulty=True))
        run.add_problem(name, f"gpu-lost: {checks[-1].text}")
    write_json(run.checks_file, list(map(asdict, checks)))


@pytest.mark.parametrize(
    ("names", "broken", "drained"),
    [
        ("a", {"a": "GPU 1"}, "a"),
        ("abcd", {"b": "GPU 1"}, "b"),
        ("abcd", {"a": "GPU 1", "b": "GPU 1"}, "ab"),
        ("abc", {"a": "GPU 1", "b": "GPU 5"}, "ab"),
        ("abcd", dict.fromkeys("abc", "GPU 1"), ""),
        ("ab", {"a": "GPU 1", "b": "GPU 5"}, ""),
    ],
)
def test_a_failed_check_drains_its_node_unless_most_have_it(tmp_path, names, broken, drained):
    run = unlaunched(tmp_path, names)
    fail_check(run, broken)
    results = nixlops.analyze(run.path)
    assert (results.status, results.bad_nodes) == ("fail" if drained else "error", list(drained))
    assert terminal.next_step(results).endswith("run again")  # no test has run to find peers


def failing_on(name, said, exit_code=1):
    def outcome(test):
        own = [node == name for node in test.nodes]
        lines, codes = [f"{said}\n" * is_own for is_own in own], [exit_code * n for n in own]
        return {"said": lines, "exit_codes": codes}

    return outcome


@pytest.mark.parametrize(
    ("said", "exit_code", "drained"),
    [
        ("ib_mlx5_log.c:171  Transport retry count exceeded on mlx5_0:1/IB", 134, ["c"]),
        ("UCX  ERROR a new kind of trouble", 1, ["c"]),
        *((mistake, 1, []) for mistake in MISTAKES),
        ("", 137, []),
        ("Ctrl-C received", 1, []),
    ],
)
def test_failing_tests_drain_their_node_unless_the_cause_lies_elsewhere(
    tmp_path, said, exit_code, drained
):
    run = store(tmp_path / "run", nodes("abcde"), failing_on("c", said, exit_code), **WRITES)
    results = nixlops.analyze(run)
    assert (results.status, results.bad_nodes) == ("fail", drained)
    assert ("drain" in terminal.next_step(results)) == bool(drained)


def test_after_a_stop_lost_workers_are_no_problem_of_their_nodes(tmp_path):
    run = RunFolder(store(tmp_path / "run", nodes("abc"), **WRITES))
    run.stop_file.touch()
    run.add_problem("a", "the worker died before it had finished")
    results = nixlops.analyze(run.path)
    assert [finding.message for finding in results.findings] == [run.halted]
    assert (results.status, terminal.next_step(results)) == (
        "error",
        "run again with nixlops_resume=run",
    )


def _lose_logs(chance, run, name):
    damage = chance.choice(
        [
            shutil.rmtree,
            lambda folder: (folder / "rank1.json").unlink(),
            lambda folder: (folder / "rank0.stdout").write_text("Init nixl worker\n"),
            lambda folder: (folder / "rank0.json").write_text("{"),
            lambda folder: update_json(folder / "rank1.json", {"exit_code": None}),
        ]
    )
    for folder in sorted(run.path.glob("logs/*/attempt1")):
        if name in folder.parent.name.split("+"):
            damage(folder)


def _stop(chance, run, name):
    for record in sorted(run.path.glob("logs/*/attempt1/rank*.json")):
        if chance.random() < 0.3:
            update_json(record, {"exit_code": chance.choice([None, 137, 143])})
    way = chance.choice(["clean-up", "cancel", "killed controller", "error"])
    if way == "clean-up":
        run.stop_file.touch()
    elif way == "error":
        run.update_info(error="Slurm job 7 hit its time limit")
    else:
        run.update_state(name, {"stopped" if way == "cancel" else "working": True})


def _leave_out(chance, run, name):
    problem = chance.choice(PROBLEMS)
    for number, node in enumerate(chance.choice([[name], run.info["nodes"]])):
        run.add_problem(node, problem.format(number=number, node=node))


@pytest.mark.parametrize("seed", range(120))
def test_nothing_unjudged_passes_and_no_healthy_node_is_drained(tmp_path, seed):
    chance = random.Random(seed)
    names = "abcdef"[: chance.randint(2, 6)]
    slow, mistaken = (chance.choice([None, None, chance.choice(names)]) for _ in range(2))
    has_rate = chance.random() < 0.7
    mistake = failing_on(mistaken, chance.choice(MISTAKES))

    def outcome(test):
        path = {"protocol": "zero-copy | tcp/eth0", "gb_s": chance.gauss(47.5, 0.5)}
        return path | ({"gb_s": 9} if slow in test.nodes else {}) | mistake(test)

    inspections = nodes(names, **VIRTUAL, expected_gb_s=50 if has_rate else None)
    pairs = chance.choice(["all", "ring"])
    run = RunFolder(store(tmp_path / "run", inspections, outcome, pairs=pairs, **WRITES))
    mishaps = [mishap for mishap in (_stop, _leave_out, _lose_logs) if chance.random() < 0.3]
    for mishap in mishaps:
        mishap(chance, run, chance.choice(names))

    results = nixlops.analyze(run.path)
    assert results.passed == (has_rate and not (slow or mistaken or mishaps))
    assert set(results.bad_nodes) <= {slow}
    if slow and len(names) > 3 and not (mistaken or mishaps):
        assert results.bad_nodes == [slow]
    if any("suspects" in (finding.next_step or "") for finding in results.findings):
        assert suspect_pairs(suspects.of_run(run, with_rails=False), names)
