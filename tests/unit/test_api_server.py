"""Requests to a stand-in API server that throttles, fails, falls silent or retires tokens."""

import contextlib
import itertools
import socket
import threading
import time
from types import SimpleNamespace

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.parallel import in_parallel
from ansible_collections.nixlops.bench.plugins.plugin_utils.kube import execution, patience
from ansible_collections.nixlops.bench.plugins.plugin_utils.kube.api import IN_FLIGHT, Api
from ansible_collections.nixlops.bench.plugins.plugin_utils.kube.manifests import name_of
from ansible_collections.nixlops.bench.plugins.plugin_utils.kube.mirror import Mirror
from ansible_collections.nixlops.bench.plugins.plugin_utils.kube.patience import ApiError
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.places import Cluster
from support import kubeconfigs, standin_api
from support.runs import wait_until
from support.standin_api import Refusal

JOB = {"kind": "Job", "metadata": {"name": "j"}, "spec": {"suspend": True}}
POD = {"metadata": {"name": "p"}, "spec": {"nodeName": "n"}}
VERBS = {
    "GET": lambda api: api.items(api.path("Pod")),
    "POST": lambda api: api.create(JOB | {"metadata": {"name": "new"}}),
    "PATCH": lambda api: api.call("PATCH", api.path("Job", "j"), {"spec": {}}),
    "DELETE": lambda api: api.delete("Job", "j"),
    "watch": lambda api: next(api.watch(api.path("Pod"), "0", 5)),
    "log": lambda api: list(api.log("p", "c")),
    "followed log": lambda api: list(api.log("p", "c", follow=60)),
    "exec": lambda api: api.execute("p", "c", ["cat"], "line"),
}


@pytest.fixture
def server():
    echo = lambda node, command, line: {"rc": 0, "stdout": line, "stderr": ""}  # noqa: E731
    cluster = standin_api.Cluster(SimpleNamespace(names=[], workers={}, execute=echo))
    cluster.put("jobs", JOB)
    cluster.put("pods", POD)
    with standin_api.Server(cluster).serving() as server:
        yield server


@pytest.fixture
def connect(server, tmp_path):
    def connect(user=None, port=server.server_port, **further):
        kubeconfig = kubeconfigs.write(tmp_path, port, user)
        return Api(Cluster(str(kubeconfig), None), None, tmp_path, **further)

    return connect


@pytest.fixture
def pauses(monkeypatch):
    """Those between attempts, which pass at once."""
    taken = []
    clock = SimpleNamespace(sleep=taken.append, monotonic=lambda: sum(taken))
    monkeypatch.setattr(patience, "time", clock)
    return taken


def raising(*refusals):
    """For a hook of the cluster: these in turn, and then none."""
    left = itertools.chain(*refusals)

    def hook(request):
        if refusal := next(left, None):
            raise refusal

    return hook


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_outlasts_throttling_and_conflicts(server, connect, pauses, verb):
    refusals = [Refusal(429, retry_after=7), Refusal(409, "Conflict")] * 5
    server.cluster.intercept = raising(refusals)
    VERBS[verb](connect())
    assert server.asked.total() == 11
    assert [pause >= 7 for pause in pauses] == [True, False] * 5


@pytest.mark.parametrize("verb", VERBS)
def test_throttling_without_end_is_an_error_but_is_waited_out_only_once(
    server, connect, pauses, verb
):
    server.cluster.intercept = raising(itertools.repeat(Refusal(429, "", "slow down", 20)))
    api = connect()
    for _ in range(2):
        with pytest.raises(ApiError, match="slow down"):
            VERBS[verb](api)
        assert 300 < sum(pauses) < 330


def test_what_is_forbidden_is_not_asked_again(server, connect):
    server.cluster.intercept = raising([Refusal(403, "Forbidden")])
    with pytest.raises(ApiError):
        VERBS["POST"](connect())
    assert server.asked.total() == 1


def test_an_object_whose_answer_was_lost_is_not_made_twice(server, connect, pauses):
    server.cluster.after = raising([Refusal(504, "Timeout")])
    assert VERBS["POST"](connect())["metadata"]["uid"] == "uid-new"
    assert len(server.cluster.made["jobs"]) == 1


