"""Stand-ins for the stock images, under their own names, in the storage layout of a registry.

The test engines and nodes use that registry as their mirror, so the product's defaults work.
"""

import hashlib
import io
import json
import tarfile
import tempfile
import zipfile
from pathlib import Path

from . import trees

HUB = "10.78.0.254"
NODE_FILES = Path(__file__).with_name("node")
NODE_IMAGE = f"kindest/node:v{trees.KUBERNETES}"
OCI = "application/vnd.oci.image"
PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Idle Go programs spend their time on garbage, and on waking a second thread.
THRIFTY_GO = ["GOGC=400", "GOMAXPROCS=1"]
PIP_SETTINGS = f"[global]\nno-index = true\nfind-links = http://{HUB}:8000\ntrusted-host = {HUB}\n"
REGISTRY_SETTINGS = (
    "version: 0.1\nhttp: {addr: ':5000'}\n"
    "storage: {filesystem: {rootdirectory: /var/lib/registry}}\n"
)


def _as_root(member):
    member.uid = member.gid = 0
    return member


class Storage:
    def __init__(self, folder):
        self._root = folder / "docker/registry/v2"

    def _blob(self, content, kind):
        digest = hashlib.sha256(content).hexdigest()
        folder = self._root / "blobs/sha256" / digest[:2] / digest
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "data").write_bytes(content)
        return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{digest}", "size": len(content)}

    def _link(self, repository, place, blob):
        folder = self._root / "repositories" / repository / place
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "link").write_text(blob["digest"])

    def _manifest(self, repository, kind, **content):
        document = {"schemaVersion": 2, "mediaType": f"{OCI}.{kind}", **content}
        blob = self._blob(json.dumps(document).encode(), kind)
        self._link(repository, "_manifests/revisions/" + blob["digest"].replace(":", "/"), blob)
        return blob

    def layer(self, files):
        """From paths in the image to trees, files or text. Uncompressed, which is far faster."""
        content = io.BytesIO()
        with tarfile.open(fileobj=content, mode="w") as archive:
            for name, source in files.items():
                if isinstance(source, Path):
                    archive.add(source, name, filter=_as_root)
                else:
                    member = tarfile.TarInfo(name)
                    member.size = len(source)
                    archive.addfile(member, io.BytesIO(source.encode()))
        return self._blob(content.getvalue(), "layer.v1.tar")

    def image(self, name, layers_by_architecture, **settings):
        repository, tag = name.split(":")
        manifests = []
        for architecture, layers in layers_by_architecture.items():
            platform = {"architecture": architecture, "os": "linux"}
            rootfs = {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]}
            document = {**platform, "rootfs": rootfs, "config": {"Env": [PATH], **settings}}
            config = self._blob(json.dumps(document).encode(), "config.v1+json")
            for blob in (config, *layers):
                self._link(repository, "_layers/" + blob["digest"].replace(":", "/"), blob)
            manifest = self._manifest(repository, "manifest.v1+json", config=config, layers=layers)
            manifests.append({**manifest, "platform": platform})
        index = self._manifest(repository, "index.v1+json", manifests=manifests)
        self._link(repository, f"_manifests/tags/{tag}/current", index)


def _add_base_images(storage, python_trees):
    pip = storage.layer({"etc/pip.conf": PIP_SETTINGS})
    layers = {name: [storage.layer({".": tree}), pip] for name, tree in python_trees.items()}
    storage.image("library/python:3.12-slim", layers, Cmd=["python3"])


def add_ubuntu(storage, runtime):
    with tempfile.TemporaryDirectory() as scratch:
        applet = Path(scratch, "applet")
        applet.symlink_to("/usr/bin/busybox")
        applets = storage.layer({f"usr/bin/{name}": applet for name in ("sh", "cat", "sleep")})
    storage.image("library/ubuntu:24.04", {"amd64": [storage.layer({".": runtime}), applets]})


def _add_plugin_image(storage, python, wheels):
    """For the stand-in chart, which brings the code."""
    with tempfile.TemporaryDirectory() as scratch:
        for pattern in ("grpcio*x86_64*", "protobuf*x86_64*", "typing_extensions*"):
            zipfile.ZipFile(*wheels.glob(pattern)).extractall(scratch)
        Path(scratch).chmod(0o755)
        packages = storage.layer({"usr/lib/python3/dist-packages": Path(scratch)})
    storage.image("library/grpc:1", {"amd64": [storage.layer({".": python}), packages]})


def _add_cluster_images(storage, engine, runtime, node, programs):
    base = storage.layer({".": runtime})

    def one_program(name, source, files=(), **settings):
        program = storage.layer({f"usr/local/bin/{source.name}": source, **dict(files)})
        storage.image(name, {"amd64": [base, program]}, Env=[PATH, *THRIFTY_GO], **settings)

    for part in ("apiserver", "controller-manager", "scheduler", "proxy"):
        name = f"kube-{part}"
        one_program(f"{name}:v{trees.KUBERNETES}", programs / name)
    one_program(
        "coredns/coredns:v1.8.4", programs / "coredns", Entrypoint=["coredns"], User="65532"
    )
    one_program("etcd:3.5.21-0", engine / "usr/bin/etcd")
    one_program(
        "library/registry:2",
        engine / "usr/bin/docker-registry",
        {"etc/registry.yml": REGISTRY_SETTINGS},
        Entrypoint=["docker-registry", "serve", "/etc/registry.yml"],
    )
    storage.image("pause:3.10", {"amd64": [base]}, Entrypoint=["busybox", "sleep", "infinity"])
    add_ubuntu(storage, runtime)
    files = {f"usr/bin/{name}": programs / name for name in ("kubeadm", "kubectl", "kubelet")}
    files |= {".": NODE_FILES, "kind/version": f"v{trees.KUBERNETES}"}
    files["etc/systemd/system.conf"] = f"[Manager]\nDefaultEnvironment={' '.join(THRIFTY_GO)}\n"
    layers = [storage.layer({".": node}), storage.layer(files)]
    storage.image(NODE_IMAGE, {"amd64": layers}, Entrypoint=["entrypoint"], StopSignal="SIGRTMIN+3")


def build(with_cluster):
    python_trees = {name: trees.python(name) for name in ("amd64", "arm64")}
    makers = (trees.engine, trees.runtime, trees.node, trees.kubernetes) if with_cluster else ()
    cluster_trees = [make() for make in makers]
    wheels = trees.wheels()
    sources = [Path(__file__), *sorted(NODE_FILES.rglob("*"))]
    recipe = [path.read_text() for path in sources if path.is_file()]

    def fill(folder):
        _add_base_images(Storage(folder), python_trees)
        if with_cluster:
            _add_cluster_images(Storage(folder), *cluster_trees)
            _add_plugin_image(Storage(folder), python_trees["amd64"], wheels)

    return trees.cached("mirror", (recipe, python_trees, cluster_trees, wheels), fill)
