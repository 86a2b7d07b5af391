"""Build one architecture's image, test it and push it. The build outlives a dropped connection."""

from __future__ import annotations

import contextlib
import json
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

from .. import commands
from ..contract import layout
from ..contract.names import ARCHITECTURES, GO_ARCHITECTURES
from ..errors import NixlopsError
from ..probe.install import PIP
from ..waiting import until
from ..worker import alone
from ..workspace import Workspace
from . import engine, host, worker
from .reference import Reference
from .registry import Login, Repository

FAKE_GPU = "fake_gpu"  # in a recipe, in the place of an engine
INPUTS_LABEL = "nixlops.bench/inputs"
BUILD_SCRIPT = "benchmark/nixlbench/contrib/build.sh"
_LOG, _EXIT_CODE = "build.log", "exit-code"
_MAX_REPLY_BYTES = 1 << 20
_TRANSFER_SECONDS = 300
_PROBE_PACKAGES = "/opt/nixl-probe"
_FAKE_GPU_PACKAGES = "/opt/fake-gpu"
# pip's arguments may hold a password, so they are mounted, and reach neither layer nor history.
_READ_ARGUMENTS = "import json, sys\nsys.argv += json.load(open('/run/secrets/pip'))\n"


class Recipe(TypedDict):
    engine: str
    image: str  # with the tag of all architectures
    inputs: str  # a digest of all that decides the content, but for the architecture
    script_arguments: list[str]  # nixlbench: for the release's build script
    base_image: str | None  # the others
    wheel: str | None  # the others: pip's requirements
    python: str


def tag_for(image: Reference, architecture: str) -> Reference:
    return image.tagged(f"{image.tag}-{architecture}")


def current(repository: Repository, recipe: Recipe, architecture: str) -> dict[str, Any] | None:
    """The registry's image for this architecture, if it was built from the same inputs."""
    found = repository.find(tag_for(Reference.parse(recipe["image"]), architecture).version)
    image = found.images.get(GO_ARCHITECTURES[architecture]) if found else None
    if image and repository.labels(image["digest"]).get(INPUTS_LABEL) == recipe["inputs"]:
        return image
    return None


def combine(repository: Repository, recipe: Recipe, built: str) -> dict[str, Any]:
    """Join every architecture that has these inputs, also one that an earlier run built."""
    tag = Reference.parse(recipe["image"]).version
    images = {name: i for name in GO_ARCHITECTURES if (i := current(repository, recipe, name))}
    if built not in images:
        raise NixlopsError(f"another run has replaced {recipe['image']}-{built} meanwhile")
    changed = repository.combine(tag, list(images.values()))
    published = repository.find(tag)
    if not published:
        raise NixlopsError(f"the registry has not kept {recipe['image']}")
    digests = {ARCHITECTURES[name]: image["digest"] for name, image in published.images.items()}
    return {"changed": changed, "digest": published.digest, "digests": digests}


def _with_packages(recipe: Recipe, native: bool, folder: str, packages: list[str]) -> str:
    install = ["install", "--only-binary=:all:", "--no-input", "--no-cache-dir"]
    install += [] if native else ["--no-compile"]  # which takes minutes under emulation
    install += ["--target", folder, *packages]
    return (
        f"FROM {recipe['base_image']}\nUSER 0:0\n"
        f'COPY ["pip-runner", "{folder}/"]\n'
        "RUN --mount=type=secret,id=pip "
        f"{json.dumps([recipe['python'], f'{folder}/pip-runner', *install])}\n"
        f"ENV PYTHONPATH={folder}${{PYTHONPATH:+:$PYTHONPATH}}\n"
    )


def _pip_dockerfile(recipe: Recipe, native: bool) -> str:
    packages = str(recipe["wheel"]).split()
    if recipe["engine"] != FAKE_GPU:
        return _with_packages(recipe, native, _PROBE_PACKAGES, ["--no-deps", *packages])
    command = [recipe["python"], "-m", FAKE_GPU]
    return _with_packages(recipe, native, _FAKE_GPU_PACKAGES, packages) + (
        f"ADD {FAKE_GPU}.tar {_FAKE_GPU_PACKAGES}/\n"
        f"RUN {json.dumps([*command, 'check'])}\n"
        f"USER 65532:65532\nENTRYPOINT {json.dumps(command)}\n"
    )


