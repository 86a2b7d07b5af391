"""nixlbench's traps, on a stand-in that springs them every time."""

import json
import tomllib

import pytest

READ = {"op_type": "READ", "check_consistency": True}
CHECKED_WRITE = {"op_type": "WRITE", "check_consistency": True}
TRAPS = [
    # The fault, the test, and then its status, attempts and last runtime.
    (None, CHECKED_WRITE, ("pass", 1, "asio")),
    ("hangup", READ, ("pass", 1, "asio")),
    ("hangup", {"op_type": "WRITE"}, ("pass", 1, "asio")),
    ("hangup", CHECKED_WRITE, ("pass", 2, "etcd")),
    ("slow_setup", READ, ("pass", 2, "etcd")),
    ("corrupt", CHECKED_WRITE, ("failed", 1, "asio")),
    ("corrupt", {**CHECKED_WRITE, "runtime_type": "ETCD"}, ("failed", 1, "etcd")),
    ("crash", CHECKED_WRITE, ("failed", 1, "asio")),
    ("short_table", READ, ("failed", 1, "asio")),
    ("hang", READ, ("timeout", 1, "asio")),
    (None, {"backend": "POSIX"}, ("pass", 1, "none")),
]


@pytest.mark.parametrize("nodes", [["a"], ["a", "b"]], ids=["one node", "two nodes"])
def test_each_trap_is_passed_rerun_or_failed_and_the_next_test_runs(standin, direct, nodes):
    direct.hosts = {node: {} for node in nodes}
    suite = [{**test, "env": {"STANDIN": fault or ""}} for fault, test, _ in TRAPS]
    direct.fails(suite=suite, pairs=[[nodes[0], nodes[-1]]], test_timeout=12)
    tests = [test for test in direct.results["tests"] if test["initiator"] == "a"]
    outcomes = [(test["status"], test["attempt"], test["runtime"]) for test in tests]
    assert outcomes == [expected for *_, expected in TRAPS]
    assert [bool(test["notes"]) for test in tests[:5]] == [False, True, True, True, True]
    first_attempt = direct.latest / "logs" / tests[3]["id"] / "attempt1"
    assert "End of file" in (first_attempt / "rank1.stderr").read_text()
    assert tests[9]["reasons"][0] == "no end within 12 s"


def test_secrets_reach_the_engine_and_no_log_and_text_stays_text(standin, tmp_path):
    text = "$(touch hit) `touch hit`; 'a b' é"
    env = {"STANDIN_TOKEN": "hunter2-token", "NIXL_STANDIN_TEXT": text}
    env |= {"PGPASSWORD": "hunter2-pg", "NIXL_STANDIN_REPORT": str(tmp_path / "given")}
    options = {"obj_secret_key": "hunter2-key", "obj_access_key": "hun", "max_block_size": 4096}
    options["azure_blob_connection_string"] = 'hunter2 "é"'
    standin.passes("full", "-vvv", env=env, options=options)
    stored = standin.stored_text()
    assert "hunter2" not in stored + standin.output
    assert ": hun\n" not in stored
    assert f"echo: ******** {text}\n" in stored
    arguments, keys, config = json.loads((tmp_path / "given").read_text())
    assert "hun" not in " ".join(arguments)
    assert (keys["AWS_ACCESS_KEY_ID"], keys["AWS_SECRET_ACCESS_KEY"]) == ("hun", "hunter2-key")
    assert tomllib.loads(config) == {"azure_blob_connection_string": 'hunter2 "é"'}
