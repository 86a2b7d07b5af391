"""A real Prometheus that scrapes the endpoints of the fake GPUs' Service."""

import contextlib
import json
import socket
import subprocess
import urllib.parse
import urllib.request

from .cluster import kubectl


@contextlib.contextmanager
def scraping(folder, namespace):
    """Yields a function from a query to its values by node and device."""
    # Debian builds it without the discovery for Kubernetes.
    [found] = json.loads(kubectl("get", "endpointslices", "-n", namespace, "-ojson"))["items"]
    port = found["ports"][0]["port"]
    targets = [
        {"targets": [f"{one['addresses'][0]}:{port}"], "labels": {"node": one["nodeName"]}}
        for one in found["endpoints"]
    ]
    job = {"job_name": "fake", "scrape_interval": "1s", "static_configs": targets}
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"

    def ask(query):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        try:
            with urllib.request.urlopen(url) as response:
                series = json.load(response)["data"]["result"]
        except OSError:  # it is still starting
            return {}
        labels = (one["metric"] for one in series)
        keys = ((own["node"], own.get("device") or own.get("dev_file")) for own in labels)
        return {key: float(one["value"][1]) for key, one in zip(keys, series, strict=True)}

    flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    with subprocess.Popen(["prometheus", *flags, f"--web.listen-address={address}"]) as process:
        try:
            yield ask
        finally:
            process.kill()
