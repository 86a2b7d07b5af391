"""Debian's Prometheus on loopback. It scrapes the fake GPUs, or Debian's node_exporter."""

import contextlib
import json
import socket
import subprocess
import time
import urllib.parse
import urllib.request

import yaml
from testbed import trees

from .runs import ROOT, wait_until

ALERTS = ROOT / "monitoring/alerts.yml"


def promtool(*arguments, stdin=None):
    command = [trees.prometheus() / "promtool", *arguments]
    finished = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr


@contextlib.contextmanager
def _serving(*command):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    with subprocess.Popen([*command, f"--web.listen-address={address}"]) as process:
        try:
            yield address
        finally:
            process.kill()


@contextlib.contextmanager
def _prometheus(program, folder, targets, rules=()):
    """Yields a function from a query to its series' labels and values."""
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": list(map(str, rules)),
        "scrape_configs": [{"job_name": "test", "static_configs": targets}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    with _serving(program, *flags) as address:

        def ask(query):
            url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
            try:
                with urllib.request.urlopen(url) as response:
                    series = json.load(response)["data"]["result"]
            except OSError:  # it is still starting
                return []
            return [(one["metric"], float(one["value"][1])) for one in series]

        yield ask


@contextlib.contextmanager
def scraping(folder, endpoint_slices):
    """In the container testbed. Yields a function from a query to its values by node and device."""
    # Debian builds it without the discovery for Kubernetes.
    [found] = json.loads(endpoint_slices)["items"]
    port = found["ports"][0]["port"]
    targets = [
        {"targets": [f"{one['addresses'][0]}:{port}"], "labels": {"node": one["nodeName"]}}
        for one in found["endpoints"]
    ]
    with _prometheus("prometheus", folder, targets) as ask:
        yield lambda query: {
            (own["node"], own.get("device") or own.get("dev_file")): value
            for own, value in ask(query)
        }


@contextlib.contextmanager
def alerting(folder, textfiles):
    """Yields a function for the shipped rules' firing alerts: each one's name and own labels."""
    programs = trees.prometheus()
    exporter = [programs / "prometheus-node-exporter", "--collector.disable-defaults"]
    exporter += ["--collector.textfile", f"--collector.textfile.directory={textfiles}"]
    # A group's rules are evaluated in order, so this one shows what the others have seen.
    [group] = yaml.safe_load(ALERTS.read_text())["groups"]
    group["rules"].append({"record": "evaluated", "expr": "timestamp(node_textfile_scrape_error)"})
    (rules := folder / "rules.yml").write_text(json.dumps({"groups": [group]}))
    with (
        _serving(*exporter) as address,
        _prometheus(programs / "prometheus", folder, [{"targets": [address]}], [rules]) as ask,
    ):

        def firing():
            now = time.time()
            wait_until(lambda: ask(f"min_over_time(evaluated[2s]) > {now}"))
            assert [value for _, value in ask("node_textfile_scrape_error")] == [0]
            names = ("alertname", "node", "rail", "direction", "command")
            alerts = ask('ALERTS{alertstate="firing"}')
            return {tuple(own[name] for name in names if name in own) for own, _ in alerts}

        yield firing
