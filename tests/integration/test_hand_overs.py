"""KV-cache hand-overs with the real NIXL, between processes on this machine."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.hand_overs import SMALL_MODEL, WATCHING, timings, watched
from support.runs import read_results, users_environment

WINDOWED = SMALL_MODEL | {"window": 128, "window_layers": 6}
MLA = {"layers": 4, "kv_lora_rank": 512, "qk_rope_head_dim": 64}


@pytest.fixture
def pair(direct):
    """a prefills, and b decodes."""
    for host in direct.hosts.values():
        host["nixlops_env"] |= WATCHING | {"NIXL_TELEMETRY_ENABLE": "n"}  # as a serving image may
    request = {"model": SMALL_MODEL, "tokens": 1000, "prefill": "a", "requests": 4}
    direct.variables |= {f"nixlops_kv_{name}": value for name, value in request.items()}
    direct.variables |= {"nixlops_suite": "kv", "nixlops_engine": "auto"}
    return direct


def test_nixl_gets_the_planned_descriptors_on_other_pages_each_time(pair):
    pair.passes(kv_model=WINDOWED, kv_tp=2, kv_page_tokens=[16, 64], kv_in_flight=2)
    # 2 full layers with all pages, and 6 with those of the window and one more.
    planned = [(2 * 63 + 6 * 9, 8 << 10), (2 * 16 + 6 * 3, 32 << 10)]
    for number, test in enumerate(pair.results["tests"]):
        count, size = planned[number]
        assert (test["kv"]["descriptors"], test["kv"]["descriptor_bytes"]) == (count, size)
        assert (test["initiator"], test["op_type"], test["kv"]["requests"]) == ("b", "READ", 4)
        for rank in (0, 1):
            calls = watched(pair, test, rank)
            assert [(call["descriptors"], call["bytes"]) for call in calls] == [
                (count, count * size)
            ] * 6
            assert len({call["slots"] for call in calls}) == 6
            assert {call["lists"] for call in calls} == {2 * (number + 1)}  # prepared once
        times = timings(pair, test)
        # The last request of a wave has waited for the one before it.
        assert [max(times["requests"][n : n + 2]) for n in (0, 2)] == times["waves"]
    assert number == 1 and "crosses in" in pair.output


@pytest.mark.parametrize(
    ("settings", "legs"),
    [
        ({"kv_tp": 1, "kv_decode_tp": 2}, ["00", "01"]),
        ({"kv_tp": 2, "kv_decode_tp": 1}, ["00", "10"]),
        ({"kv_tp": 1, "kv_decode_tp": 2, "options": {"op_type": "WRITE"}}, ["00", "01"]),
        ({"kv_model": MLA, "kv_tp": 2, "kv_decode_tp": 1, "options": {"op_type": "WRITE"}}, ["00"]),
    ],
    ids=["sliced", "gathered", "pushed", "one copy of two"],
)
def test_another_tp_on_the_decode_side(pair, settings, legs):
    pair.passes(kv_tokens=[1, 1000], **settings)
    for test in pair.results["tests"]:
        kv = test["kv"]
        assert (kv["prefill"], kv["decode"]) == ("a", "b") and kv["hand_over_ms"] > 0
        assert [f"{leg['prefill_rank']}{leg['decode_rank']}" for leg in kv["legs"]] == legs


def test_a_load_pattern_that_is_named_follows_the_hand_overs(pair):
    pair.passes(load="duplex", judge_speed=False, kv_tp=2)
    flows = pair.results["load"]["duplex"]["flows"]
    assert [(flow["status"], flow["kv"]) for flow in flows] == [("pass", None)] * 2


def test_one_wrong_bit_in_one_request_fails_the_test(pair):
    pair.hosts["b"]["nixlops_env"]["TEST_CORRUPT"] = "3"
    pair.fails(kv_tp=2, retests=0)
    [test] = pair.results["tests"]
    assert (test["status"], test["kv"]["hand_over_ms"], test["rows"]) == ("failed", None, [])
    cause = "Consistency check failed in page 65 of 128, from prefill rank 0 to decode rank 0"
    assert cause in test["reasons"][0] and "wrong-data" in test["signatures"]


def test_the_command_finds_a_model_in_the_users_folder_and_a_missed_target_fails(
    tmp_path, work_dir
):
    (tmp_path / "Tiny").mkdir()
    config = {"model_type": "llama", "num_hidden_layers": 2, "num_attention_heads": 4}
    config |= {"num_key_value_heads": 2, "hidden_size": 256, "torch_dtype": "bfloat16"}
    (tmp_path / "Tiny/config.json").write_text(json.dumps(config))
    variables = {"kv_model": "./Tiny", "kv_target_ms": 0.001, "gpus": "none"}
    command = [Path(sys.executable).with_name("nixlops"), "run", "--suite", "kv"]
    command += [f"--extra-vars=nixlops_{name}={value}" for name, value in variables.items()]
    command += ["-e", json.dumps({"nixlops_work_dir": str(work_dir)})]
    done = subprocess.run(
        command, cwd=tmp_path, env=users_environment(), capture_output=True, text=True, check=False
    )
    assert done.returncode == 1, done.stderr
    assert "Tiny's KV cache of 8,192 tokens crosses in" in done.stdout
    results = read_results(tmp_path / "results/latest")
    assert [finding["kind"] for finding in results["findings"]] == ["target"]
    assert results["bad_nodes"] == []
