"""Serve the metrics, and take workloads on a socket. A workload lasts as long as its connection."""

import asyncio
import contextlib
import logging
import math
from pathlib import Path

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server

from . import places, workloads
from .config import ConfigFile
from .documents import Refused, parse
from .metrics import Metrics
from .workloads import Workload

_MAX_BYTES = 32 << 10
_MAX_WORKLOADS = 1000
_SENDING_SECONDS = 60
_REFRESH_SECONDS = 0.5


class _Exporter:
    def __init__(self, file: ConfigFile, metrics: Metrics) -> None:
        self._file = file
        self._metrics = metrics

    async def _receive(self, reader: asyncio.StreamReader) -> Workload:
        try:
            line = await asyncio.wait_for(reader.readline(), _SENDING_SECONDS)
        except (TimeoutError, ValueError) as error:
            raise Refused(f"workload must be one line of up to {_MAX_BYTES} bytes") from error
        workload = workloads.read(parse("workload", line), self._file.config.catalog.devices)
        if not workload.devices:
            raise Refused("workload.Devices is empty, and the pod has requested no fake GPU")
        if len(self._metrics.running) >= _MAX_WORKLOADS:
            raise Refused(f"{_MAX_WORKLOADS} workloads are running, which is the limit")
        return workload

    async def _run(self, workload: Workload, reader: asyncio.StreamReader) -> bool:
        """Whether it ran to its end."""
        self._metrics.start(reader, workload)
        try:
            async with asyncio.timeout(None if math.isinf(workload.seconds) else workload.seconds):
                while await reader.read(4096):
                    pass
        except TimeoutError:
            return True
        finally:
            del self._metrics.running[reader]
        return False

    async def attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            try:
                if await self._run(await self._receive(reader), reader):
                    writer.write(places.DONE)
            except Refused as error:
                logging.warning("refused: %a", str(error))
                writer.write(places.REFUSED + str(error).encode(errors="replace") + b"\n")
            await writer.drain()

    async def listen(self, socket: Path) -> None:
        socket.unlink(missing_ok=True)
        server = await asyncio.start_unix_server(
            self.attend, socket, limit=_MAX_BYTES, backlog=_MAX_WORKLOADS
        )
        socket.chmod(0o666)  # a pod runs as any user
        while server.is_serving():
            await asyncio.sleep(_REFRESH_SECONDS)
            self._file.refresh()


def serve(file: ConfigFile, node: str, socket: Path, address: str, port: int) -> None:
    metrics, registry = Metrics(file, node), CollectorRegistry()
    registry.register(metrics)
    ProcessCollector(registry=registry)
    server, _ = start_http_server(port, address, registry)
    logging.info("serving metrics on port %d", server.server_port)
    asyncio.run(_Exporter(file, metrics).listen(socket))
