"""The image's command. Each part imports its own libraries, so that a workload stays small."""

import argparse
import importlib
import logging
import os
import signal
import sys
from pathlib import Path

from . import client, places, workloads
from .config import ConfigFile
from .documents import Field, Refused, parse
from .offer import Offer, real_gpus


def _plugin(arguments: argparse.Namespace) -> None:
    from .kubelet import Plugin

    if real := next(real_gpus(arguments.resource), None):
        raise Refused(f"this node has a real GPU, at {real}")
    offer = Offer(ConfigFile(arguments.config), arguments.node)
    plugin = Plugin(arguments.resource, offer, Path(places.PLUGIN_DIR))
    signal.signal(signal.SIGTERM, lambda *_: plugin.stopping.set())
    plugin.run()


def _exporter(arguments: argparse.Namespace) -> None:
    from .exporter import serve

    file = ConfigFile(arguments.config)
    serve(file, arguments.node, Path(arguments.socket), arguments.address, arguments.port)


def _workload(arguments: argparse.Namespace) -> None:
    if arguments.activity is not None:
        content = workloads.from_activities("--activity", arguments.activity)
        document = Field("workload", content | {"Repeat": arguments.repeat})
    else:
        document = parse("workload", arguments.json or arguments.file.read_bytes())
    allocated = os.environ.get(places.DEVICES_VARIABLE, "").replace(",", " ").split()
    client.run(document, allocated, arguments.socket)


def _check(_: argparse.Namespace) -> None:
    for part in ("kubelet", "exporter"):
        importlib.import_module(f".{part}", __package__)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fake_gpu")
    commands = parser.add_subparsers(required=True)
    plugin = commands.add_parser("plugin", help="offer fake devices to the kubelet")
    plugin.set_defaults(run=_plugin)
    plugin.add_argument("--resource", required=True)
    exporter = commands.add_parser("exporter", help="serve their metrics")
    exporter.set_defaults(run=_exporter)
    exporter.add_argument("--address", default="127.0.0.1")
    exporter.add_argument("--port", type=int, default=places.PORT)
    workload = commands.add_parser("workload", help="put a load on this container's devices")
    workload.set_defaults(run=_workload)
    source = workload.add_mutually_exclusive_group(required=True)
    source.add_argument("--activity", help="load:fluctuation:seconds[,...]")
    source.add_argument("--json", type=lambda text: text or "null", help="a workload")
    source.add_argument("--file", type=Path, help="a file that holds one")
    workload.add_argument("--repeat", default=1, help="of --activity; 0 is for ever (default: 1)")
    commands.add_parser("check", help="load all libraries").set_defaults(run=_check)
    for command in (plugin, exporter):
        command.add_argument("--config", type=Path, default=places.CONFIG)
        command.add_argument("--node", required=True)
    for command in (exporter, workload):
        command.add_argument("--socket", default=places.SOCKET)
    return parser


def main() -> None:
    arguments = _parser().parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    # A container's first process ignores a signal for which it has no handler.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))
    try:
        arguments.run(arguments)
    except (Refused, OSError) as error:
        sys.exit(f"fake_gpu: {error}")


if __name__ == "__main__":
    main()
