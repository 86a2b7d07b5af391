"""Benchmark NIXL transfers between the nodes of a GPU cluster. See docs/api.md."""

from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.module_utils.logs.parser import Row
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.progress import Progress
from ansible_collections.nixlops.bench.plugins.plugin_utils.results.model import (
    Finding,
    RankResult,
    Results,
    TestResult,
)

from .api import Run, analyze, cleanup, run

__all__ = [
    "Finding",
    "NixlopsError",
    "Progress",
    "RankResult",
    "Results",
    "Row",
    "Run",
    "TestResult",
    "analyze",
    "cleanup",
    "run",
]
