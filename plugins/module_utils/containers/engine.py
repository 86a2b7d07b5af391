"""Docker, through its SDK. Nothing else on a node needs a package beyond the standard library."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..errors import NixlopsError
from .reference import Reference
from .registry import Login

_TIMEOUT = 600


def sdk() -> Any:
    try:
        import docker
    except ImportError as error:
        raise NixlopsError(
            f"{sys.executable} lacks the Docker SDK; install the package python3-docker, "
            "or run `pip install docker`"
        ) from error
    return docker


def environment(docker_host: str | None) -> dict[str, str]:
    return {**os.environ, **({"DOCKER_HOST": docker_host} if docker_host else {})}


@contextlib.contextmanager
def connect(docker_host: str | None) -> Iterator[Any]:
    docker = sdk()
    try:
        client = docker.from_env(environment=environment(docker_host), timeout=_TIMEOUT)
    except docker.errors.DockerException as error:
        raise NixlopsError(
            f"cannot reach Docker ({error}); start it, add the user to the group docker, "
            "or set nixlops_docker_host"
        ) from error
    try:
        yield client
    except (docker.errors.DockerException, OSError) as error:
        raise NixlopsError(f"Docker: {getattr(error, 'explanation', None) or error}") from error
    finally:
        client.close()


def login_for(
    image: Reference, username: str | None = None, password: str | None = None
) -> Login | None:
    """The given login, else the one that `docker login` has stored on this machine."""
    if username and password:
        return Login(username=username, password=password)
    with contextlib.suppress(Exception):  # no SDK, or a credential helper that is not there
        stored = sdk().auth.load_config().resolve_authconfig(image.host)
        return Login(**{key.lower(): value for key, value in stored.items()})  # type: ignore[typeddict-item]
    return None


def follow(events: Iterable[Mapping[str, Any]], action: str) -> None:
    """A push or pull reports its failure in its progress, not in its status."""
    for event in events:
        if event.get("error"):
            raise NixlopsError(f"cannot {action}: {event['error']}")


def put_files(container: Any, folder: str, files: Mapping[str, bytes]) -> None:
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"{folder}/{name}".lstrip("/"))
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    container.put_archive("/", content.getvalue())


def labelled(client: Any, name: str, label: str) -> Any | None:
    """The container of this name, if it carries the label."""
    found = client.containers.list(all=True, filters={"label": label}, ignore_removed=True)
    return next((container for container in found if container.name == name), None)


def log_of(container: Any) -> str:
    try:
        return str(container.logs().decode(errors="replace"))
    except sdk().errors.APIError:
        return ""
