"""A stand-in for the API server over HTTP, and for the cluster behind it. Its nodes are simulated.

It has what a run uses: lists, watches, Jobs that become running pods, logs, and exec.
"""

import base64
import contextlib
import hashlib
import itertools
import json
import struct
import threading
from collections import Counter, defaultdict
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from .simulated_nodes import TEST_SECONDS

GPU_NODE = {"cpu": "96", "memory": "2000Gi", "hugepages-2Mi": "10Gi", "nvidia.com/gpu": "8"}
DRA_GROUP = "resource.nvidia.com"
_LINES_A_TEST = 5
_WEBSOCKET_MARK = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class Refusal(Exception):
    def __init__(self, code, reason="", message="refused", retry_after=None):
        self.code, self.retry_after = code, retry_after
        self.status = {"kind": "Status", "code": code, "reason": reason, "message": message}


def node(name, offers=None, labels=None):
    resources = GPU_NODE | (offers or {})
    status = {"allocatable": resources, "capacity": dict(resources)}
    status |= {"nodeInfo": {"architecture": "amd64"}}
    status |= {"conditions": [{"type": "Ready", "status": "True"}]}
    return {"metadata": {"name": name, "labels": labels or {}}, "spec": {}, "status": status}


def _selected(item, query):
    def field(path):
        found = item
        for key in path.split("."):
            found = found.get(key, {})
        return found

    lookups = {"labelSelector": item["metadata"].get("labels", {}).get, "fieldSelector": field}
    for selector, look_up in lookups.items():
        for term in filter(None, query.get(selector, "").split(",")):
            name, _, value = term.partition("=")
            if (look_up(name.rstrip("!")) == value) == name.endswith("!"):
                return False
    return True


