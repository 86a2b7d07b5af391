import hashlib
import io
import json
import os
import shutil
import tarfile
from pathlib import Path

import docker
import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.containers import host, worker
from ansible_collections.nixlops.bench.plugins.module_utils.containers.reference import Reference
from ansible_collections.nixlops.bench.plugins.module_utils.containers.registry import (
    Refused,
    Repository,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.images import lookup, recipe, source
from support.plans import settings
from support.web import serve

from nixlops import NixlopsError

DIGEST = "sha256:" + "a" * 64


def options(**given):
    return settings(**given).images


def inputs(tmp_path, **given):
    chosen = settings(**{"registry": "r.example/team", "cache_dir": tmp_path / "cache"} | given)
    return recipe.Inputs(chosen)


@pytest.fixture
def release(tmp_path):
    script = tmp_path / "nixl-1.3.0/benchmark/nixlbench/contrib/build.sh"
    script.parent.mkdir(parents=True)
    script.write_text("true")
    script.chmod(0o755)
    (tmp_path / "nixl-1.3.0/meson.build").write_text(
        "project('nixl', 'CPP',\n  meson_version: '0.64.0',\n  version: '1.3.0')"
    )
    return tmp_path / "nixl-1.3.0"


def archive(folder, kind="gztar"):
    return Path(shutil.make_archive(folder, kind, folder.parent, folder.name))


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("python", ("docker.io", "library/python", None, None)),
        ("vllm/vllm-openai:v0.11.0", ("docker.io", "vllm/vllm-openai", "v0.11.0", None)),
        ("localhost/a", ("localhost", "a", None, None)),
        ("reg:5000/a/b:1", ("reg:5000", "a/b", "1", None)),
        (f"[::1]:5000/a:1@{DIGEST}", ("[::1]:5000", "a", "1", DIGEST)),
    ],
)
def test_image_names(text, parts):
    assert Reference.parse(text) == parts
    assert Reference.parse(str(Reference.parse(text))) == parts


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("auto", None),
        ("Both", ["x86_64", "aarch64"]),
        ("ARM64, amd64", ["aarch64", "x86_64"]),
        ("['x86_64', 'x86-64']", ["x86_64"]),
    ],
)
def test_architectures_in_any_spelling(written, read):
    assert options(architectures=written).architectures == read


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"architectures": "ppc64le"}, "use one of x86_64, aarch64"),
        ({"registry": "r.example/Team"}, "nixlops_registry: .* is not the name of an image"),
        ({"registry": "me:s3cret@r.example"}, "nixlops_registry: holds a login$"),
        ({"base_image": "a\nRUN b"}, "nixlops_base_image"),
        ({"nixl_version": 1.4}, "use one such as v1.4.0"),
        ({"nixl_source": "https://x.example/a.zip"}, "so it needs nixlops_nixl_sha256"),
        ({"ucx_sha256": "abc"}, "64 hex digits"),
        ({"registry_username": "me"}, "set both"),
        ({"build_options": {"tag": "x"}}, "tag has a variable of its own"),
        ({"build_options": {"build-type": "a --push"}}, "cannot take 'a --push'"),
    ],
)
def test_bad_options(given, message):
    with pytest.raises(NixlopsError, match=message):
        options(**given)


def test_base_image_and_options_become_the_scripts_own_arguments(tmp_path, release):
    given = {"base_image": "nvcr.io/nvidia/base:25.10", "build_options": {"--build_type": "debug"}}
    assert inputs(tmp_path, nixl_source=release, **given).recipe()["script_arguments"] == [
        *("--build-type", "debug", "--base-image", "nvcr.io/nvidia/base"),
        *("--base-image-tag", "25.10"),
    ]


def test_a_login_goes_only_to_its_own_registry():
    chosen = options(
        registry="https://r.example/t/", registry_username="u", registry_password="p\n"
    )
    assert chosen.login_arguments(Reference.parse("r.example/x"))["password"] == "p"
    assert chosen.login_arguments(Reference.parse("other.example/x")) == {}


@pytest.mark.parametrize(
    ("version", "tag", "asked"),
    [
        (None, "v1.4.0", ["v1.4.0"]),
        ("1.4.0", "v1.4.0", ["v1.4.0"]),
        ("v0.6.0", "0.6.0", ["0.6.0"]),
        ("0.11.0", "v0.11.0", ["0.11.0", "v0.11.0"]),
    ],
)
def test_a_version_is_fetched_once_by_its_tag(tmp_path, release, monkeypatch, version, tag, asked):
    content, requested = archive(release).read_bytes(), []

    def answer(request):
        requested.append(request.path[1:].removesuffix(".tar.gz"))
        return (200, {}, content) if requested[-1] == tag else (404, {}, b"")

    with serve(answer) as address:
        monkeypatch.setattr(source, "RELEASES", f"http://{address}")
        recipes = [inputs(tmp_path, nixl_version=version).recipe() for _ in range(2)]
    assert requested == asked
    assert recipes[0]["image"] == f"r.example/team/nixlbench:{version or 'v1.4.0'}"


def test_the_inputs_follow_the_files_and_options_but_not_their_packing(tmp_path, release):
    def digest(place, **given):
        return inputs(tmp_path, nixl_source=place, **given).recipe()["inputs"]

    same = {digest(place) for place in (release, archive(release), archive(release, "zip"))}
    (release / ".git").mkdir()
    (release / ".git/HEAD").write_text("x")
    assert same == {digest(release)}
    assert inputs(tmp_path, nixl_source=release).image().tag == "1.3.0"
    other_base = digest(release, base_image="ubuntu:24.04")
    (release / "new").touch()
    assert len({*same, other_base, digest(release)}) == 3


