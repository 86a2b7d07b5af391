"""Kubeconfigs for servers on this machine."""

import json

_PLUGIN_API = "client.authentication.k8s.io/v1"


def write(folder, port, user=None):
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "users": [{"name": "test", "user": user or {"token": "test"}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    return folder / "kubeconfig"


def with_plugin(folder):
    """A user whose every token is new, and near its end. They are listed in FOLDER/tokens."""
    status = {"token": "%s", "expirationTimestamp": "%s"}
    answer = json.dumps({"apiVersion": _PLUGIN_API, "kind": "ExecCredential", "status": status})
    script = (
        'read token < /proc/sys/kernel/random/uuid; echo "$token" >> "$1"; '
        'printf "$0" "$token" "$(date -u -d +1min +%FT%TZ)"'
    )
    arguments = ["-c", script, answer, str(folder / "tokens")]
    return {"exec": {"apiVersion": _PLUGIN_API, "command": "sh", "args": arguments}}
