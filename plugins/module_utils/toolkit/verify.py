"""Run `nvidia-smi -L` in containers, with each way to ask for GPUs."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Sequence
from typing import TypedDict

from .. import commands
from ..facts import smi
from ..facts.machine import Machine
from .containerd import Containerd
from .docker import Docker
from .files import masked
from .runtime import NAME

_MOUNT_POINT = "/var/run/nvidia-container-devices/all"
# An image may ask for GPUs by itself, which would hide that the mount does nothing.
_ALL, _NONE = "--env=NVIDIA_VISIBLE_DEVICES=all", "--env=NVIDIA_VISIBLE_DEVICES=void"
_PULL_SECONDS = 600
_TRIES = 3  # containerd can lose the output of a process that ends at once


class Trial(TypedDict):
    way: str
    uuids: list[str]  # of the GPUs that the container listed
    error: str | None
    untried: str | None  # why no container was started


def _untried(way: str, reason: str) -> Trial:
    return Trial(way=way, uuids=[], error=None, untried=masked(reason))


class Verifier:
    def __init__(self, machine: Machine, image: str, pull: bool, timeout: int) -> None:
        self._machine = machine
        self._image = image
        self._pull = pull
        self._timeout = timeout
        self._name = f"nixlops-verify-{secrets.token_hex(4)}"
        self.pulled = False

    def _run(self, command: Sequence[str], timeout: int = 60) -> commands.Finished:
        return commands.run(command, timeout, self._machine.env)

    def _missing_image(self, is_there: bool, pull: Sequence[str]) -> str | None:
        if is_there:
            return None
        if not self._pull:
            return f"the image {self._image} is not on the node"
        finished = self._run([*pull, self._image], _PULL_SECONDS)
        self.pulled |= finished.code == 0
        return None if finished.code == 0 else f"cannot pull {self._image}: {finished.summary}"

    def _trial(self, way: str, command: Sequence[str], *clean_up: Sequence[str]) -> Trial:
        for _ in range(_TRIES):
            finished = self._run(command, 60 + self._timeout)
            if finished.code != 0 or finished.stdout.strip():
                break
        for removal in clean_up if finished.timed_out else ():
            self._run(removal)
        uuids = [gpu["uuid"] for gpu in smi.read_list(finished.stdout)]
        error = None if finished.code == 0 else finished.summary
        return Trial(way=way, uuids=uuids, error=error, untried=None)

    def docker(self, volume_mounts: bool, cdi: bool) -> Iterator[Trial]:
        daemon = Docker(self._machine, None)
        docker, live = daemon.client(), daemon.live()
        if live is None:
            yield _untried("docker", "Docker does not answer this user")
            return
        is_there = self._run([*docker, "image", "inspect", self._image]).code == 0
        if reason := self._missing_image(is_there, [*docker, "pull", "--quiet"]):
            yield _untried("docker", reason)
            return
        ways = {"runtime": [f"--runtime={NAME}", _ALL]}
        if volume_mounts:  # through the default runtime where that serves, as kind's nodes go
            runtime = [] if live["default"] == NAME else [f"--runtime={NAME}"]
            ways["volume mount"] = [*runtime, _NONE, f"--volume=/dev/null:{_MOUNT_POINT}"]
        if cdi and live["cdi"]:
            ways["CDI"] = [_NONE, "--device=nvidia.com/gpu=all"]
        run = [*docker, "run", "--rm", "--network=none", f"--name={self._name}"]
        for way, flags in ways.items():
            command = [*run, *flags, "--entrypoint=nvidia-smi", self._image, "-L"]
            yield self._trial(f"docker by {way}", command, [*docker, "rm", "--force", self._name])

    def containerd(self, volume_mounts: bool) -> Iterator[Trial]:
        """With the program that the CRI plugin is given, in a namespace that no kubelet sees."""
        daemon = Containerd(self._machine, None)
        ctr = [*daemon.client(), "--namespace=nixlops"]
        images = self._run([*ctr, "images", "list", "--quiet"])
        if images.code != 0:
            yield _untried("containerd", "ctr is missing, or containerd does not answer this user")
            return
        pull = [*ctr, "images", "pull", f"--hosts-dir={daemon.path.parent}/certs.d"]
        if reason := self._missing_image(self._image in images.stdout.split(), pull):
            yield _untried("containerd", reason)
            return
        ways = {"runtime": [_ALL]}
        if volume_mounts:
            mount = f"--mount=type=bind,src=/dev/null,dst={_MOUNT_POINT},options=rbind:ro"
            ways["volume mount"] = [_NONE, mount]
        run = [*ctr, "run", "--rm", f"--runc-binary={daemon.reading()['program']}"]
        for way, flags in ways.items():
            yield self._trial(
                f"containerd by {way}",
                [*run, *flags, self._image, self._name, "nvidia-smi", "-L"],
                [*ctr, "tasks", "delete", "--force", self._name],
                [*ctr, "containers", "delete", self._name],
            )
