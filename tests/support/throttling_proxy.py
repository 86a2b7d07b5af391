"""A proxy in front of the testbed's API server, which throttles, and whose tokens expire.

The API server's own tokens last ten minutes at least. So the proxy takes those of
`kubeconfigs.with_plugin`, and goes on with the administrator's certificate.
"""

import base64
import contextlib
import http.client
import json
import selectors
import socket
import socketserver
import ssl
import threading
import time
from collections import Counter
from urllib.parse import urlsplit

import yaml

from . import kubeconfigs

TOKEN_SECONDS = 2  # from its first use
_SLOW_REFUSALS = 25  # one in so many asks for a pause of a second, and the others for none


def _tls(folder, cluster, user):
    authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
    pem = (base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key"))
    (folder / "client.pem").write_bytes(b"\n".join(pem))
    context = ssl.create_default_context(cadata=authority)
    context.load_cert_chain(folder / "client.pem")
    return context


def _relay(near, far):
    """In one thread, since TLS does not take two."""
    with selectors.DefaultSelector() as selector:
        selector.register(near, selectors.EVENT_READ, far)
        selector.register(far, selectors.EVENT_READ, near)
        far.settimeout(0.05)  # what has come may be a part of TLS itself
        while True:
            for key, _ in selector.select():
                try:
                    data = key.fileobj.recv(1 << 16)
                except TimeoutError:
                    continue
                if not data:
                    return
                far.settimeout(None)
                key.data.sendall(data)
                far.settimeout(0.05)


class _Request(socketserver.StreamRequestHandler):
    """One for each connection."""

    disable_nagle_algorithm = True

    def _refuse(self, code, reason, *headers):
        body = json.dumps({"kind": "Status", "code": code, "reason": reason, "message": reason})
        head = [f"HTTP/1.1 {code} {reason}", f"Content-Length: {len(body)}", *headers]
        self.wfile.write("\r\n".join([*head, "Connection: close", "", body]).encode())

    def _forward(self, first, headers, body):
        del headers["Authorization"]
        if "Upgrade" not in headers:
            headers["Connection"] = "close"
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        address = self.server.upstream
        with socket.create_connection(address) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self.server.tls.wrap_socket(plain, server_hostname=address[0]) as far:
                far.sendall(f"{first}{head}\r\n".encode() + body)
                _relay(self.request, far)

    def handle(self):
        with contextlib.suppress(OSError):
            if not (first := self.rfile.readline().decode()):
                return
            headers = http.client.parse_headers(self.rfile)
            body = self.rfile.read(int(headers["Content-Length"] or 0))
            match self.server.judge(headers["Authorization"]):
                case 401, _:
                    self._refuse(401, "Unauthorized")
                case 429, seconds:
                    self._refuse(429, "TooManyRequests", f"Retry-After: {seconds}")
                case _:
                    self._forward(first, headers, body)


class Proxy(socketserver.ThreadingTCPServer):
    """`answers` counts 401, 429 and, as None, the requests that have passed."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, admin_kubeconfig, folder):
        super().__init__(("127.0.0.1", 0), _Request)
        admin = yaml.safe_load(admin_kubeconfig.read_text())
        cluster, user = admin["clusters"][0]["cluster"], admin["users"][0]["user"]
        url = urlsplit(cluster["server"])
        self.upstream, self.tls = (url.hostname, url.port), _tls(folder, cluster, user)
        self.kubeconfig = kubeconfigs.write(
            folder, self.server_address[1], kubeconfigs.with_plugin(folder)
        )
        self.answers, self._first_use, self._lock = Counter(), {}, threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def judge(self, token):
        with self._lock:
            now = time.monotonic()
            if self.answers.total() % 3 == 2:
                code = 429
            else:
                is_valid = token and now < self._first_use.setdefault(token, now) + TOKEN_SECONDS
                code = None if is_valid else 401
            self.answers[code] += 1
            return code, int(self.answers[429] % _SLOW_REFUSALS == 0)
