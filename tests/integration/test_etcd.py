"""Against real etcd servers: the user's own, with and without TLS, and the private one."""

import contextlib
import functools
import hashlib
import http.server
import itertools
import os
import shutil
import tarfile
import threading
import time
from pathlib import Path

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.etcd import binary, server
from ansible_collections.nixlops.bench.plugins.module_utils.etcd.client import Etcd, EtcdError
from ansible_collections.nixlops.bench.plugins.module_utils.etcd.mirror import Mirror
from ansible_collections.nixlops.bench.plugins.module_utils.etcd.signing import Signer
from ansible_collections.nixlops.bench.plugins.module_utils.workspace import Workspace
from support.etcd import find_binary, private_etcd, users_etcd
from support.runs import NIXLBENCH, local_nodes, wait_until

from nixlops import NixlopsError


@pytest.fixture(scope="module")
def etcd_binary():
    return find_binary()


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_the_users_etcd_is_used_and_keeps_only_its_own_keys(bench, direct, tmp_path, tls):
    bench.inventory = local_nodes("a", "b")
    runner = bench if tls else direct
    theirs = {"nixlops/other-run/alive/a": "1", "xferbench/default//size": "2", "v1/instance": "3"}
    engine = {"engine": "nixlbench", "nixlbench_path": NIXLBENCH, "runtime": "etcd"}
    with users_etcd(tmp_path, tls=tls) as (etcd, settings):
        for key, value in theirs.items():
            etcd.put(key, value)
        before = etcd.read("x")[1]
        runner.passes(pairs=[["a", "b"]], **settings, **(engine if NIXLBENCH and not tls else {}))
        assert etcd.read("x")[1] > before
        history = etcd.watch("v1/", 0, 30, lambda _: None)  # fails once it has been compacted
        assert next(history) == ("v1/instance", "3")
        assert {**etcd.read("n")[0], **etcd.read("v")[0], **etcd.read("x")[0]} == theirs


def test_signals_that_a_stranger_writes_are_ignored(standin, tmp_path):
    standin.inventory = local_nodes("a", "b")
    with users_etcd(tmp_path) as (etcd, settings):
        playbook, forged = standin.start(**settings), set()
        wait_until((standin.latest / "run.json").exists)
        for node, signal, test in itertools.product("ab", ("port", "end"), "1234"):
            key = f"nixlops/{standin.token}/inbox/{node}/{test}/1/{signal}"
            etcd.put(key, "failed")
            etcd.put(Signer("guess").sealed(key, "failed"), "")
        while playbook.poll() is None:
            for key in etcd.read(f"nixlops/{standin.token}/alive/")[0].keys() - forged:
                forged.add(key)
                etcd.put(key, "no address")
            time.sleep(0.05)
    assert (playbook.returncode, len(forged)) == (0, 2), standin.output


def test_an_etcd_whose_certificate_is_not_trusted_is_refused(direct, tmp_path):
    with users_etcd(tmp_path, tls=True) as (_, settings):
        direct.fails(etcd_endpoint=settings["etcd_endpoint"])
    assert "certificate verify failed" in direct.output


def test_a_private_etcd_ignores_ambient_settings_and_is_reused(etcd_binary, work_dir, monkeypatch):
    monkeypatch.setenv("ETCD_DATA_DIR", "/somebody/else")
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    workspace = Workspace(work_dir / "nixlops-etcd")
    try:
        endpoint = server.start(workspace, etcd_binary, "127.0.0.1", None, 60)
        assert server.running_endpoint(workspace, "127.0.0.1", 60) == endpoint
        assert server.running_endpoint(workspace, "127.0.0.1", 6000) is None
    finally:
        workspace.remove()


def test_a_private_etcd_forgets_its_history_and_a_late_watch_misses_nothing(work_dir):
    def is_compacted(revision):
        with pytest.raises(EtcdError) as ended:
            list(etcd.watch("inbox/", revision, 0.2, lambda _: None))
        return "cancelled" in str(ended.value)

    def late(request):
        revision = request()
        if not etcd.read("inbox/new")[0]:
            etcd.delete("inbox/old")
            etcd.put(signer.sealed("inbox/new", "2"), "")
            wait_until(lambda: is_compacted(revision))
        return revision

    with private_etcd(work_dir) as (endpoint, _):
        etcd, signer = Etcd.plain(endpoint), Signer("secret")
        etcd.put(signer.sealed("inbox/old", "1"), "")
        with contextlib.closing(
            Mirror(etcd, "inbox/", threading.Condition(), late, signer)
        ) as seen:
            wait_until(lambda: seen.present == {"inbox/new"})
            etcd.put(signer.sealed("inbox/next", "3"), "")
            wait_until(lambda: "inbox/next" in seen.present)
        assert seen.values == {"inbox/old": "1", "inbox/new": "2", "inbox/next": "3"}


def test_a_private_etcd_that_fails_to_start_leaves_nothing(work_dir):
    with pytest.raises(NixlopsError, match="did not become healthy"):
        server.start(
            Workspace(work_dir / "nixlops-etcd"), Path("/bin/false"), "127.0.0.1", None, 60
        )


def test_the_binary_comes_from_path_else_from_a_release_with_the_right_checksum(
    etcd_binary, tmp_path, monkeypatch
):
    with tarfile.open(
        tmp_path / "etcd.tar.gz", "w:gz", compresslevel=1, dereference=True
    ) as archive:
        archive.add(etcd_binary, "etcd-v3-linux/etcd")
    checksum = hashlib.sha256((tmp_path / "etcd.tar.gz").read_bytes()).hexdigest()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    cache, programs = tmp_path / "cache", tmp_path / "bin"
    programs.mkdir()
    monkeypatch.setenv("PATH", str(programs))  # so there is no apt-get either
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{mirror.server_port}/etcd.tar.gz"
        with pytest.raises(NixlopsError, match=f"has SHA-256 {checksum}, not"):
            binary.obtain(cache, url)
        assert not list(cache.glob("etcd-*"))
        downloaded = binary.obtain(cache, url, checksum)
        mirror.shutdown()
    assert downloaded.is_relative_to(cache)
    assert os.access(downloaded, os.X_OK)
    shutil.copy(downloaded, programs)
    assert binary.obtain(cache) == programs / "etcd"
