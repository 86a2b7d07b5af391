"""Workers' signals, through a real etcd."""

import socket
import threading
from unittest import mock

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract import schedule
from ansible_collections.nixlops.bench.plugins.module_utils.etcd.client import Etcd
from ansible_collections.nixlops.bench.plugins.module_utils.worker.attempt import Attempt
from ansible_collections.nixlops.bench.plugins.module_utils.worker.peers import Peers
from support.etcd import private_etcd
from support.plans import pair_plan
from support.runs import wait_until

CONFIG = {"token": "t", "address": "127.0.0.1", "key": "secret", "port_range": None}


@pytest.fixture
def endpoint(work_dir):
    with private_etcd(work_dir) as (url, _):
        yield url


def joined(endpoint, node, changed=None):
    return Peers(Etcd.plain(endpoint), CONFIG | {"node": node}, changed or threading.Condition())


def inbox(endpoint, node):
    return Etcd.plain(endpoint).read(f"nixlops/t/inbox/{node}/")


def test_signals_that_queue_up_share_their_requests(endpoint):
    a, b = joined(endpoint, "a"), joined(endpoint, "b")
    _, before = inbox(endpoint, "b")
    with a._outbox._changed:
        for number in range(100):
            a.send("b", f"{number}/ready", str(number))
    a.flush()
    keys, after = inbox(endpoint, "b")
    assert (len(keys), after - before) == (100, 4)
    assert wait_until(lambda: b.received("99/ready")) == "99"


def test_a_signal_arrives_after_its_connection_has_been_cut(endpoint):
    a, b = joined(endpoint, "a"), joined(endpoint, "b")
    a.send("b", "1/ready")
    a.flush()
    a._etcd._line.sock.shutdown(socket.SHUT_RDWR)
    a.send("b", "1/end", "ok")
    assert wait_until(lambda: b.received("1/end")) == "ok"


def test_the_signals_of_a_test_go_only_once_its_last_has_come(endpoint):
    a, b = joined(endpoint, "a"), joined(endpoint, "b")
    b.discard("1/", last="end")
    for signal in ("1/ready", "1/end", "2/ready"):
        a.send("b", signal, "said")
    wait_until(lambda: b.received("2/ready"))
    b.discard("2/", last="end")
    b.flush()
    [left] = inbox(endpoint, "b")[0]
    assert "/2/ready" in left


def test_a_port_whose_worker_has_died_is_not_put_down_to_a_firewall(endpoint):
    changed, test = threading.Condition(), next(schedule.all_tests(pair_plan(None)))
    dead, peers = joined(endpoint, test.initiator), joined(endpoint, test.target, changed)
    peers.turn_to([test.initiator])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for signal, value in (("ready", ""), ("port", str(closed.getsockname()[1]))):
            dead.send(test.target, f"{test.label}/1/{signal}", value)
        config = CONFIG | {"node": test.target}
        context = mock.Mock(config=config, peers=peers, changed=changed, ports=set())
        context.rails_of.return_value = context.watch.rises.return_value = []
        attempt = threading.Thread(target=Attempt(context, test, 1, "direct", None).run)
        attempt.start()
        wait_until(lambda: dead.received(f"{test.label}/1/reached") is not None)
    dead.leave()
    attempt.join()
    [record] = context.spool.write.call_args_list
    assert record.kwargs["fields"]["reason"] == f"the worker on {test.initiator} is gone"
