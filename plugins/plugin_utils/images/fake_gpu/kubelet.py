"""A device plugin's side of the kubelet's protocol."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import grpc

from .protocol import VERSION, decode, encode

_ENDPOINT = "nixlops-fake-gpu.sock"
_POLL_SECONDS = 0.5


class Devices(Protocol):
    def health(self) -> dict[str, bool]:
        """Of every device, by its id."""

    def allocate(self, ids: Sequence[str]) -> dict[str, Any]:
        """The fields of a ContainerResponse."""


class Plugin:
    def __init__(self, resource: str, devices: Devices, folder: Path) -> None:
        self._resource = resource
        self._devices = devices
        self._socket = folder / _ENDPOINT
        self._kubelet = folder / "kubelet.sock"
        self._watchers: set[object] = set()
        self.stopping = threading.Event()

    def _list_and_watch(self, _: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        self._watchers.add(context)
        context.add_callback(lambda: self._watchers.discard(context))
        told = None
        while context.is_active() and not self.stopping.is_set():
            if (health := self._devices.health()) != told:
                told, words = health, {True: "Healthy", False: "Unhealthy"}
                listed = [{"ID": name, "health": words[ok]} for name, ok in health.items()]
                yield encode("ListAndWatchResponse", devices=listed)
            self.stopping.wait(_POLL_SECONDS)
        # Without this, the node would keep the devices in its capacity for five minutes.
        yield encode("ListAndWatchResponse")

    def _allocate(self, request: bytes, context: grpc.ServicerContext) -> bytes:
        wanted = [
            list(c.devices_ids) for c in decode("AllocateRequest", request).container_requests
        ]
        health = self._devices.health()
        if unusable := [name for ids in wanted for name in ids if not health.get(name)]:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"{unusable[0]} is no healthy device")
        answers = list(map(self._devices.allocate, wanted))
        return encode("AllocateResponse", container_responses=answers)

    def _start(self) -> grpc.Server:
        methods: dict[str, Any] = {
            # With both options off, the kubelet makes no call besides these.
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(self._list_and_watch),
            "Allocate": grpc.unary_unary_rpc_method_handler(self._allocate),
        }
        service = grpc.method_handlers_generic_handler(f"{VERSION}.DevicePlugin", methods)
        server = grpc.server(ThreadPoolExecutor(8), [service])
        self._socket.unlink(missing_ok=True)
        server.add_insecure_port(f"unix:{self._socket}")
        server.start()
        return server

    def _register(self) -> None:
        request = encode(
            "RegisterRequest", version=VERSION, endpoint=_ENDPOINT, resource_name=self._resource
        )
        # Go's server refuses the socket's path as an authority.
        options = [("grpc.default_authority", "localhost"), ("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(f"unix:{self._kubelet}", options) as channel:
            register: Any = channel.unary_unary(f"/{VERSION}.Registration/Register")
            register(request, timeout=15)

    def _stay(self) -> None:
        """A kubelet that restarts drops its stream, and deletes the sockets of all plugins."""
        patience = time.monotonic() + 15
        while not self.stopping.wait(_POLL_SECONDS) and self._socket.exists():
            if self._watchers:
                patience = 0
            elif time.monotonic() > patience:
                return

    def run(self) -> None:
        while not self.stopping.is_set():
            server = self._start()
            try:
                self._register()
                logging.info("registered %s", self._resource)
                self._stay()
            except grpc.RpcError as error:
                logging.warning("cannot register yet: %s", error.details())
                self.stopping.wait(1)
            server.stop(grace=3 if self.stopping.is_set() else None).wait()
        with contextlib.suppress(OSError):
            self._socket.unlink()