class Cluster:
    """`objects` are by their plural and name. A test may replace the methods that do nothing."""

    def __init__(self, nodes, offers=None):
        self.simulated = nodes
        self.objects = defaultdict(dict, nodes={name: node(name, offers) for name in nodes.names})
        self.made = defaultdict(list)  # also what has been deleted since
        self.api_groups = set()
        self.forbidden = set()  # verbs and plurals, as an access review names them
        self.has_dra_driver = True  # it answers a ComputeDomain, if `api_groups` has its CRD
        self.tests_a_read = 4  # that a worker has run between two reads of its log
        self.changes, self.changed = [], threading.Condition()
        self.is_closed = False

    def intercept(self, request):
        """May raise a `Refusal`, before the server acts."""

    def admit(self, plural, item):
        """May change the object, or raise a `Refusal`."""

    def after(self, request):
        """May raise a `Refusal`, although the server has acted."""

    def put(self, plural, item, change="ADDED"):
        with self.changed:
            item["metadata"]["resourceVersion"] = str(len(self.changes) + 1)
            self.objects[plural][item["metadata"]["name"]] = item
            if change == "DELETED":
                del self.objects[plural][item["metadata"]["name"]]
            self.changes.append((plural, item, json.dumps({"type": change, "object": item})))
            self.changed.notify_all()

    def tell(self, name, reason, message):
        event = {"metadata": {"name": f"{name}.{len(self.changes)}"}, "reason": reason}
        self.put("events", event | {"involvedObject": {"name": name}, "message": message})

    def start_pod(self, owner):
        pod, name = json.loads(json.dumps(owner["spec"]["template"])), owner["metadata"]["name"]
        pod["metadata"] |= {"name": f"{name}-{len(self.changes):05x}", "namespace": "default"}
        pod["metadata"] |= {"creationTimestamp": "1", "ownerReferences": [{"name": name}]}
        try:
            self.admit("pods", pod)
        except Refusal as refusal:
            self.tell(name, "FailedCreate", refusal.status["message"])
            return
        for claim in pod["spec"].get("resourceClaims", ()):
            if claim["resourceClaimTemplateName"] not in self.objects["resourceclaimtemplates"]:
                self.tell(name, "FailedCreate", "the template of a claim is not found")
                return
        if affinity := pod["spec"].get("affinity"):
            [terms] = affinity["nodeAffinity"].values()
            [pod["spec"]["nodeName"]] = terms["nodeSelectorTerms"][0]["matchFields"][0]["values"]
            self.simulated.start_container(pod["spec"]["nodeName"])
        pod["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        self.put("pods", pod)
        self.tell(pod["metadata"]["name"], "Started", "Started container")

    def stop_pods(self, owner):
        for pod in list(self.objects["pods"].values()):
            if pod["metadata"].get("ownerReferences") == [{"name": owner}]:
                self.put("pods", pod, "DELETED")

    def create(self, plural, item, query):
        self.admit(plural, item)
        name = item["metadata"]["name"]
        if "dryRun" in query:
            return item
        if name in self.objects[plural]:
            raise Refusal(409, "AlreadyExists", f'{plural} "{name}" already exists')
        item["metadata"]["uid"] = f"uid-{name}"
        self.put(plural, item)
        self.made[plural].append(item)
        if item.get("spec", {}).get("suspend"):
            self.tell(name, "Suspended", "Job suspended")
        elif plural in ("jobs", "deployments"):
            self.start_pod(item)
        elif plural == "computedomains" and self.has_dra_driver:
            template = item["spec"]["channel"]["resourceClaimTemplate"]
            self.put("resourceclaimtemplates", {"metadata": dict(template)})
        return item

    def find(self, plural, name):
        if name not in self.objects[plural]:
            raise Refusal(404, "NotFound", f'{plural} "{name}" not found')
        return self.objects[plural][name]

    def page(self, plural, query):
        with self.changed:
            items, version = list(self.objects[plural].values()), len(self.changes)
        items = [item for item in items if _selected(item, query)]
        first, version = map(int, query.get("continue", f"0 {version}").split())
        last = first + int(query.get("limit", len(items)))
        rest = {"continue": f"{last} {version}"} if last < len(items) else {}
        return {"items": items[first:last], "metadata": {"resourceVersion": str(version), **rest}}

    def watch(self, plural, query):
        seen = int(query["resourceVersion"])
        while True:
            with self.changed:
                has_news = lambda: self.is_closed or len(self.changes) > seen  # noqa: B023, E731
                if not self.changed.wait_for(has_news, int(query["timeoutSeconds"])):
                    return
                news, seen = self.changes[seen:], len(self.changes)
            if self.is_closed:
                return
            yield from (text for kind, i, text in news if kind == plural and _selected(i, query))

    def log(self, pod, query):
        """A line's time stamp is that of its test."""
        worker = self.simulated.workers.get(pod["spec"].get("nodeName"))
        if not worker:
            return
        first = max(len(worker.lines) - int(query.get("tailLines", len(worker.lines))), 0)
        if "sinceTime" in query:
            second = int(datetime.fromisoformat(query["sinceTime"]).timestamp())
            first = second // TEST_SECONDS * _LINES_A_TEST
        for _ in range(0 if "follow" in query else self.tests_a_read):
            worker.advance()
        lines = worker.log(first) if "follow" in query else worker.lines[first:]
        for number, line in enumerate(lines, start=first):
            time = datetime.fromtimestamp(number // _LINES_A_TEST * TEST_SECONDS, UTC)
            yield f"{time:%FT%T}.000000000Z {line}" if "timestamps" in query else line

    def answer(self, request):
        """An object, or the lines of a stream."""
        method, plural, name, query = request.command, request.plural, request.name, request.query
        if plural == "version":
            return {"gitVersion": "v1.34.0"}
        is_added = plural in ("v1", "clusterpolicies", "computedomains")
        if is_added and request.group not in self.api_groups:
            raise Refusal(404, "NotFound")
        if (plural, request.group) == ("v1", DRA_GROUP):
            return {"resources": [{"name": "computedomains"}]}
        if plural == "selfsubjectaccessreviews":
            asked = request.body["spec"]["resourceAttributes"]
            return {"status": {"allowed": (asked["verb"], asked["resource"]) not in self.forbidden}}
        if method == "POST":
            return self.create(plural, request.body, query)
        if not name:
            return (self.watch if "watch" in query else self.page)(plural, query)
        item = self.find(plural, name)
        if request.part == "log":
            return self.log(item, query)
        if method == "PATCH":
            for part, changes in request.body.items():
                item[part] |= changes
        elif method == "DELETE":
            self.put(plural, item, "DELETED")
            self.stop_pods(name)
        return item


class _Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def _read(self):
        url = urlsplit(self.path)
        self.words = parse_qs(url.query).get("command")
        self.query = {name: values[-1] for name, values in parse_qs(url.query).items()}
        parts = url.path.strip("/").split("/")
        self.group = parts[1] if parts[0] == "apis" else ""
        parts = parts[{"api": 2, "apis": 3}.get(parts[0], 0) :] or ["v1"]
        parts = parts[2:] if parts[0] == "namespaces" else parts
        self.plural, self.name, self.part = [*parts, None, None][:3]
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        self.verb = self.part or ("watch" if "watch" in self.query else self.command)

    def _begin(self, code, **headers):
        self.send_response(code)
        for name, value in headers.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def _send(self, code, content, **headers):
        text = json.dumps(content).encode()
        self._begin(code, Content_Length=len(text), **headers)
        self.wfile.write(text)

    def _stream(self, lines):
        self._begin(200, Transfer_Encoding="chunked")
        is_live = "watch" in self.query or "follow" in self.query
        texts = (f"{line}\n" for line in lines)
        for text in texts if is_live else filter(None, ["".join(texts)]):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(text), text.encode()))
        self.wfile.write(b"0\r\n\r\n")

    def upgrade(self):
        key = self.headers["Sec-WebSocket-Key"] + _WEBSOCKET_MARK
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        upgraded = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": accept}
        self._begin(101, Sec_WebSocket_Protocol="v4.channel.k8s.io", **upgraded)
        self.close_connection = True

    def _receive_frame(self):
        size = self.rfile.read(2)[1] & 0x7F
        if size >= 126:
            size = int.from_bytes(self.rfile.read(2 if size == 126 else 8))
        mask = itertools.cycle(self.rfile.read(4))
        return bytes(byte ^ key for byte, key in zip(self.rfile.read(size), mask, strict=False))

    def _execute(self, cluster):
        pod = cluster.find("pods", self.name)
        self.upgrade()
        line = self._receive_frame()[1:].decode()
        done = cluster.simulated.execute(pod["spec"]["nodeName"], self.words, line)
        status = json.dumps({"status": "Failure" if done["rc"] else "Success"})
        for channel, text in enumerate((done["stdout"], done["stderr"], status), start=1):
            self.wfile.write(
                struct.pack("!BBQB", 0x82, 127, len(text) + 1, channel) + text.encode()
            )
        self.wfile.write(b"\x88\x00")

    def _serve(self):
        server, cluster = self.server, self.server.cluster
        self._read()
        with contextlib.suppress(OSError):  # the client has gone
            try:
                with server.counted(self):
                    cluster.intercept(self)
                    answer = None if self.part == "exec" else cluster.answer(self)
                    cluster.after(self)
                if answer is None:
                    self._execute(cluster)
                elif isinstance(answer, dict):
                    self._send(200, answer)
                else:
                    self._stream(answer)
            except Refusal as refusal:
                self._send(refusal.code, refusal.status, Retry_After=refusal.retry_after)
            return
        self.close_connection = True

    do_GET = do_POST = do_PATCH = do_DELETE = _serve


class Server(ThreadingHTTPServer):
    """`asked` counts the requests by verb and plural."""

    request_queue_size = 256

    def __init__(self, cluster):
        super().__init__(("127.0.0.1", 0), _Request)
        self.cluster, self.asked = cluster, Counter()
        self.in_flight = self.most_in_flight = 0
        self._lock = threading.Lock()

    def handle_error(self, request, address):
        with contextlib.suppress(ConnectionError):
            raise

    @contextlib.contextmanager
    def counted(self, request):
        with self._lock:
            self.asked[request.verb, request.plural] += 1
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            yield
        finally:
            with self._lock:
                self.in_flight -= 1

    @contextlib.contextmanager
    def serving(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield self
        finally:
            with self.cluster.changed:
                self.cluster.is_closed = True
                self.cluster.changed.notify_all()
            self.shutdown()
            self.server_close()
