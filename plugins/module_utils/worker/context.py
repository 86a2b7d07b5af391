"""What all tests of a worker share."""

from __future__ import annotations

import socket
import threading
from dataclasses import dataclass, field

from ..contract.layout import Config
from ..contract.masking import Secrets
from ..contract.schedule import Rail, Test
from ..facts.health import Watch
from ..workspace import Workspace
from .engines import Engine
from .peers import Peers
from .spool import Spool


@dataclass(frozen=True)
class Context:
    config: Config
    workspace: Workspace
    spool: Spool
    peers: Peers | None
    engine: Engine
    secrets: Secrets
    changed: threading.Condition
    rails: list[Rail]  # this node's
    watch: Watch = field(default_factory=Watch)
    ports: set[int] = field(default_factory=set)  # promised to tests; `changed` guards it
    offered: dict[str, socket.socket] = field(default_factory=dict)  # by an upcoming test's label

    def rail_of(self, test: Test, rank: int) -> Rail | None:
        number = test.rail_of(rank)
        return None if number is None else self.rails[number]

    def rails_of(self, test: Test) -> list[Rail | None]:
        """Of this node's ranks."""
        ranks = range(len(test.case["roles"]))
        return [self.rail_of(test, n) for n in ranks if test.node_of(n) == self.config["node"]]
