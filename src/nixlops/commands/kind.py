"""`nixlops kind`: what kind.yml lists, with nothing around it."""

import argparse

from ansible_collections.nixlops.bench.plugins.module_utils.containers import engine
from ansible_collections.nixlops.bench.plugins.module_utils.kind import nodes
from ansible_collections.nixlops.bench.plugins.plugin_utils.lab.kind import listing
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.variables import VARIABLES

HELP = "list kind clusters, or the GPUs of one"


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("question", choices=["list", "print-gpus"])
    name = VARIABLES["nixlops_kind_name"]
    parser.add_argument("--name", default=name, help=f"print-gpus: the cluster (default: {name})")


def _answer(arguments: argparse.Namespace) -> str:
    with engine.connect(None) as client:
        if arguments.question == "list":
            return listing.clusters_text(nodes.summaries(client))
        timeout = VARIABLES["nixlops_smi_timeout"]
        return listing.gpus_text(nodes.gpus_by_node(client, arguments.name, timeout))


def execute(arguments: argparse.Namespace) -> int:
    print(_answer(arguments))
    return 0
