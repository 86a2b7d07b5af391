"""Workers' signals, through a real etcd."""

import socket
import threading
from unittest import mock

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract import schedule, signatures
from ansible_collections.nixlops.bench.plugins.module_utils.etcd.client import Etcd
from ansible_collections.nixlops.bench.plugins.module_utils.worker.attempt import Attempt
from ansible_collections.nixlops.bench.plugins.module_utils.worker.line import Line
from ansible_collections.nixlops.bench.plugins.module_utils.worker.offers import offer_ahead
from ansible_collections.nixlops.bench.plugins.module_utils.worker.peers import Peers, in_background
from support.etcd import private_etcd
from support.plans import pair_plan
from support.runs import wait_until

CONFIG = {"token": "t", "address": "127.0.0.1", "key": "secret", "port_range": None}
TEST = next(schedule.all_tests(pair_plan(None)))  # from a to b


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


def context_of(endpoint, node, peer, **config):
    changed = threading.Condition()
    peers = joined(endpoint, node, changed)
    peers.allow_to_join(600)  # the peer may join later, and the watch may lag behind that
    peers.turn_to([peer])
    config = CONFIG | {"node": node} | config
    context = mock.Mock(config=config, peers=peers, changed=changed, ports=set(), offered={})
    context.rails_of.return_value = context.watch.rises.return_value = []
    context.secrets.mask = str
    return context


def started(context):
    return in_background(Attempt(context, TEST, 1, "direct", None).run)


def ports_of_test(a, b, target):
    """Start a's part, and play both engines. Returns the port that each was given."""
    attempts, launches = (started(a), target), []
    for context in (a, b):
        launch, _, rank = wait_until(lambda own=context: own.engine.start.call_args).args
        rank.output("stdout", signatures.LISTENING)
        launches.append((launch, rank))
    for (_, rank), attempt in zip(launches, attempts, strict=True):
        rank.end(0)
        attempt.join()
    return [launch.port for launch, _ in launches]


def test_a_test_waits_for_a_peer_that_has_yet_to_join(endpoint):
    b = context_of(endpoint, "b", "a")
    target = started(b)
    wait_until(lambda: inbox(endpoint, "a")[0])
    assert b.peers.why_gone("a") is None

    first, second = ports_of_test(context_of(endpoint, "a", "b"), b, target)
    assert first == second


def test_a_port_whose_worker_has_died_is_not_put_down_to_a_firewall(endpoint):
    dead, context = joined(endpoint, "a"), context_of(endpoint, "b", "a")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for signal, value in (("ready", ""), ("port", str(closed.getsockname()[1]))):
            dead.send("b", f"{TEST.label}/1/{signal}", value)
        attempt = started(context)
        wait_until(lambda: dead.received(f"{TEST.label}/1/reached") is not None)
    dead.leave()
    attempt.join()
    [record] = context.spool.write.call_args_list
    assert record.kwargs["fields"]["reason"] == "the worker on a is gone"


def test_a_port_that_was_offered_ahead_starts_its_test_without_etcd(endpoint):
    a, b = context_of(endpoint, "a", "b"), context_of(endpoint, "b", "a")
    offer_ahead(a, TEST)
    wait_until(lambda: b.peers.received(f"{TEST.label}/1/port"))
    a.peers.send = b.peers.send = lambda *_: None
    [port] = a.ports
    stranger = Line(Attempt(b, TEST, 1, "direct", None)._group, "another key", b.changed)
    stranger.call(("127.0.0.1", port))

    assert ports_of_test(a, b, started(b)) == [port, port]
    assert stranger.heard == {}


def test_a_port_that_was_out_of_reach_before_its_test_is_tried_again(endpoint, monkeypatch):
    a, b = context_of(endpoint, "a", "b"), context_of(endpoint, "b", "a")
    offer_ahead(a, TEST)
    [port] = a.ports
    with monkeypatch.context() as link_down:
        link_down.setattr(Line, "call", call := mock.Mock(side_effect=TimeoutError))
        target = started(b)
        wait_until(lambda: call.called)

    assert ports_of_test(a, b, target) == [port, port]


def test_a_test_starts_though_its_idle_line_was_dropped(endpoint, monkeypatch):
    monkeypatch.setattr(Line, "say_up", lambda _: None)
    a, b = context_of(endpoint, "a", "b"), context_of(endpoint, "b", "a")
    offer_ahead(a, TEST)
    [port] = a.ports
    assert ports_of_test(a, b, started(b)) == [port, port]


def test_no_port_of_a_range_is_held_ahead(endpoint):
    a = context_of(endpoint, "a", "b", port_range=[30000, 30100])
    offer_ahead(a, TEST)
    assert (a.ports, a.offered) == (set(), {})