@pytest.mark.parametrize(("is_known", "least", "most"), [(False, 0, 1), (True, 90, 100)])
def test_only_a_server_that_has_answered_is_waited_for(connect, pauses, is_known, least, most):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ApiError, match="no answer from"):
            VERBS["GET"](connect(port=closed.getsockname()[1], is_known=is_known))
    assert least < sum(pauses) < most


def test_few_requests_are_in_flight(server, connect):
    def hold(request):
        wait_until(lambda: server.most_in_flight >= IN_FLIGHT)
        time.sleep(0.05)

    server.cluster.intercept, api = hold, connect()
    in_parallel(lambda verb: VERBS[verb](api), ["GET", "log", "exec"] * 40, threads=None)
    assert server.most_in_flight == IN_FLIGHT


@pytest.mark.parametrize("stage", ["handshake", "silence", "pings"])
def test_an_exec_has_a_deadline(server, connect, monkeypatch, stage):
    over = threading.Event()

    def stall(request):
        if stage != "handshake":
            request.upgrade()
        while not over.wait(0.02):
            request.wfile.write(b"\x89\x00" * (stage == "pings"))
        raise ConnectionResetError

    monkeypatch.setattr(execution, "SECONDS", 0.5)
    server.cluster.intercept = stall
    try:
        with pytest.raises(ApiError, match=r"cannot (enter|use) the pod"):
            VERBS["exec"](connect())
    finally:
        over.set()
    assert server.asked.total() <= 1


def test_a_token_is_renewed_once_for_all_threads(server, connect, tmp_path):
    def tokens():
        return (tmp_path / "tokens").read_text().split()

    def check(request):
        if request.headers["Authorization"].split()[1] in retired:
            raise Refusal(401, "Unauthorized")

    server.cluster.intercept, retired = check, []
    api = connect(kubeconfigs.with_plugin(tmp_path))
    for count in (1, 2):
        in_parallel(lambda verb: VERBS[verb](api), ["GET", "exec"] * 32, threads=None)
        assert len(tokens()) == count
        retired += tokens()


def test_a_plugin_that_fails_once_does_not_leave_the_run_without_a_login(server, connect, tmp_path):
    user, sent = kubeconfigs.with_plugin(tmp_path), []
    arguments, broken = user["exec"]["args"], tmp_path / "broken"
    arguments[1] = f'rm "$2" && exit 1; {arguments[1]}'
    arguments.append(str(broken))

    def check(request):
        sent.append(request.headers["Authorization"])
        if sent[-1] == sent[0]:
            raise Refusal(401, "Unauthorized")

    server.cluster.intercept, api = check, connect(user)
    broken.touch()
    VERBS["GET"](api)
    assert all(sent) and len(set(sent)) == 2


def test_a_token_file_is_read_again_and_a_wrong_token_is_an_error(server, connect, tmp_path):
    def check(request):
        if request.headers["Authorization"] != "Bearer new":
            raise Refusal(401, "Unauthorized", "Unauthorized")

    server.cluster.intercept, file = check, tmp_path / "token"
    file.write_text("old")
    api = connect({"tokenFile": str(file)})
    with pytest.raises(ApiError, match="Unauthorized"):
        VERBS["GET"](api)
    file.write_text("new")
    assert VERBS["exec"](api) == "line\n"


@pytest.mark.parametrize("refusals", [[], [Refusal(410, "Expired")], [Refusal(403)] * 1000])
def test_a_mirror_keeps_up_whatever_becomes_of_its_watch(server, connect, refusals):
    refuse = raising(refusals)
    server.cluster.intercept = lambda request: request.verb == "watch" and refuse(request)
    with contextlib.closing(Mirror(connect(), "Pod", name_of)) as mirror:
        assert all(in_parallel(mirror.get, ["p"] * 64, threads=None))
        server.cluster.put("pods", {"metadata": {"name": "q"}})
        server.cluster.put("pods", POD, "DELETED")
        wait_until(lambda: mirror.get("q") and not mirror.get("p"))
    if not refusals:
        assert server.asked == {("GET", "pods"): 1, ("watch", "pods"): 1}