def test_a_mirrors_password_is_no_input(tmp_path):
    recipes = [
        inputs(
            tmp_path, engine="probe", probe_pip_args=f"-i https://me:{word}@pypi.example"
        ).recipe()
        for word in ("old", "new")
    ]
    assert recipes[0] == recipes[1] != inputs(tmp_path, engine="probe").recipe()


def test_a_source_that_is_not_the_expected_one_is_refused(tmp_path, release):
    packed = archive(release)
    (tmp_path / "page.tar.gz").write_text("<html>")
    (tmp_path / "cut.tar.gz").write_bytes(packed.read_bytes()[:150])
    for given, message in [
        ({"nixl_source": packed, "nixl_sha256": "0" * 64}, "has SHA-256"),
        ({"nixl_source": packed.as_uri(), "nixl_sha256": "0" * 64}, "has SHA-256"),
        ({"nixl_source": tmp_path / "page.tar.gz"}, "not a whole tar or zip archive"),
        ({"nixl_source": tmp_path / "cut.tar.gz"}, "not a whole tar or zip archive"),
        ({"nixl_source": tmp_path / "absent"}, "No such file"),
        ({"nixl_source": release / "benchmark"}, "has no benchmark/nixlbench/contrib/build.sh"),
    ]:
        with pytest.raises(NixlopsError, match=message):
            inputs(tmp_path, nixl_version="1.3.0", **given).recipe()


@pytest.mark.parametrize("name", ["../escape", "/etc/escape", "top/link/escape"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, name):
    with tarfile.open(tmp_path / "a.tar", "w") as packed:
        link = tarfile.TarInfo("top/link")
        link.type, link.linkname = tarfile.SYMTYPE, "/etc"
        packed.addfile(link)
        packed.addfile(tarfile.TarInfo(name), io.BytesIO())
    with pytest.raises(NixlopsError, match="outside its folder"):
        source.Source("source", (str(tmp_path / "a.tar"),), None).pack(tmp_path)


def test_a_native_host_is_preferred_to_emulation():
    x86, arm = {"architecture": "x86_64"}, {"architecture": "aarch64"}
    both = ["x86_64", "aarch64"]
    assert recipe.assign(both, {"a": x86, "b": x86, "c": arm}) == {"x86_64": "a", "aarch64": "c"}
    assert recipe.assign(both, {"a": x86, "b": x86}) == {"x86_64": "a", "aarch64": "a"}


INDEX = {
    "manifests": [
        {"digest": DIGEST, "platform": {"os": "linux", "architecture": "arm64"}},
        {"digest": "attestation", "platform": {"os": "unknown", "architecture": "unknown"}},
    ]
}


def token_registry(request):
    """Logs in by token, as the public registries do."""
    login = request.headers.get("Authorization")
    if request.path == "/token?service=s&scope=repository%3Aa%3Apull":
        return (200, {}, b'{"token": "T"}') if login == "Basic bWU6Z29vZA==" else (401, {}, b"")
    if login != "Bearer T":
        realm = f"http://{request.headers['Host']}/token"
        challenge = f'Bearer realm="{realm}",service="s",scope="repository:a:pull"'
        return 401, {"WWW-Authenticate": challenge}, b""
    return (200, {}, json.dumps(INDEX).encode()) if request.path.endswith("/1") else (404, {}, b"")


def test_an_image_is_pinned_for_each_architecture_behind_a_token_login():
    with serve(token_registry) as address:
        chosen = options(image=f"{address}/a:1", registry_username="me", registry_password="good")
        image = lookup.look_up(chosen.given, chosen)
        with pytest.raises(Refused, match="the login of user me"):
            Repository(chosen.given, {"username": "me", "password": "bad"}, False).find("1")
        anonymous = lookup.look_up(chosen.given, options())
    whole = hashlib.sha256(json.dumps(INDEX).encode()).hexdigest()
    assert lookup.for_architecture(image, None) == f"{address}/a@sha256:{whole}"
    assert lookup.for_architecture(image, "aarch64") == f"{address}/a@{DIGEST}"
    with pytest.raises(NixlopsError, match="is for aarch64, not x86_64"):
        lookup.for_architecture(image, "x86_64")
    assert "refuses access without a login" in anonymous["unread"]
    assert lookup.for_architecture(anonymous, "x86_64") == f"{address}/a:1"


def test_gpus_and_rdma_devices_are_passed_to_docker(tmp_path):
    (tmp_path / "infiniband/by-path").mkdir(parents=True)
    (tmp_path / "infiniband/uverbs0").symlink_to(os.devnull)
    chosen = worker.device_options(True, host.rdma_devices(tmp_path))
    chosen.pop("environment")
    config = docker.types.HostConfig("1.45", **chosen)
    assert [device["PathInContainer"] for device in config["Devices"]] == [
        f"{tmp_path}/infiniband/uverbs0"
    ]
    assert (config["DeviceRequests"][0]["Count"], config["CapAdd"]) == (-1, ["IPC_LOCK"])
    assert config["Ulimits"] == [{"Name": "memlock", "Soft": -1, "Hard": -1}]
    assert worker.device_options(False, []) == {"environment": {"NVIDIA_VISIBLE_DEVICES": "none"}}
