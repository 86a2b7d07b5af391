import base64
import functools
import hashlib
import http.server
import io
import json
import shutil
import tarfile
import threading
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from support.containers import (
    INVENTORY,
    SCENARIO_RUN,
    TESTBED,
    assert_secret,
    login,
    read,
    standin_release,
)
from support.runs import Bench, processes_of, wait_until
from testbed.engines import REGISTRY
from testbed.mirror import HUB

ELF_MACHINES = {"amd64": 62, "arm64": 183}
NIXLBENCH = {"engine": "nixlbench", "build_disk": "1GB", "architectures": "x86_64"}


def fetch(path):
    """Straight from the registry, without the product's client."""
    pair = f"tester:{login()['nixlops_registry_password']}".encode()
    accepted = (f"application/vnd.docker.distribution.manifest.{v}+json" for v in ("v2", "list.v2"))
    headers = {"Authorization": b"Basic " + base64.b64encode(pair), "Accept": ", ".join(accepted)}
    request = urllib.request.Request(f"http://{REGISTRY}/v2/{path}", headers=headers)
    with urllib.request.urlopen(request) as response:
        return response.read()


def tags(repository):
    try:
        return set(json.loads(fetch(f"{repository}/tags/list"))["tags"] or [])
    except urllib.error.HTTPError:
        return set()


def platforms(repository, tag):
    index = json.loads(fetch(f"{repository}/manifests/{tag}"))
    return {entry["platform"]["architecture"]: entry["digest"] for entry in index["manifests"]}


def files(repository, tag, *endings):
    """The start of each file of an image that has one of these endings."""
    found = {}
    for layer in json.loads(fetch(f"{repository}/manifests/{tag}"))["layers"]:
        content = io.BytesIO(fetch(f"{repository}/blobs/{layer['digest']}"))
        with tarfile.open(fileobj=content) as tar:
            for member in tar:
                for ending in endings:
                    if member.isfile() and member.name.endswith(ending):
                        found[ending] = tar.extractfile(member).read(64)
    return found


@pytest.mark.parametrize(("name", "platform"), [("x86_64", "amd64"), ("aarch64", "arm64")])
def test_the_probe_image_holds_programs_of_its_architecture(name, platform):
    assert tags("nixl-probe") == {"1.5.1", "1.5.1-x86_64", "1.5.1-aarch64"}
    digest = "sha256:" + hashlib.sha256(fetch(f"nixl-probe/manifests/1.5.1-{name}")).hexdigest()
    assert platforms("nixl-probe", "1.5.1")[platform] == digest
    deployed = read(SCENARIO_RUN / "image.json")["architectures"][name]
    assert deployed == f"{REGISTRY}/nixl-probe@{digest}"
    programs = files("nixl-probe", digest, "bin/python3.11", "libplugin_UCX.so")
    assert [start[18] for start in programs.values()] == [ELF_MACHINES[platform]] * 2


def test_only_the_native_image_is_called_tested():
    first_run = min((TESTBED / "results").glob("2*")) / "image"
    assert "PASS: 2 of" in (first_run / "transfer-x86_64.log").read_text()
    assert "Successfully installed" in (first_run / "build-aarch64.log").read_text()
    native, emulated = (read(first_run / f"{name}.json") for name in ("x86_64", "aarch64"))
    assert (native["tested"], emulated["tested"]) == (True, False)
    assert emulated["untested"] == "it would only be emulated"


def test_a_release_is_built_by_its_own_script_and_only_once(bench, tmp_path):
    release = standin_release(tmp_path / "served/nixl-0.6.0", "0.6.0")
    archive = Path(shutil.make_archive(release, "gztar", release.parent, release.name))
    (tmp_path / "ucx").mkdir()
    (tmp_path / "ucx/autogen.sh").write_text("my UCX")
    settings = NIXLBENCH | {"ucx_source": "ucx", "build_options": {"build_type": "debug"}}
    settings["base_image"] = f"{HUB}:5000/library/python:3.12-slim"
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=release.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"http://127.0.0.1:{server.server_port}/{archive.name}"
        sha256 = hashlib.sha256(archive.read_bytes()).hexdigest()
        code = bench.play("image", "-vvv", nixl_source=url, nixl_sha256=sha256, **settings)
        server.shutdown()
    assert code == 0, bench.output
    assert "x86_64 on localhost: [stage-2 2/2] RUN " in bench.output
    assert settings["base_image"] in (bench.latest / "image/build-x86_64.log").read_text()
    assert_secret(bench, login()["nixlops_registry_password"])

    # The same files in another form are the same inputs, and a later architecture joins the tag.
    packed = shutil.make_archive(release, "zip", release.parent, release.name)
    bench.passes("image", **settings | {"nixl_source": packed, "architectures": "arm64"})
    assert "NOT TESTED" in bench.output
    before = platforms("nixlbench", "0.6.0")
    assert before.keys() == {"amd64", "arm64"}
    built = files("nixlbench", "0.6.0-aarch64", "built", "ucx/autogen.sh")
    assert built == {"built": b"debug aarch64\n", "ucx/autogen.sh": b"my UCX"}
    bench.passes("image", **settings | {"nixl_source": release, "architectures": "both"})
    assert not bench.changed
    assert platforms("nixlbench", "0.6.0") == before

    # Other inputs replace the image, and the tag no longer offers the stale architecture.
    (release / "README").write_text("changed")
    bench.passes("image", nixl_source=release, **settings)
    assert platforms("nixlbench", "0.6.0").keys() == {"amd64"}


