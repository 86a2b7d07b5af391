"""File trees from Debian's and conda-forge's packages, built once and kept outside the checkout."""

import copy
import hashlib
import re
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZIP_STORED, ZipFile

from ansible_collections.nixlops.bench.plugins.module_utils.cache import fill_once
from ansible_collections.nixlops.bench.plugins.module_utils.etcd.binary import unpack_debs
from ansible_collections.nixlops.bench.plugins.module_utils.probe import install
from ansible_collections.nixlops.bench.plugins.plugin_utils.images import fake_gpu_source
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.variables import VARIABLES

CACHE = Path(VARIABLES["nixlops_cache_dir"]).expanduser()
KUBERNETES = "1.34.3"
OLDEST_PYTHON = "python=3.9"
# Debian 12's Docker has no buildx.
ENGINE = "docker.io docker-cli docker-buildx docker-registry etcd-server kind iptables iproute2"
ENGINE += " apache2-utils busybox mount procps qemu-user python3"
NODE = "systemd systemd-sysv dbus containerd runc containernetworking-plugins iptables iproute2"
NODE += " conntrack procps python3"
# Debian packages dnf and zypper too, so the host can pose as a system of theirs.
GPU_HOST = "systemd systemd-sysv dbus openssh-server sudo python3 procps docker.io docker-cli"
GPU_HOST += (
    " containerd python3-docker docker-registry apt-utils gpg gpg-agent rpm createrepo-c dnf zypper"
)
PYTHON = "python3 python3-pip libstdc++6 base-files dash coreutils"


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def cached(name, inputs, fill):
    """An entry's name follows from its inputs, so that a changed recipe builds a new one."""
    entry = CACHE / f"test-{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:8]}"
    fill_once(entry, fill)
    return entry


def provide_mmdebstrap():
    if not shutil.which("mmdebstrap"):
        run("apt-get", "-qq", "update")
        run("apt-get", "-qq", "install", "-y", "mmdebstrap", "debian-archive-keyring")


def _debian(name, suite, variant, packages, architecture="amd64", then=lambda tree: None):
    def fill(tree):
        provide_mmdebstrap()
        mirrors = run("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian").split()
        options = [f"--variant={variant}", f"--arch={architecture}", f"--include={packages}"]
        # In its own mount namespace, so that an interrupted build leaves no mount behind.
        command = ["unshare", "--mount", "mmdebstrap", "--quiet", "--skip=check/qemu", *options]
        run(*command, suite, tree, *mirrors[:1])
        for unused in ("usr/share/doc", "usr/share/man", "usr/share/locale", "var/cache/apt"):
            shutil.rmtree(tree / unused, ignore_errors=True)
        then(tree)

    return cached(name, (suite, variant, packages, architecture), fill)


def engine():
    def keep_one_emulator(tree):
        # BuildKit finds it by this name, and then needs no entry in the kernel's binfmt table.
        (tree / "usr/bin/qemu-aarch64").rename(tree / "usr/bin/buildkit-qemu-aarch64")
        for emulator in tree.glob("usr/bin/qemu-*"):
            emulator.unlink()

    return _debian("engine", "trixie", "apt", ENGINE, then=keep_one_emulator)


def node():
    return _debian("node", "bookworm", "apt", NODE)


def gpu_host():
    return _debian("gpu-host", "trixie", "apt", GPU_HOST)


def runtime():
    """Enough for a Go program, a shell and kube-proxy's nft."""
    return _debian("runtime", "trixie", "extract", "base-files busybox nftables")


def python(architecture):
    def compile_library(tree):
        library = Path("usr/lib/python3.11")
        if architecture == "amd64":
            compile_all = [
                "python3",
                "-m",
                "compileall",
                "-q",
                "--invalidation-mode=unchecked-hash",
            ]
            run("chroot", tree, *compile_all, "/" / library, "/usr/lib/python3")
            return
        native = python("amd64")
        for folder in native.rglob("__pycache__"):
            shutil.copytree(folder, tree / folder.relative_to(native), dirs_exist_ok=True)

    if architecture != "amd64":
        python("amd64")  # first: the cache builds one entry at a time
    name = f"python-{architecture}"
    return _debian(name, "bookworm", "extract", PYTHON, architecture, compile_library)


def kubernetes():
    parts = [f"kubernetes-{part}={KUBERNETES}" for part in ("server", "node", "client")]
    packages = [*parts, "coredns=1.8.4", "kubernetes-helm=4.2.0"]

    def fill(entry):
        prefix = entry / "prefix"
        run("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages)
        for program in (prefix / "bin").iterdir():
            shutil.copy(program, entry)
        shutil.rmtree(prefix)

    return cached("kubernetes", packages, fill)


def prometheus():
    """Unpacked, because installing it would start it on this machine."""
    programs = ("prometheus", "promtool", "prometheus-node-exporter")

    def fill(entry):
        for program in programs:  # before Debian 13, the first package has promtool too
            if not (entry / "usr/bin" / program).exists():
                unpack_debs([program], entry)

    return cached("prometheus", programs, fill) / "usr/bin"


def oldest_python():
    """The oldest that nodes may have, and no package besides."""

    def fill(entry):
        run(
            "micromamba",
            "create",
            "-qy",
            "-p",
            entry / "prefix",
            "-c",
            "conda-forge",
            OLDEST_PYTHON,
        )

    return cached("oldest-python", OLDEST_PYTHON, fill) / "prefix"


def wheels():
    """The images' packages for both architectures, with an index page for pip's --find-links."""
    wanted = install.packages("nixl-cu12", VARIABLES["nixlops_probe_version"])
    wanted += [*fake_gpu_source.PACKAGES, "typing-extensions"]

    def fill(entry):
        for architecture in ("x86_64", "aarch64"):
            target = [f"--platform=manylinux{libc}_{architecture}" for libc in ("_2_28", "2014")]
            target.append("--python-version=3.11")
            download = ["pip", "download", "-q", "--no-deps", "--only-binary=:all:", "-d", entry]
            run(sys.executable, "-m", *download, *target, *wanted)
        links = (f'<a href="{wheel.name}">{wheel.name}</a>\n' for wheel in entry.iterdir())
        (entry / "index.html").write_text("".join(links))

    return cached("wheels", wanted, fill)


def lean_wheels():
    """Without what no test can load, and uncompressed, which halves the cost of every image.

    The modules of nixl_ep need torch and a GPU.
    """
    whole = wheels()
    unused = r"nixl_ep_cpp_torch|libucx_perftest|^numpy/.*/tests/|^nvidia/.*\.(h|hpp|a)$"

    def fill(entry):
        shutil.copy(whole / "index.html", entry)
        for wheel in whole.glob("*.whl"):
            with ZipFile(wheel) as source, ZipFile(entry / wheel.name, "w") as lean:
                for member in source.infolist():
                    if not re.search(unused, member.filename):
                        lean.writestr(copy.copy(member), source.read(member), ZIP_STORED)

    return cached("lean-wheels", (whole, unused), fill)
