"""A worker in a Docker container."""

from __future__ import annotations

import contextlib
import json
import signal
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..contract import layout
from ..contract.names import RUN_LABEL
from ..errors import NixlopsError
from ..facts import imex
from ..waiting import until
from . import engine
from .reference import Reference
from .registry import Login

_INSPECT_SECONDS = 180


def device_options(
    gpus: bool, rdma_devices: Sequence[str], dev: Path = Path("/dev")
) -> dict[str, Any]:
    # A CUDA image asks for all GPUs by itself where nvidia is the default runtime.
    options: dict[str, Any] = {"environment": {"NVIDIA_VISIBLE_DEVICES": "all" if gpus else "none"}}
    if gpus:
        options["device_requests"] = [{"Count": -1, "Capabilities": [["gpu"]]}]
    if devices := [*rdma_devices, *(imex.channels(dev)[:1] if gpus else ())]:
        options["devices"] = [f"{device}:{device}:rwm" for device in devices]
    if rdma_devices:
        options.update(
            cap_add=["IPC_LOCK"],
            ulimits=[{"Name": "memlock", "Soft": -1, "Hard": -1}],
        )
    return options


def _download(client: Any, image: Reference, login: Login | None) -> Iterator[Mapping[str, Any]]:
    try:
        yield from client.api.pull(
            image.name, image.version, stream=True, decode=True, auth_config=login
        )
    except engine.sdk().errors.APIError as error:
        yield {"error": error.explanation}


def _unless_silent(events: Iterable[Any], seconds: int, action: str) -> Iterator[Any]:
    """The SDK sets no time-out on a pull, and one that hangs would hold up every node."""

    def give_up(*_: object) -> None:
        raise NixlopsError(f"cannot {action}: no progress for {seconds} s")

    earlier = signal.signal(signal.SIGALRM, give_up)
    try:
        signal.alarm(seconds)
        for event in events:
            signal.alarm(seconds)
            yield event
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, earlier)


def pull(client: Any, image: Reference, login: Login | None, silent_seconds: int = 1800) -> bool:
    """Returns whether the image was missing."""
    with contextlib.suppress(engine.sdk().errors.ImageNotFound):
        client.images.get(str(image))
        return False
    action = f"pull the image {image}"
    engine.follow(_unless_silent(_download(client, image, login), silent_seconds, action), action)
    return True


def launch(
    client: Any,
    name: str,
    image: str,
    python: str,
    start: layout.Start,
    files: Mapping[str, bytes],
    options: Mapping[str, Any],
) -> Any:
    chosen = {
        "network_mode": "host",
        "shm_size": "1g",
        # The log is the only copy of the records once the container has ended.
        "log_config": {"type": "json-file", "config": {"max-size": "1g"}},
        **options,
        "name": name,
        "entrypoint": layout.container_command(python),
        "environment": {**options.get("environment", {}), layout.START: json.dumps(start)},
        "labels": {**options.get("labels", {}), RUN_LABEL: start["token"]},
    }
    try:
        container = client.containers.create(image, **chosen)
    except TypeError as error:
        raise NixlopsError(f"nixlops_docker_options: {error}") from error
    engine.put_files(container, layout.CODE_DIR, files)
    container.start()
    return container


def find(client: Any, name: str, token: str) -> Any | None:
    return engine.labelled(client, name, f"{RUN_LABEL}={token}")


def await_facts(container: Any) -> None:
    def has_told_or_ended() -> bool:
        container.reload()
        return container.status != "running" or '{"type": "facts"' in engine.log_of(container)

    until(has_told_or_ended, _INSPECT_SECONDS, 0.1)


def describe(container: Any | None) -> dict[str, Any]:
    """Its log, and why it has ended, if it has."""
    if container is None:
        return {"ended": "its container was removed", "log": ""}
    container.reload()
    state = container.attrs["State"]
    ended = None
    if not state["Running"]:
        cause = "ran out of memory (OOMKilled)" if state["OOMKilled"] else "ended"
        ended = f"its container {cause} with exit code {state['ExitCode']}"
    return {"ended": ended, "log": engine.log_of(container)}


def remove(container: Any) -> None:
    container.stop(timeout=15)
    container.remove(v=True, force=True)
