"""When a poll of a worker's spool replies."""

import io
import json
import sys
from types import SimpleNamespace

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract import layout
from ansible_collections.nixlops.bench.plugins.module_utils.worker import control
from ansible_collections.nixlops.bench.plugins.module_utils.worker.spool import Spool

WAIT = 15


@pytest.mark.parametrize(
    ("spool_stays", "leads", "seconds"),
    [(False, False, 0), (False, True, 0), (True, True, 1), (True, False, WAIT)],
)
def test_a_finished_round_waits_only_in_a_spool_that_outlives_its_worker(
    tmp_path, monkeypatch, capsys, spool_stays, leads, seconds
):
    spool = Spool(tmp_path / layout.SPOOL)
    spool.write("round", round=1, leads=leads)
    spool.close()
    pauses = []
    clock = SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append)
    request = {"offset": 0, "wait": WAIT, "spool_stays": spool_stays}
    monkeypatch.setattr(control, "time", clock)
    monkeypatch.setattr(control, "worker_state", lambda _: "running")
    monkeypatch.setattr(sys, "argv", [str(tmp_path / layout.BUNDLE)])
    monkeypatch.setattr(sys, "stdin", io.StringIO(json.dumps(request)))

    control.follow()

    reply = [json.loads(line)["type"] for line in capsys.readouterr().out.split("\n") if line]
    assert (reply, sum(pauses)) == (["round", "state"], pytest.approx(seconds, abs=0.11))
