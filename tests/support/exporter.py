"""The fake GPUs' exporter, as a process on this machine."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from ansible_collections.nixlops.bench.plugins.plugin_utils.images import fake_gpu
from prometheus_client.parser import text_string_to_metric_families

from .runs import wait_until

COMMAND = [sys.executable, "-m", "fake_gpu"]
ENV = {**os.environ, "PYTHONPATH": str(Path(fake_gpu.__file__).parents[1])}


class Exporter:
    def __init__(self, folder):
        self.socket = folder / "socket"
        self.config = folder / "config.json"
        self.log = folder / "log"

    def configure(self, config):
        self.config.with_suffix(".new").write_text(json.dumps(config))
        self.config.with_suffix(".new").replace(self.config)

    def values(self, name):
        port = re.search(r"on port (\d+)", self.log.read_text())[1]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port}/metrics") as response:
            families = text_string_to_metric_families(response.read().decode())
        return [s.value for family in families for s in family.samples if s.name == name]

    def send(self, content):
        """The workload lasts as long as the returned connection."""
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(self.socket))
        line = content if isinstance(content, bytes) else json.dumps(content).encode()
        with contextlib.suppress(BrokenPipeError):  # too long a line is refused before its end
            connection.sendall(line + b"\n")
        return connection

    def client(self, *arguments, devices="card1"):
        command = [*COMMAND, "workload", f"--socket={self.socket}", *arguments]
        env = {**ENV, "FAKE_GPU_DEVICES": devices}
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)


@contextlib.contextmanager
def running(config):
    # pytest's folders are too deep for a socket's address.
    with tempfile.TemporaryDirectory() as folder:
        exporter = Exporter(Path(folder))
        exporter.configure(config)
        flags = [f"--config={exporter.config}", f"--socket={exporter.socket}", "--port=0"]
        with (
            exporter.log.open("w") as log,
            subprocess.Popen(
                [*COMMAND, "exporter", "--node=n", *flags], env=ENV, stderr=log
            ) as own,
        ):
            try:
                wait_until(lambda: exporter.socket.exists() and exporter.socket.stat().st_mode & 2)
                yield exporter
            finally:
                own.kill()