def missing(library):
    return f"echo 'error while loading shared libraries: {library}' >&2; exit 127"


@pytest.mark.parametrize(
    ("before", "cause"),
    [
        ("export STANDIN=corrupt", "Consistency check failed"),
        (missing("libgflags.so"), "libgflags"),
    ],
    ids=["bad data", "no library"],
)
def test_an_image_that_cannot_transfer_is_not_pushed(bench, tmp_path, before, cause):
    release = standin_release(tmp_path / "nixl", "1.1.0", before)
    bench.fails("image", nixl_source=release, **NIXLBENCH)
    assert "a transfer in the image failed, so it is not pushed" in bench.told
    assert cause in bench.told
    assert not any(tag.startswith("1.1.0") for tag in tags("nixlbench"))


def test_a_cuda_build_on_a_host_without_a_driver_is_pushed_as_untested(bench, tmp_path):
    release = standin_release(tmp_path / "nixl", before=missing("libcuda.so.1"))
    bench.passes("image", nixl_source=release, nixl_version="v1.4.0", **NIXLBENCH)
    assert "NOT TESTED: this host cannot run a transfer, since it has no NVIDIA" in bench.output
    assert {"v1.4.0", "v1.4.0-x86_64"} <= tags("nixlbench")


def test_a_failed_build_names_its_error_and_keeps_its_log(bench, tmp_path):
    release = standin_release(tmp_path / "nixl", "1.2.0")
    bench.fails("image", nixl_source=release, build_options={"os": "ubuntu22"}, **NIXLBENCH)
    assert "the build failed: ERROR: Unknown option: --os" in bench.told
    assert "--os" in (bench.latest / "image/build-x86_64.log").read_text()


def test_cleanup_stops_a_build_whose_controller_has_died(bench, tmp_path):
    release = standin_release(tmp_path / "nixl", "1.2.0")
    (release / "benchmark/nixlbench/contrib/build.sh").write_text("echo begun; sleep 600")
    playbook = bench.start("image", nixl_source=release, **NIXLBENCH)
    wait_until(lambda: (bench.latest / "image/build-x86_64.log").exists())
    playbook.kill()
    playbook.wait()
    assert processes_of(bench.token)
    bench.passes("cleanup")
    assert processes_of(bench.token) == []


@pytest.fixture
def no_emulator():
    emulator = Path("/proc", (TESTBED / "pid").read_text(), "root/usr/bin/buildkit-qemu-aarch64")
    hidden = emulator.rename(emulator.with_name("hidden"))
    yield
    hidden.rename(emulator)


def test_disk_and_emulation_are_checked_before_any_build(bench, no_emulator):
    bench.fails("image", probe_wheel="nixl-cu13", build_disk="900TB")
    assert "x86_64 on build host localhost: Docker has" in bench.told
    assert "aarch64 on build host localhost: cannot emulate aarch64" in bench.told
    assert list(bench.latest.glob("image/*.log")) == []


def test_check_mode_says_what_would_be_built(tmp_path):
    bench, before = Bench(tmp_path, INVENTORY), platforms("nixl-probe", "1.5.1")
    bench.passes("image", "--check", rebuild=True)
    assert "aarch64 on localhost: to be built under emulation" in bench.output
    assert (platforms("nixl-probe", "1.5.1"), bench.latest.exists()) == (before, False)


def test_a_bad_password_is_named_before_any_build_and_shown_nowhere(bench):
    bench.fails("image", "-vvv", registry_password="n0t-the-passw0rd", rebuild=True)
    assert "refuses the login of user tester (HTTP 401" in bench.told
    assert list(bench.latest.glob("image/*.log")) == []
    assert_secret(bench, "n0t-the-passw0rd")
