"""Benchmark NIXL transfers between the nodes of a GPU cluster. See docs/api.md."""

from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.module_utils.logs.contents import Row
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.checks import Check
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.forecast import Forecast
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.progress import Progress
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.results import (
    Change,
    Comparison,
    Drop,
    Finding,
    Load,
    RankResult,
    Results,
    Route,
    Speed,
    SwitchLoad,
    TestResult,
)

from .api import Run, cleanup, plan, preflight, run
from .checked import Preflight
from .judging import analyze, compare
from .tickets import ticket
from .trends import history

__all__ = [
    "Change",
    "Check",
    "Comparison",
    "Drop",
    "Finding",
    "Forecast",
    "Load",
    "NixlopsError",
    "Preflight",
    "Progress",
    "RankResult",
    "Results",
    "Route",
    "Row",
    "Run",
    "Speed",
    "SwitchLoad",
    "TestResult",
    "analyze",
    "cleanup",
    "compare",
    "history",
    "plan",
    "preflight",
    "run",
    "ticket",
]
