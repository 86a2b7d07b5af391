"""A ticket's commands really transfer, on this machine, with nothing of nixlops at hand."""

import re
import shlex
import socket
import subprocess
from pathlib import Path

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils import network
from ansible_collections.nixlops.bench.plugins.module_utils.etcd import binary
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.files import read_json, write_json
from support import tickets
from support.hand_overs import SMALL_MODEL
from support.runs import NIXLBENCH, wait_until
from testbed.trees import CACHE

import nixlops

ODD = "it's $(not) a `command`"
needs_nixlbench = pytest.mark.skipif(not NIXLBENCH, reason="NIXLBENCH_BIN names no nixlbench")


@pytest.fixture
def slow(direct):
    """No machine reaches this rate."""
    for host in direct.hosts.values():
        host["nixlops_env"] |= {"UCX_TLS": "tcp,self", "NIXL_NOTE": ODD, "DB_PASS": "hunter22"}
    direct.variables |= {"nixlops_expected_gb_s": 10**5, "nixlops_retests": 0}
    direct.variables["nixlops_address"] = "127.0.0.1"
    direct.variables["nixlops_options"] = {"max_block_size": "2MiB", "num_iter": 2}
    return direct


def vendors_folder(bench):
    files = tickets.unpacked(nixlops.ticket(bench.latest, to=bench.folder))
    assert "hunter22" not in str(files)
    (bench.folder / "vendor").mkdir()
    (bench.folder / "vendor/reproduce.py").write_text(files.get("reproduce.py", ""))

    def in_shell(_, command):
        return [
            "env",
            "-i",
            "-C",
            bench.folder / "vendor",
            "PATH=/usr/bin:/bin",
            "sh",
            "-c",
            command,
        ]

    return files["ticket.txt"], in_shell


def test_the_script_moves_the_judged_block_and_notices_if_it_does_not_arrive(slow):
    sweep = {"op_type": "WRITE", "start_block_size": "512KiB", "max_batch_size": 2}
    slow.fails(suite=[sweep], pairs=[["a", "b"]], judge_block_size="1MiB")
    text, in_shell = vendors_folder(slow)
    gb_s, said = tickets.reproduce(text, in_shell)
    assert gb_s > 0 and f"WRITE of {2 << 20} bytes" in said and said.count("intact") == 2
    assert all(f"NIXL_NOTE={ODD}" in shlex.split(line) for _, line in tickets.commands(text))
    idle = re.sub(r"--iterations=\d+ --warm-up=\d+", "--iterations=0 --warm-up=0", text)
    with pytest.raises(AssertionError, match="CORRUPT"):
        tickets.reproduce(idle, in_shell)


def test_a_hand_over_gives_its_slowest_two_ranks(slow):
    request = {"kv_model": SMALL_MODEL, "kv_tokens": 256, "kv_tp": 2, "kv_requests": 2}
    slow.fails(suite="kv", options={}, kv_prefill="a", **request)
    text, in_shell = vendors_folder(slow)
    gb_s, said = tickets.reproduce(text, in_shell)
    assert gb_s > 0 and "READ of" in said and "intact" in said and "slowest two ranks" in text


@needs_nixlbench
def test_nixlbench_needs_no_etcd_though_the_run_had_one(slow):
    prefix = str(Path(NIXLBENCH).parents[1])
    settings = {"engine": "nixlbench", "install_dir": prefix, "runtime": "etcd"}
    slow.fails(suite=[{"start_block_size": "2MiB"}], pairs=[["a", "b"]], **settings)
    text, in_shell = vendors_folder(slow)
    port = int(re.search(r"--asio_port=(\d+)", text)[1])
    assert tickets.reproduce(text, in_shell, lambda: network.is_listening(port))[0] > 0
    assert "etcd" not in text


@needs_nixlbench
def test_a_nixlbench_without_asio_gets_an_etcd(slow):
    settings = {"engine": "nixlbench", "nixlbench_path": NIXLBENCH}
    slow.fails(suite=[{"start_block_size": "2MiB"}], pairs=[["a", "b"]], **settings)
    inspection = read_json(file := slow.latest / "nodes/b/inspection.json")
    del inspection["facts"]["nixlbench"]["flags"]["asio_port"]
    write_json(file, inspection)
    text, in_shell = vendors_folder(slow)
    [line] = re.findall(r"^    (etcd .*)", text, re.MULTILINE)
    env = {"PATH": f"{binary.obtain(CACHE).parent}:/bin", "TMPDIR": str(slow.folder)}

    def has_registered():
        with socket.create_connection(("127.0.0.1", 23790)) as connection:
            connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            return re.search(rb"^etcd_mvcc_put_total [1-9]", connection.makefile("rb").read(), re.M)

    with subprocess.Popen(["sh", "-c", f"exec {line}"], env=env) as etcd:
        try:
            wait_until(lambda: network.is_listening(23790))
            assert tickets.reproduce(text, in_shell, has_registered)[0] > 0
        finally:
            etcd.terminate()