class Build:
    def __init__(
        self, path: str, recipe: Recipe, architecture: str, docker_host: str | None
    ) -> None:
        self._workspace = Workspace(path)
        self._recipe = recipe
        self._architecture = architecture
        self._docker_host = docker_host
        # The real tag is given only to an image that has passed its test.
        self._candidate = f"{self._workspace.path.name}:candidate"
        self._unlabelled = f"{self._workspace.path.name}:unlabelled"

    def _release_build(self, context: Path, sources: Mapping[str, str]) -> list[str]:
        folder = self._workspace.path
        script = ["bash", str(folder / "nixl" / BUILD_SCRIPT), *self._recipe["script_arguments"]]
        for name, archive in sources.items():
            (folder / name).mkdir()
            # With new time stamps: BuildKit takes a file of the same size and time for unchanged.
            unpacked = commands.run(["tar", "-xmf", archive, "-C", str(folder / name)], 600)
            if unpacked.code != 0:
                raise NixlopsError(f"cannot unpack the source of {name}: {unpacked.summary}")
        if "ucx" in sources:
            script += ["--ucx", str(folder / "ucx")]
        # The release's script takes no label, so a second build of no layers adds it.
        (context / "Dockerfile").write_text(f"FROM {self._unlabelled}\n")
        return [*script, "--arch", self._architecture, "--tag", self._unlabelled]

    def start(
        self, sources: Mapping[str, str], native: bool, pip_args: str, fresh: bool, seconds: int
    ) -> None:
        self._workspace.create()
        context = self._workspace.path / "context"
        context.mkdir()
        no_cache = ["--no-cache"] if fresh else []
        build = ["docker", "build", "--progress=plain", "--tag", self._candidate]
        build += [f"--platform=linux/{GO_ARCHITECTURES[self._architecture]}"]
        build += [f"--label={INPUTS_LABEL}={self._recipe['inputs']}", str(context)]
        if self._recipe["engine"] != "nixlbench":
            for name, archive in sources.items():
                shutil.copyfile(archive, context / f"{name}.tar")
            (context / "Dockerfile").write_text(_pip_dockerfile(self._recipe, native))
            (context / "pip-runner").write_text(_READ_ARGUMENTS + PIP)
            secret = "--secret=id=pip,env=NIXLOPS_PIP_ARGS"
            steps = [[*build, secret, *no_cache, *(["--pull"] if fresh else [])]]
        else:
            steps = [[*self._release_build(context, sources), *no_cache], build]
        script = " && ".join(shlex.join(["timeout", str(seconds), *step]) for step in steps)
        env = engine.environment(self._docker_host)
        env.update(NIXLOPS_PIP_ARGS=pip_args, BUILDX_NO_DEFAULT_ATTESTATIONS="1")
        command = ["sh", "-c", f"{script}; echo $? > {_EXIT_CODE}"]
        self._workspace.spawn_daemon(command, env, self._workspace.path / _LOG)

    def progress(self, offset: int, wait: float) -> dict[str, Any]:
        """The log's whole lines from an offset, after the wait or the build has ended."""
        running = not until(lambda: not self._workspace.processes(), wait, 0.2)
        with (self._workspace.path / _LOG).open("rb") as log:
            log.seek(offset)
            data = b"".join(log.readlines(_MAX_REPLY_BYTES))
        ended = not running and len(data) < _MAX_REPLY_BYTES
        data = data if ended else data[: data.rfind(b"\n") + 1]
        code = None
        with contextlib.suppress(OSError, ValueError):
            code = int((self._workspace.path / _EXIT_CODE).read_text())
        text = data.decode(errors="replace")
        return {"text": text, "offset": offset + len(data), "ended": ended, "exit_code": code}

    def _transfer(
        self, client: Any, start: layout.Start, files: dict[str, bytes], gpus: bool
    ) -> tuple[int, str]:
        options = {**worker.device_options(gpus, []), "network_mode": "none"}
        name, python = self._workspace.path.name, self._recipe["python"]
        container = worker.launch(client, name, self._candidate, python, start, files, options)
        code = container.wait(timeout=_TRANSFER_SECONDS)["StatusCode"]
        output = engine.log_of(container)
        worker.remove(container)
        return code, output

    def test(self, start: layout.Start, files: dict[str, bytes]) -> dict[str, Any]:
        """Two processes in the image move data and check it. `untested` says why they could not."""
        with engine.connect(self._docker_host) as client:
            built = client.images.get(self._candidate).attrs["Architecture"]
            if built != GO_ARCHITECTURES[self._architecture]:
                raise NixlopsError(f"the build made an image for {built}")
            info = client.info()
            if info["Architecture"] != self._architecture:
                return {"passed": False, "untested": "it would only be emulated", "log": ""}
            code, log = self._transfer(client, start, files, gpus=False)
            # A CUDA build needs the driver's library even for host memory.
            if code and "libcuda.so" in log and host.passes_gpus(info):
                with contextlib.suppress(engine.sdk().errors.APIError):
                    code, log = self._transfer(client, start, files, gpus=True)
        obstacles = {"libcuda.so": "it has no NVIDIA driver", alone.NEEDS_ETCD: alone.NEEDS_ETCD}
        untested = next((why for sign, why in obstacles.items() if code and sign in log), None)
        return {"passed": code == 0, "untested": untested, "log": log}

    def push(self, login: Login | None) -> None:
        image = tag_for(Reference.parse(self._recipe["image"]), self._architecture)
        with engine.connect(self._docker_host) as client:
            client.api.tag(self._candidate, image.name, image.tag)
            events = client.api.push(
                image.name, image.tag, stream=True, decode=True, auth_config=login
            )
            engine.follow(events, f"push {image}")

    def remove(self, token: str) -> bool:
        """The pushed image and Docker's build cache stay."""
        if not self._workspace.exists():
            return False
        self._workspace.stop_processes()
        with engine.connect(self._docker_host) as client:
            if container := worker.find(client, self._workspace.path.name, token):
                worker.remove(container)
            for tag in (self._candidate, self._unlabelled):
                with contextlib.suppress(engine.sdk().errors.ImageNotFound):
                    client.images.remove(tag)
        return self._workspace.remove()
