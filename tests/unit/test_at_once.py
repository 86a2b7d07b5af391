"""What holds a node's initiators, and lets them go together."""

import os
import subprocess
import sys
import threading
import time

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils import network
from ansible_collections.nixlops.bench.plugins.module_utils.worker.gate import Gate
from ansible_collections.nixlops.bench.plugins.module_utils.worker.valve import Valve

from nixlops import NixlopsError

_WRITER = """
import os, sys
for line in ("before", "mark", "one", "two", "three"):
    os.write(1, line.encode() + b"\\n")
    os.write(2, line.encode() + b"\\n")
"""


def test_a_valve_stops_the_writer_two_lines_after_the_mark_and_loses_none():
    valve = Valve("mark")
    command = [sys.executable, "-c", _WRITER]
    with subprocess.Popen(command, stdout=valve.inlet, stderr=subprocess.PIPE) as writer:
        assert [os.read(valve.outlet.fileno(), 99) for _ in "12"] == [b"before\n", b"mark\n"]
        assert [writer.stderr.readline() for _ in "123"][-1] == b"one\n"
        with pytest.raises(subprocess.TimeoutExpired):
            writer.wait(0.3)
        valve.open()
        with valve.outlet:
            assert (writer.wait(), valve.outlet.read()) == (0, b"one\ntwo\nthree\n")


def test_a_gate_waits_for_no_test_that_has_failed():
    gate, released = Gate(threading.Condition(), "abc", seconds=600), []
    for label in "ab":
        gate.hold(label, time.monotonic(), lambda label=label: released.append(label))
    assert not (gate.is_full() or released)
    gate.excuse("c")
    gate.open_when_due()
    assert released == ["a", "b"]


def test_a_hung_rail_holds_the_others_only_so_long_and_is_not_held_itself():
    gate, released = Gate(threading.Condition(), "ab", seconds=600), []
    gate.hold("a", time.monotonic() - 600, lambda: released.append("a"))
    gate.open_when_due()
    gate.hold("b", time.monotonic(), lambda: released.append("b"))
    assert released == ["a", "b"]


def test_a_promised_port_is_not_handed_out_again():
    with network.listen("127.0.0.1", None) as free:
        port = free.getsockname()[1]
    with network.listen("127.0.0.1", [port - 20, port], range(port - 20, port)) as only:
        assert only.getsockname()[1] == port
    with pytest.raises(NixlopsError, match="already in use"):
        network.listen("127.0.0.1", [port, port], [port])
