"""A real Prometheus that finds the fake GPUs' exporters through their Service."""

import contextlib
import json
import socket
import subprocess
import urllib.parse
import urllib.request

from .cluster import KUBECONFIG


@contextlib.contextmanager
def scraping(folder, namespace):
    """Yields a function from a query to its values by node and device."""
    discovery = {"role": "endpoints", "kubeconfig_file": str(KUBECONFIG)}
    job = {
        "job_name": "fake",
        "scrape_interval": "1s",
        "kubernetes_sd_configs": [{**discovery, "namespaces": {"names": [namespace]}}],
        "relabel_configs": [
            {"source_labels": ["__meta_kubernetes_pod_node_name"], "target_label": "node"}
        ],
    }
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
