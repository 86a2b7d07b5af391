"""Run one workload on the devices that this container was allocated."""

import json
import socket
import time
from typing import Any

from . import places
from .documents import Field, Refused

_CONNECT_SECONDS = 60


def _connect(connection: socket.socket, path: str) -> None:
    """The node's exporter may start later than its device plugin."""
    deadline = time.monotonic() + _CONNECT_SECONDS
    while error := connection.connect_ex(path):
        if time.monotonic() > deadline:
            raise OSError(error, f"no exporter answers at {path}")
        time.sleep(0.5)


def run(document: Field, allocated: list[str], path: str) -> None:
    """A workload that names devices runs on those, if they are among the allocated ones."""
    sent: dict[str, Any] = {}
    named = []
    for key, field in document.entries().items():
        if key.lower() == "devices":
            named += field.items()
        else:
            sent[key] = field.value
    for device in named if allocated else ():
        if device.text() not in allocated:
            device.refuse(f"is {device.text()!r}, and this container has {', '.join(allocated)}")
    sent["Devices"] = [device.text() for device in named] or allocated
    print(f"running on {', '.join(sent['Devices']) or 'no device'}", flush=True)
    with socket.socket(socket.AF_UNIX) as connection:
        _connect(connection, path)
        connection.sendall(json.dumps(sent).encode() + b"\n")
        answer = connection.makefile("rb").readline()
    if answer.startswith(places.REFUSED):
        raise Refused(answer.removeprefix(places.REFUSED).decode(errors="replace").strip())
    if answer != places.DONE:
        raise OSError("the exporter has stopped before the workload was done")
