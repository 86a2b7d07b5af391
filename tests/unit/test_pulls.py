"""The Docker SDK against an engine's API on loopback, whose pulls take their time."""

import contextlib
import http.server
import threading
import time

import docker
import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.containers import worker
from ansible_collections.nixlops.bench.plugins.module_utils.containers.reference import Reference

from nixlops import NixlopsError

IMAGE = Reference.parse("registry.invalid/big:1")


@contextlib.contextmanager
def engine(steps, then_hangs):
    is_over = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            self.send_error(404, explain="No such image")

        def do_POST(self):
            self.send_response(200)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for _ in range(steps):
                self.wfile.write(b"2\r\n{}\r\n")
                time.sleep(0.1)
            if then_hangs:
                is_over.wait()
            with contextlib.suppress(OSError):
                self.wfile.write(b"0\r\n\r\n")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield docker.DockerClient(f"tcp://127.0.0.1:{server.server_port}", version="1.45")
        finally:
            is_over.set()
            server.shutdown()


def test_a_pull_may_take_longer_than_its_limit_while_it_makes_progress():
    with engine(steps=40, then_hangs=False) as client:
        assert worker.pull(client, IMAGE, None, silent_seconds=3)


def test_a_pull_that_hangs_is_given_up():
    hangs = engine(steps=1, then_hangs=True)
    with hangs as client, pytest.raises(NixlopsError, match="big:1: no progress for 1 s"):
        worker.pull(client, IMAGE, None, silent_seconds=1)
