"""Which files a daemon loads, and what is said where that cannot be read."""

import os
from pathlib import Path

import pytest
from support.gpu_node import write
from support.runs import ROOT
from support.runtimes import apply, checks, program

from nixlops import NixlopsError

CRI = 'plugins."io.containerd.grpc.v1.cri".containerd'
READY = (
    f'version = 2\n[{CRI}]\ndefault_runtime_name = "nvidia"\n'
    f'[{CRI}.runtimes.nvidia]\nruntime_type = "x"\noptions.BinaryName = "/x"\n'
)
DOCKER = '{"runtimes": {"nvidia": {"path": "/x"}}}'
PLUGINS = "echo 'TYPE ID PLATFORMS STATUS'; echo 'io.containerd.grpc.v1  cri  linux/amd64  {}  '"
SAMPLES = ROOT.parent / "shared/samples/faults"


def unit(root, **properties):
    lines = (f"echo '{name}={value}'" for name, value in properties.items())
    program(root, "systemctl", "\n".join(["echo LoadState=loaded", *lines]))


@pytest.fixture
def running(tmp_path):
    """Started long after its files were written."""
    write(tmp_path, {"etc/containerd/config.toml": READY, "etc/docker/daemon.json": DOCKER})
    unit(tmp_path, ActiveState="active", InvocationID=1, ExecMainStartTimestampMonotonic=10**15)
    program(tmp_path, "containerd", '[ "$1" = --version ] || /bin/cat "$2"')
    program(tmp_path, "ctr", PLUGINS.format("ok"))
    return tmp_path


@pytest.mark.parametrize(
    ("name", "script", "level", "message"),
    [
        ("ctr", PLUGINS.format("ok"), "pass", "containerd has the runtime nvidia"),
        ("ctr", PLUGINS.format("error"), "fail", "runs without its CRI plugin"),
        ("ctr", "exit 1", "warn", "not checked: the files of containerd are right, but"),
        ("containerd", "echo 'open x: permission denied'; exit 1", "warn", "not checked: "),
        ("containerd", "echo 'bad key'; exit 1", "fail", "as it is: bad key"),
    ],
)
def test_containerd_passes_only_on_its_own_word(running, name, script, level, message):
    program(running, name, script)
    check = checks(running, "containerd")["toolkit-runtime"]
    assert check.level == level and message in check.message


def test_docker_passes_only_on_its_own_word(running):
    assert "not checked: " in checks(running, "docker")["toolkit-runtime"].message
    program(
        running, "dockerd", '[ "$1" != --version ] || exec /bin/echo 26.1; echo bad key; exit 1'
    )
    check = checks(running, "docker")["toolkit-runtime"]
    assert check.level == "fail" and "as it is: bad key" in check.message


def test_a_toolkit_that_tells_no_version_is_not_checked(running):
    program(running, "nvidia-ctk", "exit 127")
    check = checks(running, "docker")["toolkit"]
    assert check.level == "warn" and check.message.startswith("not checked")


@pytest.mark.parametrize(
    ("runtime", "closed", "check"),
    [
        ("containerd", "etc/containerd/conf.d", "toolkit-runtime"),
        ("crio", "etc/crio/crio.conf.d", "toolkit-runtime"),
        ("docker", "etc/cdi", "cdi-spec"),
        ("docker", "etc/cdi/closed.yaml", "cdi-spec"),
    ],
)
def test_what_this_user_may_not_read_is_not_checked(running, monkeypatch, runtime, closed, check):
    """Root may read everything, so the refusal is made up."""
    main = f'imports = ["{running}/etc/containerd/conf.d/*"]\n{READY}'
    specs = {"etc/cdi/open.yaml": "kind: nvidia.com/gpu", "etc/cdi/closed.yaml": ""}
    write(running, {"etc/containerd/config.toml": main, **specs})
    iterdir, access = Path.iterdir, os.access

    def listing(path):
        if path == running / closed:
            raise PermissionError(13, "Permission denied", str(path))
        return iterdir(path)

    def may(path, mode):
        return access(path, mode) and not (mode & os.R_OK and path == running / closed)

    monkeypatch.setattr(Path, "iterdir", listing)
    monkeypatch.setattr(os, "access", may)
    found = checks(running, runtime, toolkit_cdi=True)[check]
    assert found.level == "warn" and found.message.startswith("not checked")
    assert closed in found.message


def test_a_stopped_daemons_file_and_binary_are_those_of_its_unit(running):
    program(running / "opt", "containerd", "echo the other release; exit 1")
    write(running, {"srv/own.toml": READY})
    start = f"{{ path=x ; argv[]={running}/opt/bin/containerd $MORE -c own.toml ; pid=0 }}"
    unit(running, ActiveState="failed", ExecStart=start, WorkingDirectory=f"!{running}/srv")
    message = checks(running, "containerd")["toolkit-runtime"].message
    assert message == f"containerd refuses {running}/srv/own.toml as it is: the other release"
    unit(running, ActiveState="failed", ExecStart=start.replace("own.toml", "$FILE"))
    assert "not checked: " in checks(running, "containerd")["toolkit-runtime"].message


def test_an_import_that_links_to_nothing_is_refused(tmp_path):
    write(tmp_path, {"config.toml": f'imports = ["{tmp_path}/*.part"]\n{READY}'})
    (tmp_path / "a.part").symlink_to("gone")
    with pytest.raises(NixlopsError, match=r"a\.part, which is not there"):
        apply("containerd", tmp_path / "config.toml")


@pytest.mark.parametrize(
    ("version", "message"), [(3, "has version 3, but"), (2, "only some releases")]
)
def test_with_no_binary_to_ask_what_depends_on_the_release_is_refused(tmp_path, version, message):
    drop_in = READY.replace("= 2", f"= {version}")
    write(tmp_path, {"config.toml": 'version = 2\nimports = ["own.d/*"]', "own.d/a": drop_in})
    with pytest.raises(NixlopsError, match=message):
        apply("containerd", tmp_path / "config.toml")


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the optional samples are not there")
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("aicr-1688-dropin-v4", r"99-nvidia\.toml has version 4, but .* has version 2"),
        ("extra-relative-import", r"only some releases of containerd load .*registries\.toml"),
    ],
)
def test_the_samples(name, message):
    with pytest.raises(NixlopsError, match=message):
        apply("containerd", SAMPLES / name / "config.toml", check_mode=True)
